"""OpenMax (Bendale and Boult, 2016).

The tests hold it to pytorch-ood's, which takes minutes where this takes seconds. libMR fits its
Weibull to distances that it has shifted by 10,000, and that makes it a Gumbel.
"""

import numpy as np
from scipy import special, stats

from owcl_stream.domain.arrays import Floats, Ints

_TAIL, _REVISED = 20, 3  # the tail size and α, as OpenOOD sets them
_SHARP = 1e-6  # the scale of a tail of equal distances


class OpenMax:
    """Fitted to logits (N, K) and their true columns. A class with none is never revised."""

    def __init__(self, logits: Floats, columns: Ints) -> None:
        self._classes = {}
        for column in np.unique(columns):
            own = logits[columns == column]
            centre = own.mean(axis=0)
            tail = np.sort(np.linalg.norm(own - centre, axis=1))[-_TAIL:]
            fit = stats.gumbel_l.fit(tail) if np.ptp(tail) > _SHARP else (tail[-1], _SHARP)
            self._classes[column] = centre, fit

    def __call__(self, logits: Floats) -> Floats:
        """The greatest probability of a taught class, which is what its authors threshold.

        That of the unknown class ranks worse over a linear head: a stranger's logits are all
        small, and leave little to move to it.
        """
        return self.probabilities(logits)[:, 1:].max(axis=1)

    def probabilities(self, logits: Floats) -> Floats:
        """(N, K) → (N, 1 + K), with the unknown class first."""
        strangeness = np.zeros_like(logits)
        for column, (centre, fit) in self._classes.items():
            distances = np.linalg.norm(logits - centre, axis=1)
            with np.errstate(over="ignore"):
                strangeness[:, column] = stats.gumbel_l.cdf(distances, *fit)
        ranks = np.argsort(np.argsort(-logits, axis=1), axis=1)
        moved = logits * strangeness * (1 - ranks / min(_REVISED, logits.shape[1])).clip(0)
        revised = np.column_stack([moved.sum(axis=1), logits - moved])
        return special.softmax(revised, axis=1)
