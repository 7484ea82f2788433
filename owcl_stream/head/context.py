"""Judging a crop against the background that its class was taught in, and by the finder's token.

The regression knows only the taught classes. Among the dozens of boxes of a cluttered frame, some
would pass for one of them. `docs/head.md` defines the terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Floats, Ints, unit
from owcl_stream.domain.examples import Examples, Lookup, subsample
from owcl_stream.domain.tokens import Token
from owcl_stream.head.settings import BoxCoefficients

_MAX_SAMPLES, _MIN_PER_CLASS, _MAX_BACKGROUNDS = 4096, 4, 1024
_NEAREST_BACKGROUNDS = 3
_MAX_MARGIN = 0.1  # a background from another place is far from every box, and proves nothing
SAME_OBJECT = 0.85  # a background box that is this similar to a sample shows a taught object

Tokens = Callable[[Sequence[str]], list[Token | None]]  # of samples, by id


@dataclass(frozen=True, eq=False)
class Context:
    samples: Floats  # (S, D) unit embeddings
    sample_columns: Ints  # (S,) each one's class, as a column of the head
    tokens: Floats  # (T, W)
    token_columns: Ints  # (T,)
    close_up_columns: Ints  # of the classes that were taught with a close-up
    backgrounds: Floats  # (B, D)
    background_tokens: Floats  # (U, W)
    coefficients: Floats  # (8,) in the order of `BoxCoefficients`
    unrelated: Floats  # () 1 − the cosine of unrelated pictures

    def similarities(self, embedding: Floats, column: int) -> tuple[float, Floats]:
        """To the class's nearest sample, and to the nearest backgrounds in rising order."""
        samples, _, backgrounds, _ = self._exact
        own = samples[self.sample_columns == column] @ (point := unit(embedding))
        nearest = np.sort(backgrounds @ point)[-_NEAREST_BACKGROUNDS:]
        return float(1 - (1 - own.max()) / self.unrelated), 1 - (1 - nearest) / self.unrelated

    def terms(self, embedding: Floats, token: Token, column: int, odds: float) -> Floats | None:
        """(8,) for a box that the regression gives these log odds; None if they do not apply."""
        tokens = self._exact[1][self.token_columns == column]
        if not len(tokens) or (token.is_close_up and column in self.close_up_columns):
            return None
        own, backgrounds = self.similarities(embedding, column)
        like_taught = np.max(tokens @ token.features)
        like_others = np.sort(self._exact[3].reshape(-1, len(token.features)) @ token.features)
        margins = (
            _margin(own, backgrounds),
            _margin(like_taught, like_others[-_NEAREST_BACKGROUNDS:]),
        )
        size, classes = np.sum(self.sample_columns == column), len(set(self.sample_columns))
        return np.array([odds, token.salience, like_taught, *margins, 1 / classes, np.log(size), 1])

    def resemblance(self, features: Floats) -> Floats:
        """(N, W) → (N,): each token's cosine to the nearest taught one."""
        return np.max(features @ self._exact[1].T, axis=1)

    @cached_property
    def _exact(self) -> list[Floats]:
        parts = self.samples, self.tokens, self.backgrounds, self.background_tokens
        return [part.astype(np.float32) for part in parts]


def _margin(own: float, backgrounds: Floats) -> float:
    return min(own - backgrounds.mean(), _MAX_MARGIN) if len(backgrounds) else 0


def fit(
    classes: dict[int, Examples],
    backgrounds: Sequence[str],
    lookup: Lookup,
    tokens: Tokens,
    coefficients: BoxCoefficients,
    unrelated_cosine: float,
    are_painted: bool = False,
) -> Context | None:
    """From the named classes, by column. None if there is neither a token nor a background.

    With `are_painted`, a background with no token is a taught frame with its object painted out.
    """
    limit = max(_MAX_SAMPLES // max(len(classes), 1), _MIN_PER_CLASS)
    columns = {s: at for at, own in classes.items() for s in subsample(own, limit).samples}
    found = {s: token for s, token in zip(columns, tokens([*columns]), strict=True) if token}
    if not (columns and (found or backgrounds)):
        return None
    samples, unrelated = unit(lookup([*columns])), 1 - unrelated_cosine
    backgrounds = sorted(backgrounds)[:_MAX_BACKGROUNDS]
    others, of_others = (
        unit(lookup(backgrounds)) if backgrounds else samples[:0],
        tokens(backgrounds),
    )
    is_taught = (others @ samples.T).max(axis=1) > 1 - (1 - SAME_OBJECT) * unrelated
    kept = [
        at for at, token in enumerate(of_others) if not is_taught[at] or (are_painted and not token)
    ]
    return Context(
        samples.astype(np.float16),
        np.array([*columns.values()]),
        np.array([token.features for token in found.values()], np.float16),
        np.array([columns[sample] for sample in found], int),
        np.array(sorted({columns[s] for s, token in found.items() if token.is_close_up}), int),
        others[kept].astype(np.float16),
        np.array([token.features for at in kept if (token := of_others[at])], np.float16),
        np.array(msgspec.structs.astuple(coefficients)),
        np.array(unrelated),
    )
