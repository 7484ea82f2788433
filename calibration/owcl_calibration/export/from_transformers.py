"""Converting a Hugging Face ViT or DINOv2, by name or from a folder, to a `TorchEncoder`."""

import hashlib
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
import transformers

from owcl_calibration.export.original import OriginalModel, fingerprint, normalised
from owcl_calibration.export.tracing import trace
from owcl_calibration.export.vit import TorchEncoder, any_size
from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime.bundle import Bundle, Precision, Preprocessing

_DEPTHS = (4 / 6, 5 / 6, 1)  # earlier blocks keep the detail that tells look-alikes apart
_FAST_SIDE = 0.5**0.5  # which leaves half of the tokens


def load(model: str) -> tuple[Any, Any]:
    """The model, in FP32, and its image processor."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(model)
        swiglu = getattr(config, "use_swiglu_ffn", False)
        if config.model_type not in ("vit", "dinov2") or config.hidden_act != "gelu" or swiglu:
            hint = "save it as ONNX yourself, and give that file to `owcl export`"
            raise OwclError(f"{model} is not a ViT or DINOv2 with GELU", hint)
        # The pooler is unused, and is filled at random where a checkpoint lacks it.
        options = {"add_pooling_layer": False} if config.model_type == "vit" else {}
        network = transformers.AutoModel.from_pretrained(model, dtype=torch.float32, **options)
        return network.eval(), transformers.AutoImageProcessor.from_pretrained(model)
    except (OSError, ValueError) as error:
        hint = "check its name or path, and the connection to huggingface.co"
        raise OwclError(f"{model} cannot be loaded ({reason(error)})", hint, "not_found") from None


@torch.no_grad()
def convert(model: str, blocks: list[int], size: int | None, fast: bool) -> OriginalModel:
    network, processor = load(model)
    depth = network.config.num_hidden_layers
    blocks = blocks or sorted({round(fraction * depth) for fraction in _DEPTHS})
    if blocks[-1] > depth:
        raise OwclError(f"{model} has no block {blocks[-1]}", f"give --block from 1 to {depth}")
    preprocessing = _preprocessing(network, processor, size, fast)
    graph = trace(TorchEncoder(network, preprocessing, blocks), preprocessing.size)

    @torch.no_grad()
    def embed(crops: Image) -> Floats:
        pixels = torch.from_numpy(normalised(crops, preprocessing))
        result = network(pixel_values=pixels, output_hidden_states=True, **any_size(network))
        normed = [*map(network.layernorm, result.hidden_states[:-1]), result.last_hidden_state]
        return np.hstack([unit(normed[block][:, 0].numpy()) for block in blocks])

    origin = str(Path(model).resolve()) if Path(model).is_dir() else model
    weights, precisions = weights_sha256(network), get_args(Precision)
    heads = network.config.num_attention_heads
    return OriginalModel(
        origin, weights, preprocessing, graph, embed, precisions, tuple(blocks), heads, fast
    )


@torch.no_grad()
def encoder(bundle: Bundle) -> TorchEncoder:
    """The frozen model of a stock bundle."""
    manifest = bundle.manifest
    network, _ = load(manifest.origin)
    found = fingerprint(weights_sha256(network), manifest.preprocessing, manifest.blocks)
    if found != manifest.fingerprint:
        cause = f"{manifest.origin} has changed since {bundle.folder} was exported from it"
        raise OwclError(cause, "export it again", "conflict")
    return TorchEncoder(network, manifest.preprocessing, manifest.blocks).requires_grad_(False)


def _preprocessing(network: Any, processor: Any, size: int | None, fast: bool) -> Preprocessing:
    config, patch = network.config, network.config.patch_size
    if size and size % patch:
        raise OwclError(f"--size must be a multiple of {patch}, the side of a patch")
    sizes = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    trained_size = config.image_size if config.model_type == "vit" else None
    size = size or trained_size or sizes.get("height") or sizes.get("shortest_edge")
    if fast:
        size = patch * round(size / patch * _FAST_SIDE)
    if not processor.do_normalize:
        return Preprocessing(size, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
    return Preprocessing(size, tuple(processor.image_mean), tuple(processor.image_std))


def weights_sha256(network: Any) -> str:
    """Hash the weights, ignoring their names and order, which vary with transformers' version."""
    digests = [hashlib.sha256(p.detach().numpy().tobytes()).digest() for p in network.parameters()]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
