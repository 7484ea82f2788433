"""The usual open-set scores, over embeddings of unit length. Higher is more familiar."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.linalg import cholesky, solve_triangular
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.metrics.pairwise import euclidean_distances

from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_stream.domain.arrays import Floats, Ints, unit

Scored = tuple[Floats, Ints]  # each test picture's score, and its index in `FitSplit.classes`

_INVERSE_PENALTY = 100.0  # of the linear head


@dataclass(frozen=True)
class FitSplit:
    """Pictures to fit to, and pictures to score."""

    data: EmbeddedDataset
    taught: Ints
    asked: Ints

    @cached_property
    def classes(self) -> Ints:
        return np.unique(self.data.labels[self.taught])

    @cached_property
    def columns(self) -> Ints:
        return np.searchsorted(self.classes, self.data.labels[self.taught])

    def points(self) -> tuple[Floats, Floats]:
        return unit(self.data.embeddings[self.taught]), unit(self.data.embeddings[self.asked])

    @cached_property
    def logits(self) -> Floats:
        """A linear head's logits (N, K) for the test pictures. Five methods use them."""
        taught, asked = self.points()
        with warnings.catch_warnings():  # it takes one image a class for a regression problem
            warnings.filterwarnings("ignore", "The number of unique classes")
            head = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(taught, self.columns)
        logits = head.decision_function(asked).astype(np.float64)
        # For two classes, scikit-learn returns only the difference of the logits.
        return np.stack([-logits, logits], axis=1) / 2 if logits.ndim == 1 else logits


def nearest_mean(split: FitSplit) -> Scored:
    taught, asked = split.points()
    cosines = asked @ unit(_means(taught, split.columns)).T
    return cosines.max(axis=1), cosines.argmax(axis=1)


def nearest_neighbour(split: FitSplit) -> Scored:
    taught, asked = split.points()
    nearest, distances = pairwise_distances_argmin_min(asked, taught, metric="cosine")
    return 1 - distances, split.columns[nearest]


def mahalanobis(split: FitSplit) -> Scored:
    """Mahalanobis distance with a shared covariance. That is scaled to a mean eigenvalue of 1, so
    that folds are comparable, and I is added, as it seldom has full rank."""
    taught, asked = split.points()
    means = _means(taught, split.columns)
    residuals = taught - means[split.columns]  # R (N, D)
    count, size = residuals.shape
    residuals /= max(float(np.sum(residuals**2)) / size, 1e-9) ** 0.5
    is_few = count < size  # then (I + RᵀR)⁻¹ = I − Rᵀ(I + RRᵀ)⁻¹R is less work
    gram = residuals @ residuals.T if is_few else residuals.T @ residuals
    lower = cholesky(gram + np.eye(len(gram), dtype=gram.dtype), lower=True)
    points = np.concatenate([means, asked])
    whitened = solve_triangular(lower, residuals @ points.T if is_few else points.T, lower=True).T

    def squares(rows: Floats) -> Floats:
        return euclidean_distances(rows[len(means) :], rows[: len(means)], squared=True)

    distances = squares(points) - squares(whitened) if is_few else squares(whitened)
    return -np.sqrt(distances.min(axis=1).clip(0)), distances.argmin(axis=1)


def max_softmax(logits: Floats) -> Floats:
    return special.softmax(logits, axis=1).max(axis=1)


def max_logit(logits: Floats) -> Floats:
    return logits.max(axis=1)


def entropy(logits: Floats) -> Floats:
    return -stats.entropy(special.softmax(logits, axis=1), axis=1)


def energy(logits: Floats) -> Floats:
    return special.logsumexp(logits, axis=1)


def _means(points: Floats, columns: Ints) -> Floats:
    return np.stack([points[columns == column].mean(axis=0) for column in np.unique(columns)])
