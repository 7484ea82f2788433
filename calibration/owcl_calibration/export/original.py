"""The model to be exported, in a form that does not depend on where it came from."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import onnx

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.head.base import Head
from owcl_stream.runtime.bundle import Precision, Preprocessing


@dataclass(frozen=True)
class OriginalModel:
    origin: str
    weights_sha256: str
    preprocessing: Preprocessing
    graph: onnx.ModelProto  # in FP32, with a bundle's input and output
    embed: Callable[[Image], Floats]  # the untouched model: crops (N, size, size, 3) → (N, D)
    precisions: tuple[Precision, ...]  # the default ones
    blocks: tuple[int, ...] = ()
    heads: int = 0  # attention heads, for a `TorchEncoder`
    is_fast: bool = False
    tuning: str | None = None
    classifier: Head | None = None
    # (choices, N, D): the embeddings that are also correct if rounding changes a choice of prompts
    near_ties: Callable[[Image], Floats] | None = None


def fingerprint(weights_sha256: str, preprocessing: Preprocessing, blocks: Sequence[int]) -> str:
    return hashlib.sha256(msgspec.json.encode([weights_sha256, preprocessing, blocks])).hexdigest()


def normalised(crops: Image, preprocessing: Preprocessing) -> Floats:
    """Crops as the original models take them: float32 (N, 3, size, size)."""
    pixels = (crops / 255 - np.array(preprocessing.mean)) / np.array(preprocessing.std)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
