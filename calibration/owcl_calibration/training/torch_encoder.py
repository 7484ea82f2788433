"""A transformers ViT or DINOv2, rebuilt in the form that exports best.

It takes uint8 images, cuts patches with a matrix product, and sends only the class token through
the last block. Its embedding joins the class tokens of some blocks, each through the final norm and
at unit length. The export checks its parity with the original. Fine-tuning also trains it.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from owcl_stream.runtime.bundle import Preprocessing


class Block(nn.Module):
    """Parts are found by kind and order, as transformers changes their names between releases."""

    def __init__(self, original: nn.Module, heads: int, is_last: bool) -> None:
        super().__init__()
        parts = list(copy.deepcopy(original).modules())
        linears = [part for part in parts if isinstance(part, nn.Linear)]
        self.query, self.key, self.value, self.out, self.up, self.down = linears
        self.norm1, self.norm2 = (part for part in parts if isinstance(part, nn.LayerNorm))
        self.heads, self.is_last = heads, is_last
        self.gain = nn.Parameter(torch.ones(self.down.in_features))  # see `smoothing`
        self.adapter: nn.Module | None = None  # beside the MLP
        self.prompts: Tensor | None = None  # (count, width), used only in this block
        scale_outputs(self.query, torch.tensor([(self.query.out_features / heads) ** -0.5]))
        layer_scales = [p for name, p in original.named_parameters() if name.endswith("lambda1")]
        for linear, scale in zip((self.out, self.down), layer_scales, strict=False):
            scale_outputs(linear, scale)

    def forward(self, tokens: Tensor) -> Tensor:  # (batch, tokens, width)
        queried = normed = self.norm1(tokens)
        if self.is_last:
            tokens, queried = tokens[:, :1], normed[:, :1]
        if self.prompts is not None:
            prompts = self.norm1(self.prompts).expand(normed.shape[0], -1, -1)
            normed = torch.cat([normed, prompts], dim=1)
        tokens = tokens + self.out(self._attend(queried, normed).transpose(1, 2).flatten(2))
        change = self.down(functional.gelu(self.up(self.norm2(tokens))) * self.gain)
        return tokens + (change + self.adapter(tokens) if self.adapter else change)

    def _attend(self, queried: Tensor, normed: Tensor) -> Tensor:
        query = self.query(queried).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        key = self.key(normed).unflatten(-1, (self.heads, -1)).permute(0, 2, 3, 1)
        value = self.value(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if torch.compiler.is_exporting():  # the fused form would export with more operators
            return (query @ key).softmax(-1) @ value
        return functional.scaled_dot_product_attention(query, key.mT, value, scale=1)


class TorchEncoder(nn.Module):
    def __init__(self, original: Any, preprocessing: Preprocessing, joined: list[int]) -> None:
        super().__init__()
        projection = original.embeddings.patch_embeddings.projection
        self.size, self.patch = preprocessing.size, projection.kernel_size[0]
        self.grid = preprocessing.size // self.patch
        # Normalisation is a scale and a shift for each value in one row of pixels.
        mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
        self.scale = nn.Parameter((1 / (255 * std)).repeat(preprocessing.size))
        self.shift = nn.Parameter((-mean / std).repeat(preprocessing.size))
        self.width = projection.out_channels
        self.patches = nn.Linear(self.patch**2 * 3, self.width, bias=False)
        self.patches.weight.data = projection.weight.permute(0, 2, 3, 1).flatten(1).clone()
        # A zero image embeds as the class token, the positions and the projection's bias.
        blank = torch.zeros(1, 3, preprocessing.size, preprocessing.size)
        self.offset = nn.Parameter(original.embeddings(blank, **any_size(original)))
        layers = next(part for part in original.modules() if isinstance(part, nn.ModuleList))
        heads = original.config.num_attention_heads
        used = list(layers)[: joined[-1]]
        self.blocks = nn.ModuleList(Block(layer, heads, layer is used[-1]) for layer in used)
        self.norm, self.joined = copy.deepcopy(original.layernorm), joined
        self.gain = (self.width / len(joined)) ** 0.5  # gives an embedding a normed token's length

    def forward(self, images: Tensor, prompts: Tensor | None = None) -> Tensor:
        """uint8 (batch, size, size, 3), and any more tokens (batch, count, width) → (batch, D)."""
        grid, patch = self.grid, self.patch
        pixels = images.float().flatten(2) * self.scale + self.shift
        patches = pixels.reshape(-1, grid, patch, grid, patch * 3).transpose(2, 3)
        tokens = self.patches(patches.reshape(-1, grid * grid, patch * patch * 3))
        # Not a Pad, which ONNX Runtime 1.23 would take from the GPU to the CPU and back.
        tokens, parts = torch.cat([tokens[:, :1] * 0, tokens], dim=1) + self.offset, []
        if prompts is not None:
            tokens = torch.cat([tokens, prompts], dim=1)
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in self.joined:
                part = self.norm(tokens[:, 0])
                parts.append(part / part.norm(dim=1, keepdim=True))
        return torch.cat(parts, dim=1)


def any_size(original: Any) -> dict[str, bool]:
    """The option that makes a ViT interpolate its position embeddings, as a DINOv2 always does."""
    return {"interpolate_pos_encoding": True} if original.config.model_type == "vit" else {}


def scale_outputs(layer: nn.Linear | nn.LayerNorm, scale: Tensor) -> None:
    """Multiply each output channel of the layer by its scale, in the weights."""
    layer.weight.data *= scale[:, None] if layer.weight.ndim == 2 else scale
    if layer.bias is not None:
        layer.bias.data *= scale
