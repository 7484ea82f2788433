"""The head as an FP32 ONNX graph on the encoder's device. A lesson only changes its inputs."""

from importlib.resources import as_file, files
from typing import Any

import numpy as np
from onnxruntime import OrtValue

from owcl_stream.domain.arrays import Floats
from owcl_stream.head.base import Head, Verdict
from owcl_stream.head.projection import normal
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.statistics import WIDTH
from owcl_stream.runtime import providers
from owcl_stream.runtime.providers import Provider


class OnnxHead:
    """Runs a ridge head; other heads run in NumPy. Use it only in the encoder's workers."""

    def __init__(self, provider: Provider, embedding_size: int) -> None:
        # TensorRT would build an engine for each number of classes, and TF32 is too imprecise.
        place: tuple[Provider, dict[str, object]] = (
            ("cpu", {}) if provider == "cpu" else ("cuda", {"use_tf32": 0})
        )
        with as_file(files("owcl_stream.runtime") / "ridge.onnx") as path:
            self._session = providers.open_session(path, *place)
        projection = normal("projection", embedding_size, WIDTH)
        inputs = {"projection": self._upload(projection * np.sqrt(2 / WIDTH))}
        self._no_directions = np.zeros((1, embedding_size))
        self._loaded: tuple[RidgeHead | None, dict[str, Any]] = (None, inputs)

    def classify(self, head: Head, embeddings: Floats, on_device: Any) -> list[Verdict]:
        if not isinstance(head, RidgeHead):
            return head.classify(embeddings)
        binding = self._session.runtime.io_binding()
        # A binding does not keep its inputs alive, and another worker may load a new head now.
        inputs = self._inputs(head) | {"embeddings": on_device}
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("outputs")
        binding.bind_output("variance")
        binding.synchronize_inputs()
        self._session.runtime.run_with_iobinding(binding)
        outputs, variance = binding.copy_outputs_to_cpu()
        return head.refine(head.judge(outputs, variance, embeddings), embeddings)

    def _inputs(self, head: RidgeHead) -> dict[str, Any]:
        loaded, inputs = self._loaded
        if loaded and loaded.weights is head.weights and loaded.factor is head.factor:
            return inputs  # a rename keeps them
        no_update = (np.zeros((1, side)) for side in head.factor.shape)
        left, right = no_update if head.update is None else head.update
        arrays = {
            "directions": self._no_directions if head.directions is None else head.directions,
            "weights": head.weights.T,
            "update_left": left,
            "update_right": right,
            "is_few": np.array([float(head.ridge.is_few)]),
        }
        if not loaded or loaded.factor is not head.factor:
            arrays["factor"] = head.factor.T  # as LAPACK left it, so that no copy transposes
        inputs = inputs | {name: self._upload(array) for name, array in arrays.items()}
        self._loaded = head, inputs
        return inputs

    def _upload(self, array: Floats) -> Any:
        single = np.ascontiguousarray(array, np.float32)
        return OrtValue.ortvalue_from_numpy(single, self._session.memory)
