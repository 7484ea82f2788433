"""The default head. It weighs the evidence for its best class into the log odds of being right.

The weights are a logistic regression over several sets of training images; `docs/head.md` has how.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Lookup, canonical, to_hold_out
from owcl_stream.head import scene
from owcl_stream.head.base import WEIGHED_PENALTY, Head
from owcl_stream.head.held_out import HeldOut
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
# An output counts for less where taught views get high ones even when they are held out.
_PER_USUAL_OUTPUT, _PRIOR_OUTPUT = -4.62, 0.6
# Until there are views enough to tell, a class is taken to vary as the others do, or this much.
_PRIOR_SPREAD, _PRIOR_WEIGHT, _MOST_WEIGHT = 0.4, 2, 9
_NEAREST, _FARTHEST = 0.01, 1.5  # squared distances between prototypes that tell anything
_MOST_HELD_OUT = 768  # samples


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
        return Head("weighed")
    ridge, sums = statistics.solve(WEIGHED_PENALTY), list(statistics.classes.values())
    counts = np.minimum([one.count for one in sums], MAX_CLASS_WEIGHT)
    adaptation = np.average([one.adaptation for one in sums], weights=counts)
    weights = np.array(list(_WEIGHTS.values())) @ (1, adaptation)
    held_out = statistics.held_out(ridge, dict(_affordable(classes)))
    own_outputs = [output for one in held_out for output in one.own_outputs()]
    prior = _PRIOR_OUTPUT * np.exp(-adaptation / 2)  # whitening leaves two views less in common
    weights[0] += _PER_USUAL_OUTPUT * np.mean(own_outputs or [prior])
    evidence = np.zeros((len(classes), 5))
    evidence[:, :2], evidence[:, 2] = (1, 1 / len(classes)), np.log(counts)
    # What is ignored or marked unknown may be many things. That earns it no room, and no rival.
    named = [column for column, one in enumerate(classes) if one.role == "named"]
    spreads = _log_spread(sums, named)
    evidence[:, 3] = np.minimum(spreads, 0)
    if named:
        evidence[named, 3] = spreads[named]
        evidence[named, 4] = _log_isolation(np.stack([sums[column].prototype for column in named]))
    arrays = {
        "weights": ridge.weights,
        "factor": ridge.factor,
        "gains": weights[:3],
        "leeway": evidence @ weights[3:],
    }
    if statistics.directions is not None:
        arrays["directions"] = statistics.directions
    names, roles = tuple(one.name for one in classes), tuple(one.role for one in classes)
    head = Head("weighed", names=names, roles=roles, threshold=0.0, arrays=arrays)
    return replace(head, arrays=arrays | _expectation(head, held_out))


def _log_spread(classes: list[ClassSums], named: list[int]) -> Floats:
    """(K,) how far each class's samples lie from its prototype, against the usual named class.

    A tomato looks the same from every side, so what is only near it is another thing. A toy cow
    does not, and is given room.
    """
    freedom = np.array([sums.count - 1 for sums in classes])
    scatter = np.array([sums.scatter.sum() for sums in classes])
    usual = np.average(
        [*(scatter / np.maximum(freedom, 1))[named], _PRIOR_SPREAD],
        weights=[*np.minimum(freedom[named], _MOST_WEIGHT), 0.5],
    )
    return np.log((scatter / usual + _PRIOR_WEIGHT) / (freedom + _PRIOR_WEIGHT))


def _log_isolation(prototypes: Floats) -> Floats:
    """(K,) how far each prototype lies from the next, against the mean.

    A class with no rival near it gets a high output for anything roughly like it.
    """
    products = prototypes @ prototypes.T
    distances = np.diag(products)[:, None] + np.diag(products) - 2 * products
    np.fill_diagonal(distances, np.inf)
    logs = np.log(distances.min(axis=1).clip(_NEAREST, _FARTHEST))
    return logs - logs.mean()


def _affordable(classes: list[Examples]) -> Iterator[tuple[int, Examples]]:
    """The columns of some named classes, and their samples to hold out, within bounded work."""
    budget = _MOST_HELD_OUT
    for column, examples in enumerate(classes):
        if examples.role == "named" and budget > 1:
            part = to_hold_out(examples)
            if 1 < len(part.samples) <= budget:
                budget -= len(part.samples)
                yield column, part


def _expectation(head: Head, held_out: list[HeldOut]) -> dict[str, Floats]:
    """The scores of held-out views, −∞ if misnamed; and each one's share of its class."""
    scores, shares = [np.zeros(0)], [np.zeros(0)]
    for one in held_out:
        outputs, variances = one.by_fold()
        is_right = outputs.argmax(axis=1) == one.column
        scores.append(np.where(is_right, head.score(outputs, variances), -np.inf))
        shares.append(np.full(len(outputs), 1 / len(outputs)))
    return {"held_out": np.concatenate(scores), "held_out_shares": np.concatenate(shares)}
