"""Preparing a ViT, DINOv2 or SigLIP for export, with stock or fine-tuned weights."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import onnx

from owcl_calibration.export import checkpoint, text, token_merging
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import OriginalModel, fingerprint, run
from owcl_calibration.export.smoothing import smoothed
from owcl_calibration.export.transformer import Transformer
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.runtime.bundle import Bundle, ExportJob, Precision, Preprocessing
from owcl_stream.sources import photos

# The blocks in the embedding, as fractions of the depth. A class token's earlier blocks keep the
# detail that tells look-alikes apart.
_CLASS_TOKEN_DEPTHS, _POOLED_DEPTHS = (4 / 6, 5 / 6, 1), (1,)
_FAST_SIDE = 0.5**0.5  # which leaves half of the tokens
_SMOOTHING_PHOTOS = ("astronaut", "bricks", "coffee", "coins", "motorcycle", "rocket")


def convert(job: ExportJob) -> OriginalModel:
    names = text.vocabulary(Path(job.vocabulary) if job.vocabulary else None)
    source, blocks, size, fast = Checkpoint(job.model), job.blocks, job.size, job.fast
    encoder, weights = source.image_encoder()
    depth, patch, model = encoder.depth, encoder.patch, source.model
    depths = _CLASS_TOKEN_DEPTHS if encoder.has_class_token else _POOLED_DEPTHS
    blocks = blocks or sorted({round(fraction * depth) for fraction in depths})
    if blocks[-1] > depth:
        raise OwclError(f"{model} has no block {blocks[-1]}", f"give --block from 1 to {depth}")
    if size and size % patch:
        raise OwclError(f"--size must be a multiple of {patch}, the side of a patch")
    has_words = source.has_text_encoder and blocks[-1] == depth
    if job.vocabulary and not has_words:
        raise OwclError("--vocabulary needs a SigLIP with its last block", "leave it out")
    preprocessing = source.preprocessing(encoder)
    size = size or preprocessing.size
    size = patch * round(size / patch * _FAST_SIDE) if fast else size
    checkpoint.resize(encoder, size)
    preprocessing = Preprocessing(
        size, job.mean or preprocessing.mean, job.std or preprocessing.std
    )
    merges = token_merging.is_possible(encoder, blocks)
    return replace(
        original(source.origin, weights, encoder, preprocessing, blocks, merges),
        is_fast=fast,
        write_text_model=partial(text.write, source, names) if has_words else None,
    )


def original(
    origin: str,
    weights_sha256: str,
    encoder: Transformer,
    preprocessing: Preprocessing,
    blocks: Sequence[int],
    merges: bool = False,
) -> OriginalModel:
    """The encoder, smoothed. The parity check compares with it as it was before smoothing."""

    def build(graph: EncoderGraph) -> onnx.ModelProto:
        return graph.of_images(preprocessing, blocks)

    crops = [crop(photos.photo(name), preprocessing.size) for name in _SMOOTHING_PHOTOS]
    smooth = smoothed(encoder, build, np.stack(crops))
    return OriginalModel(
        origin,
        weights_sha256,
        preprocessing,
        graph=lambda precision: build(EncoderGraph(smooth, fuse=precision == "int8")),
        embed=lambda crops: run(build(EncoderGraph(encoder)), crops),
        precisions=get_args(Precision),
        blocks=tuple(blocks),
        merging_graph=(lambda: build(token_merging.MergingGraph(smooth))) if merges else None,
    )


def stock_encoder(bundle: Bundle) -> Transformer:
    """The weights that a stock bundle was exported from."""
    manifest = bundle.manifest
    encoder, weights = Checkpoint(manifest.origin).image_encoder()
    if fingerprint(weights, manifest.preprocessing, manifest.blocks) != manifest.fingerprint:
        cause = f"{manifest.origin} has changed since {bundle.folder} was exported from it"
        raise OwclError(cause, "export it again", "conflict")
    checkpoint.resize(encoder, manifest.preprocessing.size)
    return encoder
