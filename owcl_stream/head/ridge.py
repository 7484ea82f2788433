"""Ridge regression from projected embeddings H (N, M) to one-hot classes Y (N, K).

With G = HᵀH and C = HᵀY, the weights are (G + λI)⁻¹C; a sample of weight w has its rows of H and Y
scaled by √w. The predictive covariance of rows h is
λ h (G + λI)⁻¹ hᵀ: near zero for what is like the taught samples, near h hᵀ for what is not.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from owcl_stream.domain.arrays import Floats

Key = tuple[str, ...]  # the samples of a block of rows


@dataclass(frozen=True)
class Ridge:
    weights: Floats  # (M, K)
    factor: Floats  # (M, M) from a `Root`, (N, M) from `solve_few`
    penalty: float  # λ

    @property
    def is_few(self) -> bool:
        """Whether this is the dual form, whose factor gives the explained variance."""
        return self.factor.shape[0] < self.factor.shape[1]

    def variance(self, rows: Floats) -> Floats:
        """The diagonal of `covariance`: (N, M) → (N,)."""
        squares = np.sum((rows @ self.factor.T) ** 2, axis=1)
        return np.sum(rows**2, axis=1) - squares if self.is_few else squares

    def covariance(self, rows: Floats) -> Floats:
        """(N, M) → (N, N)."""
        image = rows @ self.factor.T
        return rows @ rows.T - image @ image.T if self.is_few else image @ image.T


class Root:
    """A factor B (M, M) with BᵀB = λ (G + λI)⁻¹, updated when a few rows change.

    That takes M² steps a row, where factorising again would take M³.
    """

    def __init__(self, gram: Floats, penalty: float) -> None:
        """Factorise the lower half of G (M, M). With G + λI = LLᵀ, B starts as √λ L⁻¹."""
        lower = scipy.linalg.cholesky(gram + penalty * np.eye(len(gram)), lower=True)
        self._factor = scipy.linalg.lapack.dtrtri(lower, lower=True)[0] * np.sqrt(penalty)
        self._penalty = penalty
        self._images: dict[Key, Floats] = {}  # h Bᵀ, of the rows last given to `covariances`

    def change(self, rows: Floats, sign: int) -> None:
        """G ± HᵀH. With A = H Bᵀ, B becomes (I ± AᵀA/λ)^−½ B, which is (I + UᵀA) B."""
        image = rows @ self._factor.T
        values, vectors = np.linalg.eigh(image @ image.T)
        growth = np.sqrt(1 + sign * values / self._penalty)
        step = (vectors * -sign / (self._penalty * growth * (1 + growth))) @ vectors.T @ image
        # Into a new array, as the last head still holds the old one.
        self._factor = scipy.linalg.blas.dgemm(1, step.T, image @ self._factor, 1, self._factor)
        for other in self._images.values():
            other += other @ image.T @ step

    def solve(self, sums: Floats) -> Ridge:
        """Solve for the class sums C (M, K)."""
        weights = self._factor.T @ (self._factor @ sums) / self._penalty
        return Ridge(weights, self._factor, self._penalty)

    def covariances(self, rows: Mapping[Key, Floats]) -> list[Floats]:
        """The covariance of each block of rows. The blocks of the previous call are cached."""
        self._images = {
            key: self._images[key] if key in self._images else block @ self._factor.T
            for key, block in rows.items()
        }
        return [image @ image.T for image in self._images.values()]


def solve_few(rows: Floats, targets: Floats, penalty: float) -> Ridge:
    """Solve in the dual form, quick for a small N. With HHᵀ + λI = LLᵀ, the factor is L⁻¹H."""
    lower = scipy.linalg.cholesky(rows @ rows.T + penalty * np.eye(len(rows)), lower=True)
    factor = scipy.linalg.solve_triangular(lower, rows, lower=True)
    weights = factor.T @ scipy.linalg.solve_triangular(lower, targets, lower=True)
    return Ridge(weights, factor, penalty)


def leave_out(
    covariance: Floats, outputs: Floats, targets: Floats, penalties: Floats | float
) -> tuple[Floats, Floats]:
    """The outputs and variances that taught rows would get from a fit without any of them.

    `penalties` (N,) is λ over each row's weight.
    """
    inflation = np.linalg.inv(np.eye(len(covariance)) - covariance / penalties)
    return targets - inflation @ (targets - outputs), penalties * (np.diag(inflation) - 1)
