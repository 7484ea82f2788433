"""The default head. Its score is a weighted sum of terms: the log odds of a right name.

The weights are a logistic regression that is fitted for each encoder; see `docs/head.md`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Flags, Floats
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Lookup, canonical, to_hold_out
from owcl_stream.head import scene
from owcl_stream.head.base import Head, Kind, log_odds
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import ClassSums, SceneViews, Statistics

_PRIOR_OUTPUT = 0.6  # of a held-out view, while no class has two
# The prior for a class's spread is that of the other classes, or else this.
_PRIOR_SPREAD, _PRIOR_WEIGHT, _MAX_WEIGHT = 0.4, 2, 9
_NEAREST, _FARTHEST = 0.01, 1.5  # the range of useful squared distances between prototypes
_MAX_HELD_OUT = 768  # samples


@dataclass(frozen=True, eq=False, kw_only=True)
class WeighedHead(RidgeHead):
    kind: ClassVar[Kind] = "weighed"
    # Look-alikes of a taught object often pass for it narrowly, and would never be asked about.
    doubt: ClassVar[float] = log_odds(0.8)

    coefficients: Floats  # (F,) in the order of `Coefficients`
    per_adaptation: Floats  # (F,) their change for each unit of adaptation
    class_terms: Floats  # (K, 5) the terms that depend only on the class with the highest output
    usual_output: Floats  # () of a held-out view, for its own class
    unrelated: Floats  # () 1 − the cosine of unrelated pictures
    adaptation: Floats  # () how much a scene's whitening removes from the samples

    def terms(self, outputs: Floats, variance: Floats) -> Floats:
        """(N, F) in the order of `Coefficients`, from the outputs (N, K) and variances (N,)."""
        highest, variance = outputs.max(axis=1), np.maximum(variance / self.unrelated, 1e-5)
        others = np.sqrt(np.maximum(np.sum(outputs**2, axis=1) - highest**2, 0))
        log_variance = np.log(variance) / outputs.shape[1]
        own = highest, highest * self.usual_output, others, variance, log_variance
        return np.column_stack([*own, self.class_terms[outputs.argmax(axis=1)]])

    def score(self, outputs: Floats, variance: Floats, embeddings: Floats | None = None) -> Floats:
        terms, adaptation = self.terms(outputs, variance), self.adaptation
        if embeddings is not None and self.directions is not None:
            # The adapted weights tolerate a high variance, so they would accept an object that is
            # new to the scene. Whitening removes little from such a frame.
            of_frames = scene.adaptation(scene.whiten(embeddings, self.directions))
            adaptation = np.minimum(adaptation, of_frames)
        return terms @ self.coefficients + adaptation * (terms @ self.per_adaptation)


def fit(
    classes: Sequence[Examples],
    lookup: Lookup,
    statistics: Statistics,
    profile: EncoderProfile,
    views: Collection[str] = (),
    min_class_size: int = scene.MIN_CLASS_SIZE,
) -> Head:
    """The head for these classes, adapted to these unlabelled views of the scene.

    `statistics` saves work, and has no effect on the result.
    """
    classes, settings, scene_views = canonical(classes), profile.settings, None
    if views and scene.is_helpful(classes, min_class_size):
        used = tuple(sorted(views)[: scene.MAX_SAMPLES])
        scene_views = SceneViews(used, settings.shrinkage, settings.unlabelled_weight)
    statistics.update(classes, lookup, scene_views)
    if not classes:
        return Head()
    ridge, sums = statistics.solve(settings.penalty), list(statistics.classes.values())
    counts = np.minimum([class_sums.count for class_sums in sums], MAX_CLASS_WEIGHT)
    adaptation = np.average([class_sums.adaptation for class_sums in sums], weights=counts)
    held_out = statistics.held_out(ridge, dict(_classes_to_hold_out(classes)))
    own_outputs = [output for part in held_out for output in part.own_outputs()]
    prior = _PRIOR_OUTPUT * np.exp(-adaptation / 2)  # whitening leaves two views less in common
    named = np.array([examples.role == "named" for examples in classes])
    unrelated = 1 - profile.unrelated_cosine
    class_terms = np.zeros((len(classes), 5))
    class_terms[:, :2] = 1, 1 / len(classes)
    class_terms[:, 2] = _log_spread(sums, named, unrelated)
    class_terms[:, 3] = _log_separation(statistics.separations(), unrelated)
    class_terms[:, 4] = named * counts[~named].sum() / counts.sum()
    plain, change = map(msgspec.structs.astuple, (settings.coefficients, settings.per_adaptation))
    return WeighedHead(
        names=tuple(examples.name for examples in classes),
        roles=tuple(examples.role for examples in classes),
        threshold=0.0,
        weights=ridge.weights,
        factor=ridge.factor,
        update=ridge.update,
        penalty=np.array(settings.penalty),
        directions=statistics.directions,
        coefficients=np.array(plain),
        per_adaptation=np.array(change),
        class_terms=class_terms,
        usual_output=np.array(np.mean(own_outputs or [prior])),
        unrelated=np.array(unrelated),
        adaptation=np.array(adaptation),
    )


def _log_spread(classes: list[ClassSums], named: Flags, unrelated: float) -> Floats:
    """(K,) the log of each class's variance around its prototype.

    An object that looks the same from every side needs a closer match than one that does not. The
    ignored and unknown classes get no bonus for being varied.
    """
    degrees = np.array([sums.count - 1 for sums in classes])
    scatter = np.array([sums.scatter.sum() for sums in classes]) / unrelated
    usual = np.average(
        [*(scatter / np.maximum(degrees, 1))[named], _PRIOR_SPREAD],
        weights=[*np.minimum(degrees[named], _MAX_WEIGHT), 0.5],
    )
    spreads = (scatter + _PRIOR_WEIGHT * usual) / (degrees + _PRIOR_WEIGHT)
    return np.log(np.where(named, spreads, np.minimum(spreads, usual)))


def _log_separation(squared_distances: Floats, unrelated: float) -> float:
    """The mean log distance from each prototype to the next.

    Where the taught classes look alike, untaught objects are likely to resemble them too.
    """
    return np.log((squared_distances / unrelated).clip(_NEAREST, _FARTHEST)).mean()


def _classes_to_hold_out(classes: list[Examples]) -> Iterator[tuple[int, Examples]]:
    """The columns of some named classes, and their samples to hold out, within bounded work."""
    budget = _MAX_HELD_OUT
    for column, examples in enumerate(classes):
        if examples.role == "named" and budget > 1:
            part = to_hold_out(examples)
            if 1 < len(part.samples) <= budget:
                budget -= len(part.samples)
                yield column, part
