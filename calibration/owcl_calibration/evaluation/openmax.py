"""OpenMax (Bendale and Boult, 2016).

The tests compare it with pytorch-ood's, which is many times slower. libMR fits its
Weibull to distances that it has shifted by 10,000, and that makes it a Gumbel.
"""

import numpy as np
from scipy import special, stats

from owcl_stream.domain.arrays import Floats, Ints

_TAIL, _REVISED = 20, 3  # the tail size and α, as OpenOOD sets them
_MIN_SCALE = 1e-6  # the scale of a tail of equal distances


class OpenMax:
    """OpenMax, fitted to logits (N, K) and their true columns. Absent classes are not revised."""

    def __init__(self, logits: Floats, columns: Ints) -> None:
        self._classes = {}
        for column in np.unique(columns):
            class_logits = logits[columns == column]
            centre = class_logits.mean(axis=0)
            tail = np.sort(np.linalg.norm(class_logits - centre, axis=1))[-_TAIL:]
            fit = stats.gumbel_l.fit(tail) if np.ptp(tail) > _MIN_SCALE else (tail[-1], _MIN_SCALE)
            self._classes[column] = centre, fit

    def __call__(self, logits: Floats) -> Floats:
        """The maximum probability of a taught class, which is what its authors threshold.

        The unknown class's probability ranks worse with a linear head, because all logits of an
        unknown object are small.
        """
        return self.probabilities(logits)[:, 1:].max(axis=1)

    def probabilities(self, logits: Floats) -> Floats:
        """(N, K) → (N, 1 + K), with the unknown class first."""
        outlier_probability = np.zeros_like(logits)
        for column, (centre, fit) in self._classes.items():
            distances = np.linalg.norm(logits - centre, axis=1)
            with np.errstate(over="ignore"):
                outlier_probability[:, column] = stats.gumbel_l.cdf(distances, *fit)
        ranks = np.argsort(np.argsort(-logits, axis=1), axis=1)
        moved = logits * outlier_probability * (1 - ranks / min(_REVISED, logits.shape[1])).clip(0)
        revised = np.column_stack([moved.sum(axis=1), logits - moved])
        return special.softmax(revised, axis=1)
