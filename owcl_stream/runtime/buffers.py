"""Input and output buffers at fixed addresses, which a CUDA graph requires."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnxruntime import OrtValue

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.runtime import cuda
from owcl_stream.runtime.bundle import INPUT, OUTPUT, Manifest
from owcl_stream.runtime.providers import Session


class Buffers:
    """The buffers of one thread, for one batch size."""

    def __init__(self, session: Session, manifest: Manifest, batch: int) -> None:
        size, memory = manifest.preprocessing.size, session.memory
        self._session = session.runtime
        self._pixels = np.zeros((batch, size, size, 3), np.uint8)
        self._input = OrtValue.ortvalue_from_shape_and_type(self._pixels.shape, np.uint8, memory)
        self.output: Any = OrtValue.ortvalue_from_shape_and_type(
            (batch, manifest.embedding_size), np.float32, memory
        )
        if memory == "cuda" and cuda.pin(self._pixels):
            weakref.finalize(self, cuda.unpin, self._pixels)
        self._binding = self._session.io_binding()
        self._binding.bind_ortvalue_input(INPUT, self._input)
        self._binding.bind_ortvalue_output(OUTPUT, self.output)

    def run(self, crops: Sequence[Image]) -> Floats:
        """Embed the crops. The result also stays in `output`, on the device, until the next run."""
        np.stack(crops, out=self._pixels)
        self._input.update_inplace(self._pixels)
        self._binding.synchronize_inputs()  # the copy is on another stream than the model
        self._session.run_with_iobinding(self._binding)
        return self.output.numpy().copy()
