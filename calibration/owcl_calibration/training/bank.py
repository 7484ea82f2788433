"""Pro-KT (Li et al., 2023): a bank of prompts for a frozen encoder, which grows with each task.

A picture's query is its embedding by the frozen encoder. The keys nearest to that choose the
prompts for a second pass, and a linear classifier reads the result.
"""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.export.transformer import Transformer
from owcl_calibration.training import adapters, loop
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.examples import Role
from owcl_stream.head.base import Head
from owcl_stream.head.pro_kt import ProKtHead
from owcl_stream.tools.jobs import BankShape, Recipe

# These are our own choices, as the authors released no code.
_KEY_LOSS_WEIGHT = 0.5  # λ, the weight of the distance from a query to its keys
_THRESHOLD_RATIO = 0.8  # r, the ratio of a task's threshold to its mean maximum logit
_DEFAULT_RECIPE = Recipe(epochs=5, batch=16, learning_rate=0.002)
_ENCODER_RATE_RATIO = 0.01  # to the classifier's; the full rate would destroy a pre-trained model
_SPARE_KEYS = 2  # beyond the nearest, which rounding may cause to be chosen


@dataclass(frozen=True)
class PromptBank:
    """The prompts, keys and classifier. A bank with no prompts is the paper's ablation."""

    shape: BankShape
    keys: Tensor  # (P, D)
    prompts: Tensor  # (P, tokens, width)
    names: tuple[str, ...]  # (K,)
    weights: Tensor  # (K, D)
    bias: Tensor  # (K,)
    thresholds: tuple[float, ...] = ()  # by task
    losses: tuple[list[float], ...] = ()  # by task and epoch

    @classmethod
    def empty(cls, encoder: TorchEncoder, shape: BankShape) -> "PromptBank":
        empty = encoder["offset"].new_zeros(0, encoder.width * len(encoder.blocks))
        prompts = empty.new_zeros(0, shape.prompt_length, encoder.width)
        return cls(shape, empty, prompts, (), empty, empty[:, 0])

    def head(self) -> Head:
        """The robot's head. It has no task identifiers, so it uses the latest threshold."""
        weights, bias = self.weights.T.cpu().numpy(), self.bias.cpu().numpy()
        roles: tuple[Role, ...] = tuple("named" for _ in self.names)
        return ProKtHead(
            names=self.names, roles=roles, threshold=self.thresholds[-1], weights=weights, bias=bias
        )


class PromptedEncoder(nn.Module):
    """The encoder with both passes, as a bundle runs it."""

    def __init__(self, encoder: TorchEncoder, bank: PromptBank) -> None:
        super().__init__()
        self.encoder, self.top_k = encoder, bank.shape.top_k
        self.keys, self.prompts = nn.Parameter(bank.keys), nn.Parameter(bank.prompts)

    def forward(self, images: Tensor) -> Tensor:
        tokens, _ = choose(self.encoder(images), self.keys, self.prompts, self.top_k)
        return self.encoder(images, tokens)

    def as_transformer(self) -> Transformer:
        stock = self.encoder.stock
        bank = {"keys": self.keys.data.numpy(), "prompts": self.prompts.data.numpy()}
        return replace(stock, tensors=stock.tensors | bank, top_k=self.top_k)

    def near_ties(self, images: Tensor) -> Tensor:
        """Embeddings (choices, N, D) for each choice of near keys that rounding could cause."""
        near = min(self.top_k + _SPARE_KEYS, len(self.keys))
        indices = _cosines(self.encoder(images), self.keys).topk(near).indices
        choices = itertools.combinations(range(near), self.top_k)
        tokens = (self.prompts[indices[:, choice]].flatten(1, 2) for choice in choices)
        return torch.stack([self.encoder(images, prompts) for prompts in tokens])


