"""The samples that the head's context holds. Each lesson would read most of them again."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Lookup
from owcl_stream.domain.tokens import Token
from owcl_stream.head.context import Tokens

_SIZE = 6000  # samples; a little more than a context of 1,000 classes


class SampleCache:
    def __init__(self, embeddings: Lookup, tokens: Tokens) -> None:
        self._embedding = lru_cache(_SIZE)(lambda sample: embeddings([sample])[0])
        self._token = lru_cache(_SIZE)(lambda sample: tokens([sample])[0])

    def embeddings(self, samples: Sequence[str]) -> Floats:
        return np.stack(list(map(self._embedding, samples)))

    def tokens(self, samples: Sequence[str]) -> list[Token | None]:
        return list(map(self._token, samples))

    def clear(self) -> None:
        self._embedding.cache_clear()
        self._token.cache_clear()
