"""A Hugging Face ViT or DINOv2, by name or from a folder, as an ONNX graph."""

import hashlib
import logging
import warnings
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
import transformers

from owcl_calibration.original import Original, normalised
from owcl_calibration.smoothing import smooth
from owcl_calibration.vit import Encoder
from owcl_stream.arrays import Floats, Image, unit
from owcl_stream.backbone.bundle import INPUT, OUTPUT, Precision, Preprocessing
from owcl_stream.backbone.preprocess import crop
from owcl_stream.errors import OwclError, reason
from owcl_stream.sources import photos

_OPSET = 20  # the first with GELU as one operator
_IR_VERSION = 9  # the oldest that holds that opset, so that a Jetson's runtime can load it
_DEPTHS = (4 / 6, 5 / 6, 1)  # earlier blocks keep the detail that tells look-alikes apart
_SMOOTHING_PHOTOS = ("astronaut", "bricks", "coffee", "coins", "motorcycle", "rocket")


def load(model: str) -> tuple[Any, Any]:
    """The model, in FP32, and its image processor."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(model)
        swiglu = getattr(config, "use_swiglu_ffn", False)
        if config.model_type not in ("vit", "dinov2") or config.hidden_act != "gelu" or swiglu:
            raise OwclError(
                f"{model} is not a ViT or DINOv2 with GELU; save it as ONNX yourself, and give "
                "that file to `owcl export`"
            )
        # The pooler is unused, and is filled at random where a checkpoint lacks it.
        options = {"add_pooling_layer": False} if config.model_type == "vit" else {}
        network = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, **options)
        return network.eval(), transformers.AutoImageProcessor.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise OwclError(
            f"the model {model} cannot be loaded ({reason(error)}); check its name or path, and "
            "the connection to huggingface.co"
        ) from None


@torch.no_grad()
def convert(model: str, blocks: list[int]) -> Original:
    network, processor = load(model)
    depth = network.config.num_hidden_layers
    blocks = blocks or sorted({round(share * depth) for share in _DEPTHS})
    if blocks[-1] > depth:
        raise OwclError(f"{model} has no block {blocks[-1]}; give --block from 1 to {depth}")
    preprocessing = _preprocessing(network, processor)
    encoder = Encoder(network, preprocessing, blocks).eval()
    crops = np.stack([crop(photos.photo(name), preprocessing.size) for name in _SMOOTHING_PHOTOS])
    smooth(encoder, torch.from_numpy(crops))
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
    graph = program.model_proto
    graph.ir_version = _IR_VERSION
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported

    @torch.no_grad()
    def embed(crops: Image) -> Floats:
        pixels = torch.from_numpy(normalised(crops, preprocessing))
        result = network(pixel_values=pixels, output_hidden_states=True)
        normed = [*map(network.layernorm, result.hidden_states[:-1]), result.last_hidden_state]
        return np.hstack([unit(normed[block][:, 0].numpy()) for block in blocks])

    origin = str(Path(model).resolve()) if Path(model).is_dir() else model
    weights, precisions = _weights_sha256(network), get_args(Precision)
    return Original(origin, weights, preprocessing, graph, embed, precisions, tuple(blocks))


def _preprocessing(network: Any, processor: Any) -> Preprocessing:
    cropped = getattr(processor, "do_center_crop", False)
    sizes = processor.crop_size if cropped else processor.size
    size = sizes.get("height") or sizes.get("shortest_edge")
    if network.config.model_type == "vit":  # its positions are fixed; DINOv2 interpolates
        size = network.config.image_size
    if not processor.do_normalize:
        return Preprocessing(size, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
    return Preprocessing(size, tuple(processor.image_mean), tuple(processor.image_std))


def _weights_sha256(network: Any) -> str:
    """Blind to the tensors' names and order, which change with the release of transformers."""
    digests = [hashlib.sha256(p.detach().numpy().tobytes()).digest() for p in network.parameters()]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
