"""The devices that a test can run on. `pytest -m gpu` chooses those that need a GPU."""

import onnxruntime
import pytest

from owcl_stream.runtime import cuda

HAS_CUDA = cuda.has_gpu() and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
ON_A_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(not HAS_CUDA, reason="there is no NVIDIA GPU with ONNX Runtime for it"),
]
DEVICES = ["cpu", pytest.param("cuda", marks=ON_A_GPU)]
