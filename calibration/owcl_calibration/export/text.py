"""Exporting a SigLIP's text encoder and its tokenizer, and embedding the vocabulary with them."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, normalizers

from owcl_calibration.export import precisions
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.original import run
from owcl_calibration.export.smoothing import smoothed
from owcl_calibration.export.transformer import Transformer
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.perception.text_encoder import TextEncoder, token_ids
from owcl_stream.runtime import bundle, providers
from owcl_stream.runtime.bundle import TextModel
from owcl_stream.tools import output

_MIN_AGREEMENT = 0.97  # the cosine of int8 to FP32
_EXAMPLES = 16  # names for smoothing, and as many others for the parity check
_MAX_ADDED, _MAX_FILE_BYTES = 10_000, 2**22

log = logging.getLogger(__name__)


def vocabulary(added: Path | None) -> list[str]:
    """The names in the user's file, followed by the general vocabulary."""
    with resources.as_file(resources.files(__package__) / "vocabulary.txt") as general:
        names = [*(_read_names(added) if added else []), *_read_names(general)]
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(labels.key(name), name)
    return list(spellings.values())


def _read_names(path: Path) -> list[str]:
    over_limit = OwclError(f"{path} has over {_MAX_ADDED:,} names", "shorten it", "over_limit")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise over_limit
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise OwclError(f"{path} is not UTF-8", "save it as UTF-8") from None
    names = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and not line.lstrip().startswith("#"):
                names.append(labels.clean(line))
        except OwclError as error:
            raise OwclError(f"{path}, line {number}: {error.cause}", error.hint) from None
    if len(names) > _MAX_ADDED:
        raise over_limit
    return names


def write(source: Checkpoint, names: Sequence[str], folder: Path) -> TextModel:
    """Write the text encoder in int8, the tokenizer and the embedded vocabulary."""
    log.info("writing and checking the text encoder")
    encoder = source.text_encoder()
    tokenizer = _tokenizer(source, encoder)
    tokenizer.save(str(folder / bundle.TOKENIZER), pretty=False)
    examples = token_ids(tokenizer, names[:: max(len(names) // (2 * _EXAMPLES), 1)])
    expected = run(EncoderGraph(encoder).of_text(), examples[1::2])
    encoder = smoothed(encoder, EncoderGraph.of_text, examples[::2])
    path = folder / bundle.TEXT_MODEL
    precisions.write(EncoderGraph(encoder, fuse=True).of_text(), "int8", path)
    agreement = float(np.sum(run(path, examples[1::2]) * expected, axis=1).min())
    if not agreement >= _MIN_AGREEMENT:
        cause = f"the text encoder in int8 disagrees with the original (cosine {agreement:.4f})"
        raise OwclError(f"{cause}, so no bundle was written")
    embed = TextEncoder(path, folder / bundle.TOKENIZER).embed
    with ThreadPoolExecutor(providers.cores()) as pool, output.progress() as bar:
        rows = list(bar.track(pool.map(embed, names), len(names), description="vocabulary"))
    embeddings = np.stack(rows).astype(np.float16)
    np.savez_compressed(folder / bundle.VOCABULARY, names=names, embeddings=embeddings)
    checksums = {name: bundle.sha256(folder / name) for name in bundle.TEXT_FILES}
    return TextModel(checksums, round(agreement, 6), source.logit_scale())


def _tokenizer(source: Checkpoint, encoder: Transformer) -> Tokenizer:
    """The tokenizer as SigLIP was trained with it: in lower case, and padded to a fixed length."""
    try:
        tokenizer = Tokenizer.from_file(str(source.folder / "tokenizer.json"))
    except Exception as error:  # it raises no more specific class
        cause = f"tokenizer.json of {source.model} cannot be read ({reason(error)})"
        raise OwclError(cause, "download it again", "damaged") from None
    steps = [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
    tokenizer.normalizer = normalizers.Sequence(steps)
    pad, length = (
        source.json("tokenizer_config.json")["pad_token"],
        encoder.tensors["offset"].shape[1],
    )
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad, length=length)
    tokenizer.enable_truncation(length)
    return tokenizer
