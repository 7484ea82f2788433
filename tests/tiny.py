"""Models small enough for quick tests. Their weights are random, so they see little but colour."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZE, WIDTH = 32, 64  # the embedding joins two blocks of half that
_SHAPE = {
    "hidden_size": WIDTH // 2,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "patch_size": 8,
}


def save_vit(folder, modify=None):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=SIZE, intermediate_size=128, **_SHAPE)
    model = transformers.ViTModel(config, add_pooling_layer=False)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if weights.ndim == 2:
                weights.normal_(0, 0.1)
            elif name.endswith("bias"):
                weights.normal_(0, 0.02)
        if modify:
            modify(model)
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder)
    return folder


def save_dinov2(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(image_size=64, layerscale_value=0.7, **_SHAPE)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor(crop_size={"height": SIZE, "width": SIZE}).save_pretrained(
        folder
    )
    return folder


ONNX_WEIGHTS = np.random.default_rng(0).normal(size=(3 * 16 * 16, 24)).astype(np.float32)


def save_onnx(path, shape=("n", 3, 16, 16), weights=ONNX_WEIGHTS):
    """A linear encoder, as a user's own model."""
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("MatMul", ["f", "w"], ["y"])],
        "own",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [shape[0], 24])],
        [numpy_helper.from_array(weights, "w")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
