"""The few parameters that each of HoliTrans's three methods adds to a frozen encoder.

They are implemented here because peft has none of the three for a ViT.
"""

import copy

import torch
from torch import Tensor, nn

from owcl_calibration.export.vit import Block, TorchEncoder, scale_outputs
from owcl_stream.tools.jobs import Adapter

_BOTTLENECK, _ADAPTER_SCALE = 64, 0.1
_PROMPTS = 5


class Bottleneck(nn.Module):
    """AdaptFormer (Chen et al., 2022). It starts with no effect."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, _BOTTLENECK), nn.Linear(_BOTTLENECK, width)
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.up(self.down(tokens).relu()) * _ADAPTER_SCALE


class ScaleShift(nn.Module):
    """SSF (Lian et al., 2022), around one layer. It starts with no effect."""

    def __init__(self, layer: nn.Linear | nn.LayerNorm) -> None:
        super().__init__()
        self.layer = layer
        self.scale = nn.Parameter(torch.ones(len(layer.weight)))
        self.shift = nn.Parameter(torch.zeros(len(layer.weight)))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addcmul(self.shift, self.layer(inputs), self.scale)

    def folded(self) -> nn.Module:
        scale_outputs(layer := self.layer, self.scale.data)
        layer.bias = nn.Parameter(self.shift + (0 if layer.bias is None else layer.bias))
        return layer


def prompts(*shape: int) -> Tensor:
    """Random prompt tokens. The last dimension is their width."""
    return torch.empty(shape).uniform_(-1, 1) * (3 / shape[-1]) ** 0.5


def attach(frozen: TorchEncoder, method: Adapter) -> TorchEncoder:
    """A copy of the encoder, in which only what was added can be trained."""
    encoder = copy.deepcopy(frozen)
    for part in list(encoder.modules()):
        if method == "ssf":
            for name, layer in list(part.named_children()):
                if isinstance(layer, nn.Linear | nn.LayerNorm):
                    setattr(part, name, ScaleShift(layer))
        elif isinstance(part, Block) and method == "adaptformer":
            part.adapter = Bottleneck(encoder.width)
        elif isinstance(part, Block):  # deep VPT (Jia et al., 2022)
            part.prompts = nn.Parameter(prompts(_PROMPTS, encoder.width))
    return encoder


def fold(trained: nn.Module) -> nn.Module:
    """A copy with every scale and shift folded into the weights, where it costs no time."""
    model = copy.deepcopy(trained)
    for part in list(model.modules()):
        for name, layer in list(part.named_children()):
            if isinstance(layer, ScaleShift):
                setattr(part, name, layer.folded())
    return model
