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

_MAX_RANK = 512  # of an update; applying it then takes half as long as the factor


@dataclass(frozen=True)
class Ridge:
    weights: Floats  # (M, K)
    factor: Floats  # (M, M) from a `Root`, (N, M) from `solve_few`
    penalty: float  # λ
    update: Floats | None = None  # (2, R, M) holds U and V: the whole factor is `factor` + UᵀV

    @property
    def is_few(self) -> bool:
        """Whether this is the dual form, whose factor gives the explained variance."""
        return self.factor.shape[0] < self.factor.shape[1]

    def variance(self, rows: Floats) -> Floats:
        """The diagonal of `covariance`: (N, M) → (N,)."""
        squares = np.sum(_image(rows, self.factor, self.update) ** 2, axis=1)
        return np.sum(rows**2, axis=1) - squares if self.is_few else squares

    def covariance(self, rows: Floats) -> Floats:
        """(N, M) → (N, N)."""
        image = _image(rows, self.factor, self.update)
        return rows @ rows.T - image @ image.T if self.is_few else image @ image.T


def _image(rows: Floats, factor: Floats, update: Floats | None) -> Floats:
    """h Bᵀ. The rows take the factor's precision, as converting the factor would take longer."""
    rows = rows.astype(factor.dtype, copy=False)
    image = rows @ factor.T
    if update is not None:
        image += rows @ update[1].T @ update[0]
    return image.astype(np.float64, copy=False)


class Root:
    """A factor B (M, M) with BᵀB = λ (G + λI)⁻¹, and the weights, updated when few rows change.

    That takes M² steps a row, where factorising again would take M³. B is a fixed array plus an
    update of low rank, so a new head shares most of its memory and its file with the last one.
    """

    def __init__(self, gram: Floats, penalty: float) -> None:
        """Factorise the lower half of G (M, M). With G + λI = LLᵀ, B starts as √λ L⁻¹."""
        lower = scipy.linalg.cholesky(gram + penalty * np.eye(len(gram)), lower=True)
        self._factor = scipy.linalg.lapack.dtrtri(lower, lower=True)[0] * np.sqrt(penalty)
        self._update = np.zeros((2, 0, len(gram)))
        self._penalty = penalty
        self._classes: list[Key] = []  # of the last solution
        self._weights = np.zeros((0, len(gram)))  # (K, M) of those classes, for the present G
        self._images: dict[Key, Floats] = {}  # h Bᵀ, of the rows last given to `covariances`

    @property
    def rank(self) -> int:
        return self._update.shape[1]

    def change(self, rows: Floats, sign: int) -> None:
        """G ± HᵀH. With A = H Bᵀ, B becomes (I ± AᵀA/λ)^−½ B, which is B + Uᵀ(AB)."""
        image = self._image(rows)
        values, vectors = np.linalg.eigh(image @ image.T)
        growth, solved = np.sqrt(1 + sign * values / self._penalty), self._times_factor(image)
        step = (vectors * -sign / (self._penalty * growth * (1 + growth))) @ vectors.T @ image
        # Into new arrays, as the last head still holds the old ones.
        self._update = np.concatenate([self._update, [step, solved]], axis=1)
        inverse = (vectors * -sign / (self._penalty * growth**2)) @ vectors.T  # by Woodbury
        self._weights = self._weights + self._weights @ rows.T @ inverse @ solved
        for other in self._images.values():
            other += other @ image.T @ step
        if self.rank > _MAX_RANK:
            self.compact()

    def compact(self) -> None:
        """Add the update to the fixed array."""
        self._factor = scipy.linalg.blas.dgemm(1, *self._update, 1, self._factor, trans_a=True)
        self._update = np.zeros((2, 0, len(self._factor)))

    def solve(self, sums: Mapping[Key, Floats]) -> Ridge:
        """Solve for each class's column of C (M,). Only a new key takes M² steps."""
        weights = dict(zip(self._classes, self._weights, strict=True))
        if new := [key for key in sums if key not in weights]:
            image = self._image(np.stack([sums[key] for key in new]))
            weights.update(zip(new, self._times_factor(image) / self._penalty, strict=True))
        self._classes, self._weights = list(sums), np.stack([weights[key] for key in sums])
        update = self._update if self.rank else None
        return Ridge(self._weights.T, self._factor, self._penalty, update)

    def covariances(self, rows: Mapping[Key, Floats]) -> list[Floats]:
        """The covariance of each block of rows. The blocks of the previous call are cached."""
        self._images = {
            key: self._images[key] if key in self._images else self._image(block)
            for key, block in rows.items()
        }
        return [image @ image.T for image in self._images.values()]

    def _image(self, rows: Floats) -> Floats:
        return _image(rows, self._factor, self._update)

    def _times_factor(self, image: Floats) -> Floats:
        return image @ self._factor + image @ self._update[0].T @ self._update[1]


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
