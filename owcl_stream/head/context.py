"""Judging a crop against the background that its class was taught in, and by the finder's token.

The regression knows only the taught classes. Among the dozens of boxes of a cluttered frame, some
would pass for one of them. `docs/head.md` defines the terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Floats, Ints, unit
from owcl_stream.domain.examples import Examples, Lookup, subsample
from owcl_stream.domain.tokens import Token
from owcl_stream.head.settings import BoxCoefficients

_MAX_SAMPLES, _MIN_PER_CLASS, _MAX_BACKGROUNDS = 4096, 4, 1024
_NEAREST = 3
_MAX_MARGIN = 0.1  # a background from another place is far from every box, and proves nothing
SAME_OBJECT = 0.85  # a background box that is this similar to a sample shows a taught object

Tokens = Callable[[Sequence[str]], list[Token | None]]  # of samples, by id


@dataclass(frozen=True, eq=False)
class Context:
    samples: Floats  # (S, D) unit embeddings
    sample_columns: Ints  # (S,) each one's class, as a column of the head
    tokens: Floats  # (T, W)
    colours: Floats  # (T, C)
    token_columns: Ints  # (T,)
    close_up_columns: Ints  # of the classes that were taught with a close-up
    backgrounds: Floats  # (B, D)
    background_tokens: Floats  # (U, W)
    background_colours: Floats  # (U, C)
    coefficients: Floats  # (F,) in the order of `BoxCoefficients`
    unrelated: Floats  # () 1 − the cosine of unrelated pictures

    def similarities(self, embedding: Floats, column: int) -> tuple[float, Floats]:
        """To the class's nearest sample, and to the nearest backgrounds in rising order."""
        exact, point = self._exact, unit(embedding)
        own = np.max(exact.samples[self.sample_columns == column] @ point)
        nearest = _nearest(exact.backgrounds, point)
        return float(1 - (1 - own) / self.unrelated), 1 - (1 - nearest) / self.unrelated

    def terms(
        self, token: Token, column: int, odds: float, similarities: tuple[float, Floats]
    ) -> Floats | None:
        """(F,) for a box that the regression gives these log odds; None if they do not apply."""
        exact, is_own = self._exact, self.token_columns == column
        if not is_own.any() or (token.is_close_up and column in self.close_up_columns):
            return None
        like_taught = np.max(exact.tokens[is_own] @ token.features)
        like_colour = _nearest(exact.colours[is_own], token.colours).mean()
        terms = BoxCoefficients(
            odds=odds,
            salience=token.salience,
            token=like_taught,
            margin=_margin(*similarities),
            token_margin=_margin(like_taught, _nearest(exact.background_tokens, token.features)),
            mean_token=float(unit(exact.tokens[is_own].mean(axis=0)) @ token.features),
            colour_margin=_margin(like_colour, _nearest(exact.background_colours, token.colours)),
            per_class=1 / self._classes,
            log_size=np.log(np.sum(self.sample_columns == column)),
            constant=1,
        )
        return np.array(msgspec.structs.astuple(terms))

    def resemblance(self, features: Floats) -> Floats:
        """(N, W) → (N,): each token's cosine to the nearest taught one."""
        return np.max(features @ self._exact.tokens.T, axis=1)

    @cached_property
    def _classes(self) -> int:
        return len(np.unique(self.sample_columns))

    @cached_property
    def _exact(self) -> "Context":
        """In single precision, as NumPy multiplies half precision slowly."""
        arrays = (getattr(self, field.name) for field in fields(self))
        return Context(*(a.astype(np.float32) if a.dtype == np.float16 else a for a in arrays))


def _nearest(rows: Floats, point: Floats) -> Floats:
    """The few highest cosines, in rising order."""
    return np.sort(rows.reshape(-1, len(point)) @ point)[-_NEAREST:]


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
    others = unit(lookup(backgrounds)) if backgrounds else samples[:0]
    of_others = tokens(backgrounds)
    is_taught = (others @ samples.T).max(axis=1) > 1 - (1 - SAME_OBJECT) * unrelated
    kept = [
        at for at, token in enumerate(of_others) if not is_taught[at] or (are_painted and not token)
    ]
    kept_tokens = [token for at in kept if (token := of_others[at])]
    return Context(
        samples.astype(np.float16),
        np.array([*columns.values()]),
        np.array([token.features for token in found.values()], np.float16),
        np.array([token.colours for token in found.values()], np.float16),
        np.array([columns[sample] for sample in found], int),
        np.array(sorted({columns[s] for s, token in found.items() if token.is_close_up}), int),
        others[kept].astype(np.float16),
        np.array([token.features for token in kept_tokens], np.float16),
        np.array([token.colours for token in kept_tokens], np.float16),
        np.array(msgspec.structs.astuple(coefficients)),
        np.array(unrelated),
    )
