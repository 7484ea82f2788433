"""Building an ONNX graph, one operator at a time."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from owcl_stream.runtime.bundle import INPUT, OUTPUT

_OPSET = 20  # the first with GELU as one operator
_IR_VERSION = 9  # the oldest that supports that opset, so that a Jetson's runtime can load it

Value = str  # the name of a tensor in the graph


class Graph:
    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph([], "encoder", [], []),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        self._constants: set[Value] = set()

    def op(
        self, kind: str, *inputs: Value | ArrayLike, output: int = 0, **attributes: Any
    ) -> Value:
        """Add an operator, and return one of its outputs. An input may be a constant."""
        name = f"{kind}{len(self._model.graph.node)}"
        sources = [
            source if isinstance(source, str) else self.constant(f"{name}/input{index}", source)
            for index, source in enumerate(inputs)
        ]
        results = [f"{name}/output{index}" for index in range(output + 1)]
        self._model.graph.node.append(helper.make_node(kind, sources, results, name, **attributes))
        return results[output]

    def constant(self, name: str, value: ArrayLike) -> Value:
        """A float or int64 constant. It is stored once, however often its name is used."""
        if name not in self._constants:
            array = np.asarray(value)
            if array.dtype != np.float16:
                array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
            self._model.graph.initializer.append(numpy_helper.from_array(array, name))
            self._constants.add(name)
        return name

    def finish(self, source: onnx.ValueInfoProto, embeddings: Value, size: int) -> onnx.ModelProto:
        """The model, with this input, and embeddings (batch, size) as its output."""
        model = self._model
        model.graph.node.append(helper.make_node("Identity", [embeddings], [OUTPUT], OUTPUT))
        model.graph.input.append(source)
        shape: list[str | int] = ["batch", size]
        model.graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, shape))
        domains = {node.domain for node in model.graph.node} - {""}
        model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in domains)
        return model


def images(size: int, batch: int | str = "batch") -> onnx.ValueInfoProto:
    """The input of a bundle's image encoder or finder."""
    return helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [batch, size, size, 3])
