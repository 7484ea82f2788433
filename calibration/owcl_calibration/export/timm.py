"""Reading one of timm's plain ViTs, such as HoliTrans's, as a ViT of transformers."""

import re
from typing import Any

import numpy as np

from owcl_stream.domain.arrays import Floats

TENSOR = re.compile(r"((?:blocks|norm|patch_embed)\..*|cls_token|pos_embed)")

# Other architectures have more layers or tokens, which would be passed over unnoticed.
_ARCHITECTURE = re.compile(r"vit_(tiny|small|base|large)_patch\d+_\d+")
_HEAD_WIDTH, _EPSILON = 64, 1e-6  # in all of those; the configuration does not record them
_RENAMES = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "positions",
    "patch_embed.proj": "patches",
    "attn.proj": "out",
}


def is_plain_vit(config: dict[str, Any]) -> bool:
    is_plain = _ARCHITECTURE.fullmatch(str(config.get("architecture")))
    is_changed = config.get("model_args") or config.get("global_pool", "token") != "token"
    return bool(is_plain) and not is_changed


def vit_config(config: dict[str, Any]) -> dict[str, Any]:
    """The keys of transformers' configuration and preprocessor that the exporter reads."""
    pixels = config["pretrained_cfg"]
    return {
        "model_type": "vit",
        "num_attention_heads": config["num_features"] // _HEAD_WIDTH,
        "layer_norm_eps": _EPSILON,
        "image_mean": pixels["mean"],
        "image_std": pixels["std"],
    }


def vit_tensors(stored: dict[str, Floats]) -> dict[str, Floats]:
    tensors: dict[str, Floats] = {}
    for name, tensor in stored.items():
        for old, new in _RENAMES.items():
            name = name.replace(old, new)
        if "attn.qkv" in name:
            names = (name.replace("attn.qkv", layer) for layer in ("query", "key", "value"))
            tensors.update(zip(names, np.split(tensor, 3), strict=True))
        else:
            tensors[name] = tensor
    return tensors
