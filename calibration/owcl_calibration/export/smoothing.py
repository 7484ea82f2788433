"""Moving a ViT's activation outliers into its weights, so that int8 loses less accuracy.

int8 gives a whole tensor one scale, and a few channels of a ViT are far larger than the others.
Dividing a channel by a factor, and multiplying the weights that read it by the same, changes no
result in floating point (Xiao et al., "SmoothQuant", 2023).
"""

import torch
from torch import Tensor, nn

from owcl_calibration.export.vit import Block, scale_outputs


def smooth(encoder: nn.Module, images: Tensor) -> None:
    peaks: dict[nn.Module, Tensor] = {}

    def record(linear: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peak = inputs[0].abs().flatten(0, -2).amax(0)
        peaks[linear] = torch.maximum(peak, peaks.get(linear, peak))

    linears = [part for part in encoder.modules() if isinstance(part, nn.Linear)]
    hooks = [linear.register_forward_pre_hook(record) for linear in linears]
    encoder(images)
    for hook in hooks:
        hook.remove()

    def absorb(*layers: nn.Linear) -> Tensor:
        """Scale up the layers' weights by input channel. Returns the inverse, for their input."""
        peak = peaks[layers[0]]
        weights = torch.cat([layer.weight for layer in layers])
        importance = (weights / weights.abs().amax(1, keepdim=True).clamp(min=1e-12)).norm(dim=0)
        excess = (peak / peak.median().clamp(min=1e-6)).clamp(min=1)
        factor = (excess / (importance / importance.median()).clamp(min=0.01)).sqrt()
        for layer in layers:
            layer.weight.data *= factor
        return 1 / factor

    for block in (part for part in encoder.modules() if isinstance(part, Block)):
        scale_outputs(block.norm1, absorb(block.key, block.query, block.value))
        scale_outputs(block.value, absorb(block.out))
        scale_outputs(block.norm2, absorb(block.up))
        block.gain.data *= absorb(block.down)
