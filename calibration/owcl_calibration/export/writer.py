"""Writing a bundle in each precision, with a parity check against the original model."""

import itertools
import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from owcl_calibration.export import precisions
from owcl_calibration.export.original import OriginalModel, fingerprint, run
from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.runtime import bundle, shipped
from owcl_stream.runtime.bundle import Bundle, Manifest, ModelFile, Precision
from owcl_stream.sources import photos
from owcl_stream.storage import head_file

# The minimum cosine to the original model that any check photograph may have.
MIN_AGREEMENT: dict[Precision, float] = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.97}
_GOOD_AGREEMENT = 0.99  # below this, int8 is written again, slower but more accurate
_REFERENCE_PHOTO = "photographer"  # a ViT's activations peak on plain patches, such as its sky
_MODEL_FILES = [f"{precision}.onnx" for precision in MIN_AGREEMENT]
_BUNDLE_FILES = {bundle.REFERENCE, bundle.MANIFEST, bundle.CLASSIFIER, bundle.FINDER, *_MODEL_FILES}
_BUNDLE_FILES.update(bundle.TEXT_FILES)

log = logging.getLogger(__name__)


def check_destination(out: Path) -> None:
    """Raise unless `out` is absent, empty, or holds only a bundle, which will be replaced."""
    names = {path.name for path in out.iterdir()} if out.is_dir() else set()
    is_bundle = bundle.MANIFEST in names and names <= _BUNDLE_FILES
    if (names and not is_bundle) or (out.exists() and not out.is_dir()):
        raise OwclError(f"{out} exists and is not a bundle", "choose another --out", "conflict")


def save(original: OriginalModel, wanted: list[Precision], out: Path) -> None:
    """Write and check the bundle. On failure, `out` is left unchanged."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as scratch:
        folder = Path(scratch, "bundle")
        folder.mkdir()
        _write(original, wanted or list(original.precisions), folder)
        if out.exists():
            shutil.move(out, Path(scratch, "replaced"))
        folder.rename(out)


def _write(original: OriginalModel, wanted: list[Precision], folder: Path) -> None:
    size = original.preprocessing.size
    crops = np.stack([crop(photos.photo(name), size) for name in original.check_photos])
    expected = unit(original.embed(crops))
    near_ties = unit(original.near_ties(crops)) if original.near_ties else expected[None]
    unrelated = float(np.mean([a @ b for a, b in itertools.combinations(expected, 2)]))
    if not unrelated < 0.9999:
        raise OwclError(f"{original.origin} gives every photograph the same embedding, or NaN")
    models = {}
    for precision in dict.fromkeys(wanted):
        log.info("writing and checking %s", precision)
        path = folder / f"{precision}.onnx"
        allowed = expected[None] if precision == "fp32" else near_ties
        for graph in _graphs(original, precision):
            dynamic_batch = _has_dynamic_batch(graph)
            agreement = _write_model(graph, precision, path, crops, allowed)
            if agreement >= MIN_AGREEMENT[precision]:
                break
        if not agreement >= MIN_AGREEMENT[precision]:
            raise OwclError(
                f"{original.origin} in {precision} disagrees with the original (cosine "
                f"{agreement:.4f}, below {MIN_AGREEMENT[precision]}), so no bundle was written",
                "name only the other precisions with --precision",
            )
        models[precision] = ModelFile(bundle.sha256(path), round(agreement, 6))
    reference = original.check_photos.index(_REFERENCE_PHOTO)
    np.savez(folder / bundle.REFERENCE, crop=crops[reference], embeddings=near_ties[:, reference])
    if original.classifier:
        head_file.write(folder / bundle.CLASSIFIER, original.classifier)
    digest = fingerprint(original.weights_sha256, original.preprocessing, original.blocks)
    if original.write_finder:
        log.info("writing and checking the finder")
        original.write_finder(folder / bundle.FINDER)
    manifest = Manifest(
        format=bundle.FORMAT,
        origin=original.origin,
        fingerprint=digest,
        preprocessing=original.preprocessing,
        blocks=list(original.blocks),
        embedding_size=expected.shape[1],
        dynamic_batch=dynamic_batch,
        unrelated_cosine=round(unrelated, 4),
        models=models,
        is_fast=original.is_fast,
        tuning=original.tuning,
        has_classifier=bool(original.classifier),
        head=None if original.token_size else shipped.settings_for(digest),
        finder=Bundle.open(folder / bundle.FINDER).manifest if original.write_finder else None,
        token_size=original.token_size,
        text=original.write_text_model(folder) if original.write_text_model else None,
    )
    bundle.write_manifest(folder, manifest)


def _graphs(original: OriginalModel, precision: Precision) -> Iterator[onnx.ModelProto]:
    """The graphs to try for this precision, the fastest first."""
    if precision == "int8" and original.merging_graph:
        yield original.merging_graph()
    yield original.graph(precision)


def _write_model(
    graph: onnx.ModelProto, precision: Precision, path: Path, crops: Image, allowed: Floats
) -> float:
    """Write one model, and return its lowest cosine to the embeddings (choices, N, D)."""
    for exact_pixels in (False, True):
        precisions.write(graph, precision, path, exact_pixels)
        # As the robot runs them: int8 a frame at a time, the others in batches.
        found = run(path, crops, batched=_has_dynamic_batch(graph) and precision != "int8")
        agreement = float(np.sum(unit(found) * allowed, axis=2).max(axis=0).min())
        if agreement >= _GOOD_AGREEMENT or precision != "int8":
            break
    return agreement


def _has_dynamic_batch(graph: onnx.ModelProto) -> bool:
    return bool(graph.graph.input[-1].type.tensor_type.shape.dim[0].dim_param)