def choose(queries: Tensor, keys: Tensor, prompts: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
    """Each query's tokens (N, top_k × tokens, width), and its cosines to their keys."""
    nearest, indices = _cosines(queries, keys).topk(top_k)
    tokens = functional.embedding(indices, prompts.flatten(1))
    return tokens.reshape(len(queries), -1, prompts.shape[2]), nearest


def _cosines(queries: Tensor, keys: Tensor) -> Tensor:
    """Cosines (N, P)."""
    return functional.cosine_similarity(queries[:, None], keys, dim=2)


def learn(
    bank: PromptBank,
    encoder: TorchEncoder,
    pictures: Sequence[Picture],
    queries: Floats,
    run: loop.TrainingRun,
    has_prompts: bool = True,
) -> PromptBank:
    """Learn one more task. Only its prompts, its keys and its classes' weights are trained.

    Without prompts, the encoder's unfrozen weights are trained instead, in place.
    """
    name = f"task {len(bank.thresholds) + 1}"
    query_rows = torch.tensor(queries, device=run.device)
    run.reseed(name)
    task_names, indices = np.unique([picture.label for picture in pictures], return_inverse=True)
    names = tuple(dict.fromkeys([*bank.names, *task_names.tolist()]))
    rows = [names.index(label) for label in task_names]
    targets = torch.from_numpy(indices).to(run.device)
    weights = functional.pad(bank.weights, (0, 0, 0, len(names) - len(bank.names)))
    bias = functional.pad(bank.bias, (0, len(names) - len(bank.names)))
    # Keys start at queries. With random keys, the same ones would be chosen every time.
    starts = query_rows[random.Random(run.seed).choices(range(len(queries)), k=bank.shape.prompts)]
    keys = nn.Parameter(starts + 0.1 * starts.std() * torch.randn(starts.shape).to(run.device))
    # All prompts start alike, so that a near tie between two keys has little effect.
    run.reseed("prompts")
    start = adapters.prompts(bank.shape.prompt_length, encoder.width)
    prompts = nn.Parameter(start.repeat(len(keys), 1, 1).to(run.device))
    linear = [nn.Parameter(weights[rows] / encoder.gain), nn.Parameter(bias[rows])]

    def loss(batch: Ints) -> Tensor:
        tokens, nearest = None, torch.ones(1)
        if has_prompts:
            tokens, nearest = choose(query_rows[batch], keys, prompts, bank.shape.top_k)
        images = loop.crops(
            [pictures[index] for index in batch], encoder.size, run.device, run.mode
        )
        logits = functional.linear(encoder(images, tokens) * encoder.gain, *linear)
        key_loss = _KEY_LOSS_WEIGHT * (1 - nearest).mean()
        return functional.cross_entropy(logits, targets[batch]) + key_loss

    optimiser = torch.optim.Adam([keys, prompts, *linear])
    if not has_prompts:
        unfrozen = [weight for weight in encoder.parameters() if weight.requires_grad]
        optimiser.add_param_group({"params": unfrozen, "rate_ratio": _ENCODER_RATE_RATIO})
    losses = loop.train(name, optimiser, loss, len(pictures), _DEFAULT_RECIPE, run)
    weights[rows], bias[rows] = linear[0].data * encoder.gain, linear[1].data
    bank = replace(bank, names=names, weights=weights, bias=bias, losses=(*bank.losses, losses))
    if has_prompts:
        bank = replace(bank, keys=torch.cat([bank.keys, keys.data]))
        bank = replace(bank, prompts=torch.cat([bank.prompts, prompts.data]))
    mean_logit = float(logits(bank, encoder, pictures, queries, run).max(axis=1).mean())
    return replace(bank, thresholds=(*bank.thresholds, _THRESHOLD_RATIO * mean_logit))


def logits(
    bank: PromptBank,
    encoder: TorchEncoder,
    pictures: Sequence[Picture],
    queries: Floats,
    run: loop.TrainingRun,
) -> Floats:
    """The logits (N, K), with prompts chosen from the whole bank."""

    def embed(images: Tensor, indices: Ints) -> Tensor:
        if not len(bank.keys):
            return encoder(images)
        query_rows = torch.tensor(queries[indices], device=run.device)
        return encoder(images, choose(query_rows, bank.keys, bank.prompts, bank.shape.top_k)[0])

    embeddings = loop.embed(embed, pictures, encoder.size, run)
    return embeddings @ bank.weights.T.cpu().numpy() + bank.bias.cpu().numpy()
