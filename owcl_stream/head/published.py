"""HoliTrans's head as published (Li et al.), for comparison.

It counts every sample, and is refitted from them all for each lesson: λ can be as small as 10⁻⁸,
where the rounding left by subtracting from G would show in the scores.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.examples import Examples, Lookup, canonical
from owcl_stream.head.base import Head, Kind, Verdict
from owcl_stream.head.projection import project
from owcl_stream.head.prototypes import pseudo_samples
from owcl_stream.head.threshold import ternary_search

WIDTH = 2500  # M, as in the paper's CIFAR-100 experiment
_PENALTIES = 10.0 ** np.arange(-8, 9)
_KNOWN_PER_CLASS, _UNKNOWN_PER_PAIR, _MAX_UNKNOWN = 50, 10, 100_000
_BLOCK = 4096
_GRID = 100

Search = Callable[[Floats, Floats, float, float], float]


@dataclass(frozen=True, eq=False, kw_only=True)
class PublishedHead(Head):
    kind: ClassVar[Kind] = "published"
    scale: ClassVar[float] = 0.1

    def classify_by_pictures(self, embeddings: Floats) -> list[Verdict]:
        outputs = project(embeddings.astype(np.float64), len(self.weights)) @ self.weights
        return self._verdicts(outputs, outputs.max(axis=1))


def fit(
    classes: Sequence[Examples],
    lookup: Lookup,
    newest_task: Collection[str],
    *,
    width: int = WIDTH,
    search: Search = ternary_search,
    pseudo: bool = True,
) -> Head:
    """Fit the paper's head. The keywords are its ablations: with no pseudo-samples, the training
    samples are the knowns, and there are no unknowns.
    """
    classes = canonical(classes)
    if not classes:
        return Head()
    count = len(classes)
    samples = [sample for examples in classes for sample in examples.samples]
    labels = np.repeat(np.arange(count), [len(examples.samples) for examples in classes])
    embeddings, targets = lookup(samples).astype(np.float64), np.eye(count)[labels]
    rows = project(embeddings, width)
    by_id = sorted(range(len(samples)), key=samples.__getitem__)
    task = [index for index in by_id if samples[index] in newest_task]
    weights = _solver(rows, targets)(_penalty(rows[task], targets[task]))

    def score(points: Floats) -> Floats:
        blocks = np.array_split(points, len(points) // _BLOCK + 1)
        return np.concatenate([(project(block, width) @ weights).max(axis=1) for block in blocks])

    training = (rows @ weights).max(axis=1)
    known, unknown = map(score, _pseudo(embeddings, labels)) if pseudo else (training, training[:0])
    # The paper seeks r for a threshold of r × the mean training score: the same search, scaled.
    return PublishedHead(
        names=tuple(examples.name for examples in classes),
        roles=tuple(examples.role for examples in classes),
        threshold=search(known, unknown, training.min(), training.max()),
        weights=weights,
    )


def grid_search(known: Floats, unknown: Floats, low: float, high: float) -> float:
    """The best of evenly spaced thresholds, in place of the ternary search."""
    grid = np.linspace(low, high, _GRID)
    return float(max(grid, key=lambda at: int(np.sum(known >= at) + np.sum(unknown < at))))


def _pseudo(embeddings: Floats, labels: Ints) -> tuple[Floats, Floats]:
    count = int(labels.max()) + 1
    prototypes = np.stack([embeddings[labels == label].mean(axis=0) for label in range(count)])
    spread = np.sqrt(np.mean((embeddings - prototypes[labels]) ** 2, axis=0))
    unknowns = min(_UNKNOWN_PER_PAIR * max(count * (count - 1), 1), _MAX_UNKNOWN)
    return pseudo_samples(prototypes, spread, _KNOWN_PER_CLASS * count, unknowns)


def _solver(rows: Floats, targets: Floats) -> Callable[[float], Floats]:
    """λ → (G + λI)⁻¹C, by the singular values of H, which are stable where G is singular."""
    left, values, right = np.linalg.svd(rows, full_matrices=False)
    rotated = left.T @ targets
    return lambda penalty: right.T @ ((values / (values**2 + penalty))[:, None] * rotated)


def _penalty(rows: Floats, targets: Floats) -> float:
    """The λ that, fitted to four fifths of the newest task, best predicts the rest."""
    split = len(rows) * 4 // 5
    if not split:
        return 1.0
    solve = _solver(rows[:split], targets[:split])
    errors = [np.mean((rows[split:] @ solve(each) - targets[split:]) ** 2) for each in _PENALTIES]
    return float(_PENALTIES[np.argmin(errors)])
