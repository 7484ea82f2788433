"""The tiny bundles. `python -m tests.bundles FOLDER` exports them for a Python with no torch."""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from msgspec.structs import replace

from owcl_calibration.export import writer
from owcl_calibration.export.graph import Graph, images
from owcl_calibration.export.original import OriginalModel, run
from owcl_stream.domain.arrays import unit
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import (
    FINDER,
    INPUT,
    Bundle,
    ExportJob,
    Preprocessing,
    write_manifest,
)
from tests import tiny
from tests.things import COLOURS


def handed_over(name):
    """The exported bundle in the folder OWCL_TEST_BUNDLES, or None if that is not set."""
    return Bundle.open(Path(folder, name)) if (folder := os.getenv("OWCL_TEST_BUNDLES")) else None


def of_vit(vit, out):
    """With similarity limits that suit it: it sees the views of one colour as very similar."""
    bundle = locate.export(ExportJob(str(vit), str(out)))
    head = replace(bundle.settings, limits=replace(bundle.limits, view=0.98, group=0.92))
    write_manifest(bundle.folder, replace(bundle.manifest, head=head))
    return Bundle.open(bundle.folder)


def with_finder(bundle, out):
    """A copy of the bundle with a finder that boxes all the pixels of each colour in `things`."""
    shutil.copytree(bundle.folder, out)
    graph, size = Graph(), 100
    op, colours, steps = graph.op, np.array([*COLOURS.values()], float), np.arange(size) / size
    pixels = op("Cast", INPUT, to=onnx.TensorProto.FLOAT)
    distances = op("ReduceL2", op("Sub", pixels, colours[:, None, None]), [3], keepdims=0)
    mask = op("Relu", op("Sign", op("Sub", 95.0, distances)))  # (colours, size, size)
    starts, ends = [], []
    for axis in (1, 2):
        has = op("Relu", op("Sign", op("Sub", op("ReduceSum", mask, [axis], keepdims=0), 2.5)))
        starts.append(op("Sub", 1.0, op("ReduceMax", op("Mul", has, 1 - steps), [1])))
        ends.append(op("ReduceMax", op("Mul", has, steps + 1 / size), [1]))
    start, end = op("Concat", *starts, axis=1), op("Concat", *ends, axis=1)
    sides = op("Relu", op("Sub", end, start))
    objectness = op("Mul", op("Sign", op("ReduceMin", sides, [1])), 0.3)
    tokens = op(
        "Add",
        unit(np.eye(len(colours)) + 0.35),
        op("Mul", op("ReduceMean", pixels, keepdims=0), 1e-4),
    )
    rows = op("Concat", op("Mul", op("Add", start, end), 0.5), sides, objectness, tokens, axis=1)
    width = len(colours) * (5 + len(colours))
    model = graph.finish(images(size, 1), op("Reshape", rows, [1, width]), width)
    shape = Preprocessing(size, (0, 0, 0), (1, 1, 1))
    original = OriginalModel(
        "colours",
        "",
        shape,
        lambda _: model,
        partial(run, model),
        ("fp32",),
        token_size=len(colours),
    )
    writer.save(original, [], out / FINDER)
    write_manifest(out, replace(bundle.manifest, finder=Bundle.open(out / FINDER).manifest))
    return Bundle.open(out)


def of_siglip(siglip, folder, **options):
    """With the colours added to its vocabulary."""
    (names := folder / "names.txt").write_text("\n".join(COLOURS))
    return locate.export(
        ExportJob(str(siglip), str(folder / "words"), vocabulary=str(names), **options)
    )


def of_onnx(folder):
    model, out = tiny.save_onnx(folder / "own.onnx"), folder / "bundle"
    return locate.export(ExportJob(str(model), str(out), mean=(0.5,) * 3, std=(0.5,) * 3))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    of_vit(tiny.save_vit(folder / "vit"), folder / "tiny")
    of_siglip(tiny.save_siglip(folder / "siglip"), folder)
    of_onnx(folder).folder.rename(folder / "other")
