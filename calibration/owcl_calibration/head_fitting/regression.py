"""The logistic regression from a head's terms to whether its nearest class is the right name."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import scipy

from owcl_calibration.evaluation import metrics
from owcl_stream.domain.arrays import Flags, Floats

_NEWTON_STEPS = 15
_L2 = 1e-5  # relative to the total weight; it only keeps an undetermined coefficient finite


@dataclass(frozen=True)
class Rows:
    """One row for each question of some episodes. Knowns and unknowns weigh half of each."""

    terms: Floats  # (N, F)
    can_be_named: Flags  # False if the nearest class is the marked-unknown one
    known: Flags
    right: Flags
    weights: Floats

    def log_odds(self, coefficients: Floats) -> Floats:
        return np.where(self.can_be_named, self.terms @ coefficients, -100)

    def loss(self, coefficients: Floats) -> float:
        odds = self.log_odds(coefficients)
        return float(np.average(np.logaddexp(0, odds) - self.right * odds, weights=self.weights))

    def figures(self, coefficients: Floats) -> tuple[float, float, float]:
        """Recall, unknowns rejected, and calibration error."""
        odds = self.log_odds(coefficients)
        recall = np.average(self.right & (odds >= 0), weights=self.weights * self.known)
        rejected = np.average(odds < 0, weights=self.weights * ~self.known)
        error = metrics.calibration_error(scipy.special.expit(odds), self.right, self.weights)
        return float(recall), float(rejected), error


def join(parts: Iterable[Rows]) -> Rows:
    parts = list(parts)
    return Rows(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Rows)))


def fit(rows: Rows, offsets: Floats | float = 0.0) -> Floats:
    """The coefficients, by Newton's method. scikit-learn's regression takes no offsets."""
    terms, weights = rows.terms, rows.weights * rows.can_be_named / rows.weights.sum()
    coefficients = np.zeros(terms.shape[1])

    def loss(coefficients: Floats) -> float:
        odds = terms @ coefficients + offsets
        penalty = _L2 / 2 * coefficients @ coefficients
        return weights @ (np.logaddexp(0, odds) - rows.right * odds) + penalty

    for _ in range(_NEWTON_STEPS):
        chances = scipy.special.expit(terms @ coefficients + offsets)
        gradient = terms.T @ (weights * (chances - rows.right)) + _L2 * coefficients
        curvature = (terms.T * (weights * chances * (1 - chances))) @ terms
        step = np.linalg.solve(curvature + _L2 * np.eye(len(curvature)), gradient)
        coefficients = min((coefficients - size * step for size in (1, 0.25, 0.03)), key=loss)
    return coefficients.round(3)
