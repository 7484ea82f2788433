"""The nonlinear random projection (NRP), and the fixed random numbers that the heads use."""

import hashlib
import threading
from functools import lru_cache

import numpy as np

from owcl_stream.domain.arrays import Floats

_drawing = threading.Lock()


def uniform(seed: str, count: int) -> Floats:
    """Numbers in (0, 1). They come from a hash, as NumPy's generators may change with it."""
    words = np.frombuffer(hashlib.shake_256(seed.encode()).digest(4 * count), "<u4")
    return (words + 0.5) / 2**32


def normal(seed: str, rows: int, columns: int) -> Floats:
    """A read-only matrix from N(0, 1), by Box–Muller. It is drawn once, for all threads."""
    with _drawing:
        return _normal(seed, rows, columns)


@lru_cache(maxsize=5)
def _normal(seed: str, rows: int, columns: int) -> Floats:
    radius, angle = uniform(seed, 2 * rows * columns).reshape(-1, 2).T
    exact = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    # Rounding hides the last digits, in which maths libraries differ.
    matrix = exact.astype(np.float32).astype(np.float64).reshape(rows, columns)
    matrix.flags.writeable = False
    return matrix


def project(embeddings: Floats, width: int) -> Floats:
    """h = relu(f W), with W ~ N(0, 1): (N, D) → (N, M)."""
    return np.maximum(embeddings @ normal("projection", embeddings.shape[1], width), 0)
