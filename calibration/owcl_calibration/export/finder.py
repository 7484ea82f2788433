"""Exporting OWL-ViT as a bundle's finder, in each precision, with a parity check."""

from dataclasses import replace

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from owcl_calibration.export.checkpoint import Checkpoint
from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import run
from owcl_calibration.export.transformer import Transformer
from owcl_stream.domain.arrays import Floats

# A box's objectness is its highest logit for these. Hundreds of specific nouns find no more.
_NOUNS = (
    "object thing item toy tool box bottle can container package device figurine part utensil fruit"
)
PROMPTS = [f"a photo of a {noun}" for noun in _NOUNS.split()]


def _queries(source: Checkpoint, encoder: Transformer) -> Floats:
    """(W, prompts) the unit embeddings of the prompts."""
    files = (str(source.folder / name) for name in ("vocab.json", "merges.txt"))
    tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    start, end = map(tokenizer.token_to_id, ("<|startoftext|>", "<|endoftext|>"))
    prompts = [[start, *tokenizer.encode(prompt).ids, end] for prompt in PROMPTS]
    rows = []
    for length in sorted(
        set(map(len, prompts))
    ):  # the graph reads the last token, so none is padded
        mask = np.triu(np.full((length, length), -1e9), 1)
        tensors = encoder.tensors | {"offset": encoder.tensors["offset"][:, :length], "mask": mask}
        graph = EncoderGraph(replace(encoder, tensors=tensors)).of_text()
        rows += list(run(graph, np.array([ids for ids in prompts if len(ids) == length])))
    return np.stack(rows, axis=1)
