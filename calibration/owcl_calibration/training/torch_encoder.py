"""A `Transformer` in torch, for training. It computes the same as `export/encoder_graph.py`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from owcl_calibration.export import from_checkpoint
from owcl_calibration.export.transformer import ADAPTER_SCALE, Transformer, scale_outputs
from owcl_stream.runtime.bundle import Bundle, Preprocessing

_ADAPTER_DROPOUT = 0.1  # AdaptFormer's


class TorchEncoder(nn.Module):
    """The stock weights are frozen. Only the tensors given to `add` are trained."""

    def __init__(
        self, stock: Transformer, preprocessing: Preprocessing, blocks: Sequence[int]
    ) -> None:
        super().__init__()
        self.stock, self.preprocessing, self.blocks = stock, preprocessing, blocks
        self.size, self.width = preprocessing.size, stock.width
        self.gain = (self.width / len(blocks)) ** 0.5  # gives an embedding a normed token's length
        self._tensors = nn.ParameterDict()
        for name, array in stock.tensors.items():
            self._tensors[_key(name)] = nn.Parameter(torch.tensor(array), requires_grad=False)
        self.eval()

    @classmethod
    def of(cls, bundle: Bundle) -> "TorchEncoder":
        manifest = bundle.manifest
        return cls(from_checkpoint.stock_encoder(bundle), manifest.preprocessing, manifest.blocks)

    def unfrozen(self) -> "TorchEncoder":
        """A new encoder with the same stock weights, all of which are trained."""
        encoder = TorchEncoder(self.stock, self.preprocessing, self.blocks)
        for name in self.stock.tensors:
            encoder[name].requires_grad_(not name.endswith(".gain"))  # not the model's own
        return encoder

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[_key(name)]

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._tensors

    def add(self, name: str, initial: Tensor) -> None:
        """Add a tensor of `Transformer`'s table, or a layer's `.scale` or `.shift`."""
        self._tensors[_key(name)] = nn.Parameter(initial)

    def as_transformer(self) -> Transformer:
        """The weights, with each scale and shift folded into its layer, where it costs no time."""
        tensors = {key.replace("/", "."): t.data.cpu().numpy() for key, t in self._tensors.items()}
        for layer in [name.removesuffix(".scale") for name in tensors if name.endswith(".scale")]:
            scale_outputs(tensors, layer, tensors.pop(f"{layer}.scale"))
            bias, shift = tensors.get(f"{layer}.bias", 0), tensors.pop(f"{layer}.shift")
            tensors[f"{layer}.bias"] = bias + shift
        return replace(self.stock, tensors=tensors)

    def forward(self, images: Tensor, prompts: Tensor | None = None) -> Tensor:
        """uint8 (batch, size, size, 3), and any more tokens (batch, count, width) → (batch, D)."""
        tokens, parts, has_class_token = self._patches(images), [], self.stock.has_class_token
        if prompts is not None:
            tokens = torch.cat([tokens, prompts], dim=1)
        for number in range(1, self.blocks[-1] + 1):
            only_first = has_class_token and number == self.blocks[-1]
            tokens = self._block(f"blocks.{number - 1}", tokens, only_first)
            if number not in self.blocks:
                continue
            if has_class_token:
                parts.append(self._norm("norm", tokens[:, 0]))
            elif number == self.stock.depth:
                probe = self["pool.probe"].expand(len(tokens), -1, -1)
                pooled = self._attend("pool", probe, self._norm("pool.norm1", tokens))
                parts.append(self._mlp("pool", pooled)[:, 0])
            else:
                parts.append(self._norm("norm", tokens).mean(dim=1))
        return torch.cat([functional.normalize(part) for part in parts], dim=1)

    def _patches(self, images: Tensor) -> Tensor:
        patch, grid, offset = self.stock.patch, self.size // self.stock.patch, self["offset"]
        mean, std = map(offset.new_tensor, (self.preprocessing.mean, self.preprocessing.std))
        patches = ((images / 255 - mean) / std).reshape(-1, grid, patch, grid, patch * 3)
        tokens = self._linear("patches", patches.transpose(2, 3).reshape(-1, grid**2, patch**2 * 3))
        return functional.pad(tokens, (0, 0, int(self.stock.has_class_token), 0)) + offset

    def _block(self, name: str, tokens: Tensor, only_first: bool) -> Tensor:
        queried = normed = self._norm(f"{name}.norm1", tokens)
        if only_first:
            tokens, queried = tokens[:, :1], normed[:, :1]
        if f"{name}.prompts" in self:
            prompts = self._norm(f"{name}.norm1", self[f"{name}.prompts"])
            normed = torch.cat([normed, prompts.expand(len(normed), -1, -1)], dim=1)
        attended = self._attend(name, self._linear(f"{name}.query", queried), normed)
        return self._mlp(name, tokens + attended)

    def _attend(self, name: str, query: Tensor, normed: Tensor) -> Tensor:
        key, value = self._linear(f"{name}.key", normed), self._linear(f"{name}.value", normed)
        query, key, value = (
            part.to(key.dtype).unflatten(-1, (self.stock.heads, -1)).transpose(1, 2)
            for part in (query, key, value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, scale=1)
        return self._linear(f"{name}.out", mixed.transpose(1, 2).flatten(2))

    def _mlp(self, name: str, tokens: Tensor) -> Tensor:
        hidden = self._linear(f"{name}.up", self._norm(f"{name}.norm2", tokens))
        hidden = functional.gelu(hidden, approximate=self.stock.gelu)
        change = self._linear(f"{name}.down", hidden * self[f"{name}.gain"])
        if f"{name}.adapter.up.weight" in self:
            hidden = self._linear(f"{name}.adapter.down", tokens).relu()
            hidden = functional.dropout(hidden, _ADAPTER_DROPOUT, self.training)
            change = change + self._linear(f"{name}.adapter.up", hidden) * ADAPTER_SCALE
        return tokens + change

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        bias = self._tensors.get(_key(f"{name}.bias"))
        return self._scaled(name, functional.linear(inputs, self[f"{name}.weight"], bias))

    def _norm(self, name: str, tokens: Tensor) -> Tensor:
        parameters = self[f"{name}.weight"], self[f"{name}.bias"], self.stock.epsilon
        return self._scaled(name, functional.layer_norm(tokens, [self.width], *parameters))

    def _scaled(self, layer: str, outputs: Tensor) -> Tensor:
        if f"{layer}.scale" not in self:
            return outputs
        return torch.addcmul(self[f"{layer}.shift"], outputs, self[f"{layer}.scale"])


def _key(name: str) -> str:
    return name.replace(".", "/")  # torch allows no dot in a parameter's name
