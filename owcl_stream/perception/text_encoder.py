"""The text encoder: turns a description into an embedding that images can be compared with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.runtime import providers
from owcl_stream.runtime.bundle import TEXT_INPUT, TEXT_MODEL, TOKENIZER, Bundle

_PROMPT = "this is a photo of a {}."


class TextEncoder:
    """It runs on one CPU core, as it is needed only once for each description."""

    def __init__(self, model: Path, tokenizer: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._session = providers.open_session(model, "cpu", {}).runtime

    @classmethod
    def of(cls, bundle: Bundle) -> "TextEncoder":
        return cls(bundle.checked_text_file(TEXT_MODEL), bundle.checked_text_file(TOKENIZER))

    def embed(self, text: str, size: int | None = None) -> Floats:
        """(W,) at unit length. With `size`, it is padded to align with an image's embedding."""
        ((row,),) = self._session.run(None, {TEXT_INPUT: token_ids(self._tokenizer, [text])})
        return np.pad(row, ((size or len(row)) - len(row), 0))


def token_ids(tokenizer: Tokenizer, texts: Sequence[str]) -> Ints:
    """(N, length) of the prompts for these texts."""
    return np.array([tokenizer.encode(_PROMPT.format(text)).ids for text in texts], np.int64)
