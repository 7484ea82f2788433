"""What the two kinds of input to an export have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from owcl_stream.arrays import Floats, Image
from owcl_stream.backbone.bundle import Precision, Preprocessing


@dataclass(frozen=True)
class Original:
    origin: str
    weights_sha256: str
    preprocessing: Preprocessing
    graph: onnx.ModelProto  # in FP32, with a bundle's input and output
    embed: Callable[[Image], Floats]  # the untouched model: crops (N, size, size, 3) → (N, D)
    precisions: tuple[Precision, ...]  # those made unless the user chooses
    blocks: tuple[int, ...] = ()


def normalised(crops: Image, preprocessing: Preprocessing) -> Floats:
    """Crops as the original models take them: float32 (N, 3, size, size)."""
    pixels = (crops / 255 - np.array(preprocessing.mean)) / np.array(preprocessing.std)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
