"""The default head. Its score is a weighted sum of evidence: the log odds of a right name.

The weights are a logistic regression over several sets of training images; see `docs/head.md`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Lookup, canonical, to_hold_out
from owcl_stream.head import scene
from owcl_stream.head.base import Head, Kind
from owcl_stream.head.held_out import HeldOut
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.statistics import ClassSums, Statistics

# Each weight is the first number, plus the second for each unit of adaptation.
_WEIGHTS = {
    # Of the frame:
    "greatest output": (12.46, 0.35),
    "next output": (-3.28, 0.0),
    "log v / K": (-2.60, -5.61),
    # Of the class with that output:
    "constant": (-2.88, 0.35),
    "1 / K": (-5.15, -0.49),
    "log samples": (-0.48, 0.0),
    "log spread": (1.05, 0.0),
    "log isolation": (-1.00, 0.0),
}
# The output's weight is lower where taught views get high outputs even when held out.
_PER_USUAL_OUTPUT, _PRIOR_OUTPUT = -4.62, 0.6
# The prior for a class's spread is that of the other classes, or else this.
_PRIOR_SPREAD, _PRIOR_WEIGHT, _MAX_WEIGHT = 0.4, 2, 9
_NEAREST, _FARTHEST = 0.01, 1.5  # the range of useful squared distances between prototypes
_MAX_HELD_OUT = 768  # samples


@dataclass(frozen=True, eq=False, kw_only=True)
class WeighedHead(RidgeHead):
    kind: ClassVar[Kind] = "weighed"
    penalty: ClassVar[float] = 0.01

    gains: Floats  # (3,) the weights of the frame's own evidence
    held_out: Floats  # (H,) the scores of held-out views; −∞ for those that get a wrong name
    held_out_weights: Floats  # (H,) which sum to 1 in each class

    def score(self, outputs: Floats, variance: Floats) -> Floats:
        ranked, classes = np.sort(outputs, axis=1), outputs.shape[1]
        second = ranked[:, -2] if classes > 1 else np.zeros(len(outputs))
        evidence = [ranked[:, -1], second, np.log(np.maximum(variance, 1e-5)) / classes]
        return self.gains @ evidence + self.class_bias[outputs.argmax(axis=1)]

    @property
    def expected_recognised(self) -> float | None:
        if not len(self.held_out):
            return None
        recall = np.average(self.held_out >= self.threshold, weights=self.held_out_weights)
        return round(float(recall), 4)


def fit(
    classes: Sequence[Examples], lookup: Lookup, statistics: Statistics, views: Collection[str] = ()
) -> Head:
    """The head for these classes, adapted to these unlabelled views of the scene.

    `statistics` saves work, and has no effect on the result.
    """
    classes = canonical(classes)
    views = sorted(views)[: scene.MAX_SAMPLES] if scene.is_helpful(classes) else []
    statistics.update(classes, lookup, views)
    if not classes:
        return Head()
    ridge, sums = statistics.solve(WeighedHead.penalty), list(statistics.classes.values())
    counts = np.minimum([class_sums.count for class_sums in sums], MAX_CLASS_WEIGHT)
    adaptation = np.average([class_sums.adaptation for class_sums in sums], weights=counts)
    weights = np.array(list(_WEIGHTS.values())) @ (1, adaptation)
    held_out = statistics.held_out(ridge, dict(_classes_to_hold_out(classes)))
    own_outputs = [output for part in held_out for output in part.own_outputs()]
    prior = _PRIOR_OUTPUT * np.exp(-adaptation / 2)  # whitening leaves two views less in common
    weights[0] += _PER_USUAL_OUTPUT * np.mean(own_outputs or [prior])
    evidence = np.zeros((len(classes), 5))
    evidence[:, :2], evidence[:, 2] = (1, 1 / len(classes)), np.log(counts)
    # The ignored and unknown classes get no bonus for being varied, and no isolation term.
    named = [column for column, examples in enumerate(classes) if examples.role == "named"]
    spreads = _log_spread(sums, named)
    evidence[:, 3] = np.minimum(spreads, 0)
    if named:
        evidence[named, 3] = spreads[named]
        evidence[named, 4] = _log_isolation(np.stack([sums[column].prototype for column in named]))
    head = WeighedHead(
        names=tuple(examples.name for examples in classes),
        roles=tuple(examples.role for examples in classes),
        threshold=0.0,
        weights=ridge.weights,
        factor=ridge.factor,
        directions=statistics.directions,
        gains=weights[:3],
        class_bias=evidence @ weights[3:],
        held_out=np.zeros(0),
        held_out_weights=np.zeros(0),
    )
    return _with_held_out_scores(head, held_out)


def _log_spread(classes: list[ClassSums], named: list[int]) -> Floats:
    """(K,) the log spread of each class about its prototype, relative to the named classes' mean.

    An object that looks the same from every side needs a closer match than one that does not.
    """
    degrees = np.array([sums.count - 1 for sums in classes])
    scatter = np.array([sums.scatter.sum() for sums in classes])
    usual = np.average(
        [*(scatter / np.maximum(degrees, 1))[named], _PRIOR_SPREAD],
        weights=[*np.minimum(degrees[named], _MAX_WEIGHT), 0.5],
    )
    return np.log((scatter / usual + _PRIOR_WEIGHT) / (degrees + _PRIOR_WEIGHT))


def _log_isolation(prototypes: Floats) -> Floats:
    """(K,) the log distance from each prototype to the next, less the mean.

    A class with no other near it gets a high output for anything roughly like it.
    """
    products = prototypes @ prototypes.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    logs = np.log(distances.min(axis=1).clip(_NEAREST, _FARTHEST))
    return logs - logs.mean()


def _classes_to_hold_out(classes: list[Examples]) -> Iterator[tuple[int, Examples]]:
    """The columns of some named classes, and their samples to hold out, within bounded work."""
    budget = _MAX_HELD_OUT
    for column, examples in enumerate(classes):
        if examples.role == "named" and budget > 1:
            part = to_hold_out(examples)
            if 1 < len(part.samples) <= budget:
                budget -= len(part.samples)
                yield column, part


def _with_held_out_scores(head: WeighedHead, classes: list[HeldOut]) -> WeighedHead:
    scores, weights = [np.zeros(0)], [np.zeros(0)]
    for held_out in classes:
        outputs, variances = held_out.by_fold()
        is_right = outputs.argmax(axis=1) == held_out.column
        scores.append(np.where(is_right, head.score(outputs, variances), -np.inf))
        weights.append(np.full(len(outputs), 1 / len(outputs)))
    return replace(head, held_out=np.concatenate(scores), held_out_weights=np.concatenate(weights))
