"""Tracing a torch encoder to an ONNX graph."""

import logging
import warnings
from collections.abc import Callable

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import nn

from owcl_calibration.export.smoothing import smooth
from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.perception.crops import crop
from owcl_stream.runtime.bundle import INPUT, OUTPUT
from owcl_stream.sources import photos

_OPSET = 20  # the first with GELU as one operator
_IR_VERSION = 9  # the oldest that supports that opset, so that a Jetson's runtime can load it
_SMOOTHING_PHOTOS = ("astronaut", "bricks", "coffee", "coins", "motorcycle", "rocket")


@torch.no_grad()
def trace(encoder: nn.Module, size: int) -> onnx.ModelProto:
    """Return the encoder's graph. This smooths the encoder's weights in place."""
    crops = np.stack([crop(photos.photo(name), size) for name in _SMOOTHING_PHOTOS])
    smooth(encoder.cpu().eval(), torch.from_numpy(crops))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            encoder,
            (torch.from_numpy(crops[:2]),),  # a batch of one would freeze the axis
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    # The exporter leaves weights that are used twice behind a Transpose, where int8 misses them.
    onnxscript.optimizer.optimize_ir(
        program.model, should_fold=lambda node: node.op_type == "Transpose" or None
    )
    graph = program.model_proto
    graph.ir_version = _IR_VERSION
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported
    return graph


def on_arrays(embed: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[Image], Floats]:
    return torch.no_grad()(lambda crops: embed(torch.from_numpy(crops)).numpy())
