"""The model to be exported, in a form that does not depend on where it came from."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.head.base import Head
from owcl_stream.runtime.bundle import Precision, Preprocessing, TextModel
from owcl_stream.sources import photos


@dataclass(frozen=True)
class OriginalModel:
    origin: str
    weights_sha256: str
    preprocessing: Preprocessing
    # The FP32 graph to convert to this precision, with a bundle's input and output.
    graph: Callable[[Precision], onnx.ModelProto]
    embed: Callable[[Image], Floats]  # the untouched model: crops (N, size, size, 3) → (N, D)
    precisions: tuple[Precision, ...]  # the default ones
    blocks: tuple[int, ...] = ()
    merging_graph: Callable[[], onnx.ModelProto] | None = None  # for int8, if it agrees well enough
    is_fast: bool = False
    tuning: str | None = None
    classifier: Head | None = None
    # (choices, N, D): the embeddings that are also correct if rounding changes a choice of prompts
    near_ties: Callable[[Image], Floats] | None = None
    write_text_model: Callable[[Path], TextModel] | None = None  # into a bundle's folder
    write_finder: Callable[[Path], None] | None = None  # as this new folder
    token_size: int | None = None  # if this is a finder
    check_photos: tuple[str, ...] = photos.NAMES


def fingerprint(weights_sha256: str, preprocessing: Preprocessing, blocks: Sequence[int]) -> str:
    return hashlib.sha256(msgspec.json.encode([weights_sha256, preprocessing, blocks])).hexdigest()


def cpu_session(model: onnx.ModelProto | Path) -> Any:
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])


def run(model: onnx.ModelProto | Path, inputs: NDArray[Any], batched: bool = False) -> Floats:
    """An encoder's embeddings of these inputs, one at a time unless `batched`."""
    session = cpu_session(model)
    name, batches = session.get_inputs()[0].name, [inputs] if batched else inputs[:, None]
    return np.concatenate([session.run(None, {name: batch})[0] for batch in batches])


def normalised(crops: Image, preprocessing: Preprocessing) -> Floats:
    """Crops as the original models take them: float32 (N, 3, size, size)."""
    pixels = (crops / 255 - np.array(preprocessing.mean)) / np.array(preprocessing.std)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
