"""The few parameters that each of HoliTrans's three methods adds to a frozen encoder.

They are implemented here because peft has none of the three for a ViT.
"""

import torch
from torch import Tensor

from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.tools.jobs import Adapter

_BOTTLENECK = 64
_PROMPTS = 5


def prompts(*shape: int) -> Tensor:
    """Random prompt tokens. The last dimension is their width."""
    return torch.empty(shape).uniform_(-1, 1) * (3 / shape[-1]) ** 0.5


def attach(frozen: TorchEncoder, method: Adapter) -> TorchEncoder:
    """A new encoder with the same stock weights, and this method's trainable parameters."""
    encoder, width = TorchEncoder(frozen.stock, frozen.preprocessing, frozen.blocks), frozen.width
    blocks = [f"blocks.{index}" for index in range(encoder.blocks[-1])]
    if method == "ssf":  # Lian et al., 2022. It starts with no effect.
        for name, weight in encoder.stock.tensors.items():
            if (layer := name.removesuffix(".weight")) != name:
                encoder.add(f"{layer}.scale", torch.ones(len(weight)))
                encoder.add(f"{layer}.shift", torch.zeros(len(weight)))
    elif method == "adaptformer":  # Chen et al., 2022. It starts with no effect.
        for block in blocks:
            down = torch.empty(_BOTTLENECK, width).uniform_(-1, 1) * width**-0.5
            encoder.add(f"{block}.adapter.down.weight", down)
            encoder.add(f"{block}.adapter.down.bias", torch.zeros(_BOTTLENECK))
            encoder.add(f"{block}.adapter.up.weight", torch.zeros(width, _BOTTLENECK))
            encoder.add(f"{block}.adapter.up.bias", torch.zeros(width))
    else:  # deep VPT (Jia et al., 2022)
        for block in blocks:
            encoder.add(f"{block}.prompts", prompts(_PROMPTS, width))
    return encoder
