"""A head whose threshold comes from pseudo-samples, checked against real ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Examples, Lookup, canonical, to_hold_out
from owcl_stream.head.base import Head, Kind
from owcl_stream.head.prototypes import pseudo_samples
from owcl_stream.head.ridge import Ridge
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.statistics import ClassSums, Statistics
from owcl_stream.head.threshold import plateau_middle

_PENALTY = 0.02  # λ
_PSEUDO_SAMPLES = 250  # known, and as many unknown
_MAX_HELD_OUT = 768  # samples, in whole classes
# A sighting is labelled because the head failed on it, so held-out sightings score too low. With
# no floor they lower the threshold until everything is accepted, and nothing is asked again.
_MIN_FRACTION = 0.75  # of the pseudo-samples' threshold
# In other light or poses a class's views have a greater v than any that were taught. This allows
# for 0.5 in log v, which the score weighs by 4/K. With one class it would accept too much.
_MARGIN = 2.0
_MAX_BIAS = 1.0  # so that a class taught from one side is still recognised from others
_LONE_CLASS_MISSES = 0.05  # the fraction of a single class's held-out views that may be rejected
# The prior for a class's summed variance, used while it has few views.
_PRIOR_VARIANCE, _PRIOR_WEIGHT, _MAX_WEIGHT = 0.5, 2, 9


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedHead(RidgeHead):
    kind: ClassVar[Kind] = "checked"
    scale: ClassVar[float] = 0.5

    class_bias: Floats  # (K,) added to the score

    def score(self, outputs: Floats, variance: Floats, embeddings: Floats | None = None) -> Floats:
        return _score(outputs, variance) + self.class_bias[outputs.argmax(axis=1)]


def _score(outputs: Floats, variance: Floats) -> Floats:
    """−log ‖outputs − nearest one-hot‖² − (4/K) log v: (N, K), (N,) → (N,).

    The first term is low for a frame that matches two classes, or none. The second is low for one
    that is unlike anything taught, which matters most while there are few classes.
    """
    error = np.sum(outputs**2, axis=1) - 2 * outputs.max(axis=1) + 1
    return -np.log(error + 1e-4) - 4 / outputs.shape[1] * np.log(np.maximum(variance, 1e-9))


def fit(classes: Sequence[Examples], lookup: Lookup, statistics: Statistics) -> Head:
    """The head for these classes. `statistics` saves work, and has no effect on the result."""
    classes = canonical(classes)
    statistics.update(classes, lookup)
    if not classes:
        return Head()
    ridge = statistics.solve(_PENALTY)
    pseudo = _pseudo_threshold(ridge, statistics)
    held_out = _held_out_threshold(ridge, statistics, classes)
    margin = _MARGIN / len(classes) if len(classes) > 1 else 0
    bias = np.zeros(len(classes))  # the ignored and unknown classes get no bias
    if named := [column for column, examples in enumerate(classes) if examples.role == "named"]:
        bias[named] = _class_bias([statistics.classes[classes[column].samples] for column in named])
    return CheckedHead(
        names=tuple(examples.name for examples in classes),
        roles=tuple(examples.role for examples in classes),
        threshold=max(min(pseudo, held_out) - margin, _MIN_FRACTION * pseudo),
        weights=ridge.weights,
        factor=ridge.factor,
        update=ridge.update,
        penalty=np.array(_PENALTY),
        class_bias=bias,
    )


def _pseudo_threshold(ridge: Ridge, statistics: Statistics) -> float:
    def score(embeddings: Floats) -> Floats:
        rows = statistics.rows(embeddings)
        return _score(rows @ ridge.weights, ridge.variance(rows))

    classes = list(statistics.classes.values())
    prototypes = np.stack([sums.prototype for sums in classes])
    known, unknown = pseudo_samples(prototypes, _spread(classes), _PSEUDO_SAMPLES, _PSEUDO_SAMPLES)
    return plateau_middle([score(known)], [score(unknown)])


def _spread(classes: list[ClassSums]) -> Floats:
    """δ (D,): the samples' standard deviation about their prototypes, with capped class weights."""
    degrees = np.array([sums.count - 1 for sums in classes])
    variances = np.stack([sums.scatter for sums in classes]) / np.maximum(degrees, 1)[:, None]
    weights = np.minimum(degrees, _MAX_WEIGHT)
    prior = _PRIOR_VARIANCE / variances.shape[1]
    return np.sqrt((weights @ variances + _PRIOR_WEIGHT * prior) / (weights.sum() + _PRIOR_WEIGHT))


def _class_bias(classes: list[ClassSums]) -> Floats:
    """(K,) to add to the score: the log of each class's variance, relative to the others'.

    An object that looks the same from every side, such as a tomato, needs a closer match than one
    that does not, such as a toy cow.
    """
    degrees = np.array([sums.count - 1 for sums in classes])
    scatter = np.array([sums.scatter.sum() for sums in classes]) + 1e-6
    usual = np.average(scatter / np.maximum(degrees, 1), weights=degrees.clip(1e-6, _MAX_WEIGHT))
    logs = np.log((scatter + _PRIOR_WEIGHT * usual) / (degrees + _PRIOR_WEIGHT))
    return np.clip(logs - logs.mean(), -_MAX_BIAS, _MAX_BIAS)


def _held_out_threshold(ridge: Ridge, statistics: Statistics, classes: list[Examples]) -> float:
    """The threshold that best separates held-out sightings (known) from held-out classes."""
    parts = list(map(to_hold_out, classes))
    affordable = np.cumsum([len(part.samples) for part in parts]) <= _MAX_HELD_OUT
    known, unknown = [], []
    for held_out in statistics.held_out(ridge, dict(enumerate(parts[: affordable.sum()]))):
        if parts[held_out.column] == classes[held_out.column]:
            unknown.append(_score(*held_out.as_a_class()))
        if len(parts[held_out.column].samples) > 1:
            known.append(_score(*held_out.by_fold()))
    if not known:
        return np.inf
    if len(classes) == 1 or not unknown:  # no class can be held out whole
        return float(np.quantile(known[0], _LONE_CLASS_MISSES))
    return plateau_middle(known, unknown)
