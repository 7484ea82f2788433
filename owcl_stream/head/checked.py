"""A head whose threshold comes from pseudo-samples, checked against real ones."""

from collections.abc import Sequence

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import Examples, Lookup, canonical, to_hold_out
from owcl_stream.head.base import CHECKED_PENALTY, Head, checked_score
from owcl_stream.head.prototypes import pseudo_samples
from owcl_stream.head.ridge import Ridge
from owcl_stream.head.statistics import ClassSums, Statistics, features
from owcl_stream.head.threshold import plateau_middle

WIDTH = 2048  # M
_PSEUDO_SAMPLES = 250  # known, and as many unknown
_MOST_HELD_OUT = 768  # samples, in whole classes
# A sighting gets a label because the head failed on it, so held-out sightings score too low. Left
# unbounded they sink the threshold, and a robot that accepts everything never asks again.
_LEAST_SHARE = 0.75  # of the pseudo-samples' threshold
# In other light or poses a class's views have a greater v than any that were taught. This allows
# for 0.5 in log v, which the score weighs by 4/K. A lone class cannot afford it.
_ALLOWANCE = 2.0
_MOST_LEEWAY = 1.0  # so that a class taught from one side is not held to that side
_LONE_CLASS_MISSES = 0.05  # the share of a lone class's held-out views that may be flagged
# Until there are views enough to tell, a class is taken to vary this much (summed variance).
_PRIOR_VARIANCE, _PRIOR_WEIGHT, _MOST_WEIGHT = 0.5, 2, 9


def prepare(embedding_size: int) -> None:
    """Draw the projection now, which would otherwise hold up the first lesson."""
    features(np.ones((1, embedding_size)), WIDTH)


def fit(classes: Sequence[Examples], lookup: Lookup, statistics: Statistics) -> Head:
    """The head for these classes. `statistics` saves work, and has no effect on the result."""
    classes = canonical(classes)
    statistics.update(classes, lookup)
    if not classes:
        return Head("checked")
    ridge = statistics.solve(CHECKED_PENALTY)
    pseudo = _pseudo_threshold(ridge, statistics)
    held_out = _held_out_threshold(ridge, statistics, classes)
    allowance = _ALLOWANCE / len(classes) if len(classes) > 1 else 0
    leeway = np.zeros(len(classes))  # what is ignored or marked unknown is no one thing
    if named := [column for column, one in enumerate(classes) if one.role == "named"]:
        leeway[named] = _leeway([statistics.classes[classes[column].samples] for column in named])
    return Head(
        "checked",
        names=tuple(one.name for one in classes),
        roles=tuple(one.role for one in classes),
        threshold=max(min(pseudo, held_out) - allowance, _LEAST_SHARE * pseudo),
        arrays={"weights": ridge.weights, "factor": ridge.factor, "leeway": leeway},
    )


def _pseudo_threshold(ridge: Ridge, statistics: Statistics) -> float:
    def score(embeddings: Floats) -> Floats:
        rows = statistics.rows(embeddings)
        return checked_score(rows @ ridge.weights, ridge.variance(rows))

    classes = list(statistics.classes.values())
    prototypes = np.stack([sums.prototype for sums in classes])
    known, unknown = pseudo_samples(prototypes, _spread(classes), _PSEUDO_SAMPLES, _PSEUDO_SAMPLES)
    return plateau_middle([score(known)], [score(unknown)])


def _spread(classes: list[ClassSums]) -> Floats:
    """δ (D,): how far samples lie from their prototype. No class has much more say than another."""
    freedom = np.array([sums.count - 1 for sums in classes])
    variances = np.stack([sums.scatter for sums in classes]) / np.maximum(freedom, 1)[:, None]
    weights = np.minimum(freedom, _MOST_WEIGHT)
    prior = _PRIOR_VARIANCE / variances.shape[1]
    return np.sqrt((weights @ variances + _PRIOR_WEIGHT * prior) / (weights.sum() + _PRIOR_WEIGHT))


def _leeway(classes: list[ClassSums]) -> Floats:
    """(K,) to add to the score: the log of each class's variance, relative to the others'.

    A tomato looks the same from every side, so what is only near it is another thing. A toy cow
    does not, and is given room. One threshold for both would accept every tomato as the first.
    """
    freedom = np.array([sums.count - 1 for sums in classes])
    scatter = np.array([sums.scatter.sum() for sums in classes]) + 1e-6
    usual = np.average(scatter / np.maximum(freedom, 1), weights=freedom.clip(1e-6, _MOST_WEIGHT))
    logs = np.log((scatter + _PRIOR_WEIGHT * usual) / (freedom + _PRIOR_WEIGHT))
    return np.clip(logs - logs.mean(), -_MOST_LEEWAY, _MOST_LEEWAY)


def _held_out_threshold(ridge: Ridge, statistics: Statistics, classes: list[Examples]) -> float:
    """Held-out sightings play the knowns, and held-out classes the unknowns."""
    parts = list(map(to_hold_out, classes))
    affordable = np.cumsum([len(part.samples) for part in parts]) <= _MOST_HELD_OUT
    known, unknown = [], []
    for held_out in statistics.held_out(ridge, dict(enumerate(parts[: affordable.sum()]))):
        if parts[held_out.column] == classes[held_out.column]:
            unknown.append(checked_score(*held_out.as_a_class()))
        if len(parts[held_out.column].samples) > 1:
            known.append(checked_score(*held_out.by_fold()))
    if not known:
        return np.inf
    if len(classes) == 1 or not unknown:  # no class can be held out whole
        return float(np.quantile(known[0], _LONE_CLASS_MISSES))
    return plateau_middle(known, unknown)
