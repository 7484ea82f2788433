"""The ONNX graph of OWL-ViT as a finder: a box, an objectness and a token for each patch."""

import numpy as np
import onnx

from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.graph import images
from owcl_stream.domain.arrays import Floats
from owcl_stream.runtime.bundle import Preprocessing


def of_images(graph: EncoderGraph, preprocessing: Preprocessing) -> onnx.ModelProto:
    """An image → (1, patches × (5 + W)): each one's centre and size, objectness and token.

    The tensor `queries` (W, words) holds the unit embeddings of the words that mean any object.
    """
    model, op, grid = graph.transformer, graph.op, preprocessing.size // graph.transformer.patch
    tokens = graph.norm("pre_layernorm", graph.patches(preprocessing))
    for index in range(model.depth):
        tokens = graph.block(f"blocks.{index}", tokens, None)
    tokens = graph.norm("norm", tokens)
    patches = op("Slice", tokens, [1], [1 + grid**2], [1])
    features = graph.norm("layer_norm", op("Mul", patches, graph.token(tokens, 0)))

    head = graph.linear
    hidden = op("Gelu", head("box_head.dense1", op("Gelu", head("box_head.dense0", features))))
    boxes = op("Sigmoid", op("Add", head("box_head.dense2", hidden), _box_bias(grid)))
    projected = head("class_head.dense0", features)
    projected = op("Div", projected, op("ReduceL2", projected, [2]))
    cosines = op("ReduceMax", op("MatMul", projected, graph.stored("queries")), [2])
    scale = op("Add", op("Elu", head("class_head.logit_scale", features)), 1.0)
    logits = op("Mul", op("Add", cosines, head("class_head.logit_shift", features)), scale)
    rows = op("Concat", boxes, op("Sigmoid", logits), projected, axis=2)
    size = grid**2 * (5 + len(model.tensors["queries"]))
    return graph.finish(images(preprocessing.size, batch=1), op("Reshape", rows, [1, size]), size)


def _box_bias(grid: int) -> Floats:
    """(patches, 4) logits of each patch's prior box: at its corner, and of its size."""
    rows, columns = np.indices((grid, grid)).reshape(2, -1) + 1
    priors = np.stack([columns, rows, *np.ones((2, grid**2))], axis=1) / grid
    return np.log(priors + 1e-4) - np.log1p(1e-4 - priors)
