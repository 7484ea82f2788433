"""Adapting to a scene: whitening, which shrinks what its unlabelled views have in common."""

from collections.abc import Sequence

import numpy as np

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.domain.examples import Examples

MAX_SAMPLES = 400  # the most that are used; fewer adapt the head less
MIN_SAMPLES = 20  # the fewest that `adapt` accepts from the inbox
MIN_CLASS_SIZE = 5  # samples


def is_helpful(classes: Sequence[Examples], min_class_size: int = MIN_CLASS_SIZE) -> bool:
    """Whether to whiten: not while a third of the named classes have fewer samples than that.

    Whitening leaves two views of an object little in common, so such a class has a low recall.
    """
    sizes = [len(examples.samples) for examples in classes if examples.role == "named"]
    return 3 * sum(size < min_class_size for size in sizes) < max(len(sizes), 1)


def directions(embeddings: Floats, shrinkage: float) -> Floats:
    """B (R, D), such that I − BᵀB whitens by the views' second moment S: it is (S/ε + I)^−½.

    S is not centred, so the scene's mean is the first direction to shrink.
    """
    views = unit(embeddings.astype(np.float64))
    values, vectors = np.linalg.eigh(views @ views.T)
    values = np.maximum(values, 1e-12)
    kept = (values / MAX_SAMPLES * views.shape[1] / shrinkage + 1) ** -0.5
    return (vectors * np.sqrt((1 - kept) / values)).T @ views


def whiten(embeddings: Floats, directions: Floats | None) -> Floats:
    """(N, D) → (N, D), of length 1 at most: the shorter, the more of it the scene explains."""
    views = unit(embeddings.astype(np.float64))
    return views if directions is None else views - views @ directions.T @ directions


def adaptation(whitened: Floats) -> Floats:
    """(N, D) → (N,) how much whitening removed from each: −log of its squared length."""
    return -np.log(np.sum(whitened**2, axis=1))
