"""Zero-shot classification, for classes that have a description and few or no pictures.

An image's embedding is compared with each description, and with a general vocabulary. The
vocabulary stands for everything else, so an object that it describes better stays unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import scipy

from owcl_stream.domain.arrays import Flags, Floats, unit
from owcl_stream.head.settings import WordCoefficients

_SYNONYM_COSINE = 0.88  # a name this close to a description does not compete with it


@dataclass(frozen=True, eq=False)
class Vocabulary:
    names: Sequence[str]
    embeddings: Floats  # (V, W) at unit length
    scale: float  # a logit is the cosine times this

    def cosines(self, embeddings: Floats) -> Floats:
        """(N, D) → (N, V)."""
        return _text_part(embeddings, self.embeddings) @ self.embeddings.T


@dataclass(frozen=True, eq=False)
class WordClassifier:
    names: tuple[str, ...]  # (T,) the class of each description
    texts: Floats  # (T + V, W) the descriptions and then the vocabulary, times the logit scale
    is_rival: Flags  # (T, T + V) which texts compete with each description
    coefficients: Floats  # (2,)

    def evidence(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """(N, D) → the logit of each description (N, T), and the terms of the best one (N, 2)."""
        logits = _text_part(embeddings, self.texts) @ self._texts.T
        own = logits[:, : len(self.names)]
        rivals = np.where(self.is_rival[own.argmax(axis=1)], logits, -np.inf)
        margin = own.max(axis=1) - scipy.special.logsumexp(rivals, axis=1)
        return own, np.stack([np.ones(len(own)), margin], axis=1)

    def classify(self, embeddings: Floats) -> list[tuple[str, float]]:
        """The nearest class of each embedding, and the log odds that it is the right name."""
        own, terms = self.evidence(embeddings)
        names = (self.names[best] for best in own.argmax(axis=1))
        return list(zip(names, (terms @ self.coefficients).tolist(), strict=True))

    @cached_property
    def _texts(self) -> Floats:
        return self.texts.astype(np.float32)


def fit(
    names: Sequence[str],
    descriptions: Floats,
    vocabulary: Vocabulary,
    coefficients: WordCoefficients,
) -> WordClassifier:
    """From the embeddings (T, D) of descriptions, and the class name of each."""
    own = _text_part(descriptions, vocabulary.embeddings)
    other_class = np.not_equal.outer(np.array(names, object), np.array(names, object))
    return WordClassifier(
        tuple(names),
        (np.vstack([own, vocabulary.embeddings]) * vocabulary.scale).astype(np.float16),
        np.hstack([other_class, own @ vocabulary.embeddings.T < _SYNONYM_COSINE]),
        np.array(msgspec.structs.astuple(coefficients)),
    )


def _text_part(embeddings: Floats, texts: Floats) -> Floats:
    """The end of each embedding, which is in the text encoder's space, at unit length."""
    return unit(embeddings[:, -texts.shape[1] :])
