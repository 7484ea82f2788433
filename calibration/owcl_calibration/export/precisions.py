"""Converting an FP32 graph to each precision."""

import logging
import warnings
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from owcl_stream.runtime.bundle import Precision


def write(
    fp32: onnx.ModelProto, precision: Precision, path: Path, exact_pixels: bool = False
) -> None:
    """Write the graph. With `exact_pixels`, int8 does not quantise the patch projection."""
    graph = onnx.ModelProto()
    graph.CopyFrom(fp32)
    del graph.graph.value_info[:]  # an exporter's shapes can contradict the converters' own
    if precision == "int8":
        products = [node.name for node in graph.graph.node if node.op_type == "MatMul"]
        logging.disable(logging.WARNING)  # the quantiser writes advice to the root logger
        try:
            quantize_dynamic(
                graph,
                path,
                op_types_to_quantize=["MatMul"],
                nodes_to_exclude=products[:exact_pixels],
                per_channel=True,
                reduce_range=True,  # 7-bit weights: 8 bits overflow on x86 processors without VNNI
                weight_type=QuantType.QInt8,
                # ONNX cannot infer the type of a fused attention's output.
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )
        finally:
            logging.disable(logging.NOTSET)
        return
    if precision == "fp16":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a warning for every weight that rounds to zero
            graph = convert_float_to_float16(graph, keep_io_types=True)
        OnnxModel.graph_topological_sort(graph.graph)
    onnx.save(graph, path)
