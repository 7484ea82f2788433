"""Embeddings as they are stored and sent, and the checks on those that come from outside."""

import numpy as np
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError

_MIN_VALUE, _MAX_VALUE = 1e-12, 1e12  # of the largest number; its square must fit in a float32


def as_blob(embedding: Floats) -> bytes:
    return np.asarray(embedding, "<f4").tobytes()


def as_embedding(blob: bytes) -> Floats:
    return np.frombuffer(blob, "<f4")


def checked(numbers: ArrayLike, size: int) -> Floats:
    embedding = np.asarray(numbers, np.float64)
    if len(embedding) != size:
        raise OwclError(
            f"an embedding has {len(embedding)} numbers, but its bundle's have {size}",
            "embed with the state's bundle",
        )
    if not _MIN_VALUE < np.abs(embedding).max() < _MAX_VALUE:
        raise OwclError("an embedding holds NaN or infinity, or is zero", "send the model's own")
    return embedding.astype(np.float32)


def unpacked(blob: bytes, size: int | None) -> Floats:
    """A shared sample's embedding. Another bundle's may have any size."""
    if not blob or len(blob) % 4:
        raise OwclError("an embedding is not an array of float32")
    return checked(as_embedding(blob), size or len(blob) // 4)
