"""Preparing OWL-ViT for export as a bundle's finder."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from owcl_calibration.export import finder_graph
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import OriginalModel, run
from owcl_calibration.export.smoothing import smoothed
from owcl_calibration.export.transformer import Transformer
from owcl_stream.domain.arrays import Floats
from owcl_stream.perception.crops import crop
from owcl_stream.runtime.bundle import Precision
from owcl_stream.sources import photos

_SMOOTHING_PHOTOS = ("astronaut", "coins", "motorcycle")
_CHECK_PHOTOS = ("photographer", "coffee", "rocket")  # few, as each takes seconds
# A box's objectness is its highest logit for these. Hundreds of nouns find no more.
_NOUNS = """object thing item toy tool box bottle can container package device figurine part utensil
fruit food cup dish bag book ball shoe animal vehicle"""
PROMPTS = [f"a photo of a {noun}" for noun in _NOUNS.split()]


def convert(model: str) -> OriginalModel:
    source = Checkpoint(model, is_finder=True)
    detector, text_encoder, weights = source.detector()
    detector.tensors["queries"] = _queries(source, text_encoder)
    preprocessing = source.preprocessing(detector)
    build = partial(finder_graph.of_images, preprocessing=preprocessing)
    examples = [crop(photos.photo(name), preprocessing.size) for name in _SMOOTHING_PHOTOS]
    smooth = smoothed(detector, build, np.stack(examples))
    return OriginalModel(
        source.origin,
        weights,
        preprocessing,
        graph=lambda precision: build(EncoderGraph(smooth, fuse=precision == "int8")),
        embed=lambda crops: run(build(EncoderGraph(detector)), crops),
        precisions=get_args(Precision),
        check_photos=_CHECK_PHOTOS,
        token_size=len(detector.tensors["queries"]),
    )


def _queries(source: Checkpoint, encoder: Transformer) -> Floats:
    """(W, prompts) the unit embeddings of the prompts."""
    files = (str(source.folder / name) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    start, end = map(tokenizer.token_to_id, ("<|startoftext|>", "<|endoftext|>"))
    prompts = [[start, *tokenizer.encode(prompt).ids, end] for prompt in PROMPTS]
    rows = []
    for length in sorted(set(map(len, prompts))):  # unpadded, as the graph reads the last token
        mask = np.triu(np.full((length, length), -1e9), 1)
        tensors = encoder.tensors | {"offset": encoder.tensors["offset"][:, :length], "mask": mask}
        graph = EncoderGraph(replace(encoder, tensors=tensors)).of_text()
        rows += list(run(graph, np.array([ids for ids in prompts if len(ids) == length])))
    return np.stack(rows, axis=1)
