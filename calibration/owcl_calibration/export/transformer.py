"""A transformer's weights as NumPy arrays, in the one form that is exported and fine-tuned.

| tensors | shape | meaning |
| `patches.weight` | (W, patch² × 3) | the patch projection of an image encoder |
| `words` | (vocabulary, W) | the token embeddings of a text encoder |
| `offset` | (1, tokens, W) | added to the first tokens: positions, bias and any class token |
| `blocks.N.LAYER.weight`, `.bias` | | norm1, query, key, value, out, norm2, up and down |
| `blocks.N.gain` | (MLP width,) | multiplies the MLP's activations; see `smoothing` |
| `pool.…` | | SigLIP's attention pooling: a block whose query is the constant `pool.probe` |
| `mask` | (tokens, tokens) | added to the attention's logits, in a causal text encoder |
| `norm.…`, `projection.…` | | the final norm, and a text encoder's output layer |

The queries include the attention's scale. Fine-tuning may add `blocks.N.adapter.…`,
`blocks.N.prompts`, or a prompt bank's `keys` and `prompts`.
"""

from dataclasses import dataclass
from typing import Literal

from owcl_stream.domain.arrays import Floats

ADAPTER_SCALE = 0.1  # AdaptFormer's

Gelu = Literal["none", "tanh", "sigmoid"]  # its approximation


@dataclass(frozen=True)
class Transformer:
    tensors: dict[str, Floats]
    heads: int
    epsilon: float  # of the layer norms
    gelu: Gelu
    top_k: int = 0  # the prompts that an image chooses, if there is a prompt bank

    @property
    def depth(self) -> int:
        return sum(name.startswith("blocks.") and name.endswith(".gain") for name in self.tensors)

    @property
    def width(self) -> int:
        return self.tensors["offset"].shape[2]

    @property
    def patch(self) -> int:
        """The side of a patch, in pixels."""
        return round((self.tensors["patches.weight"].shape[1] / 3) ** 0.5)

    @property
    def has_class_token(self) -> bool:
        return "pool.probe" not in self.tensors


def scale_outputs(tensors: dict[str, Floats], layer: str, scale: Floats | float) -> None:
    """Multiply each output channel of a linear layer or a norm by its scale, in the weights."""
    for name in {f"{layer}.weight", f"{layer}.bias"} & tensors.keys():
        tensors[name] = (tensors[name].T * scale).T
