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
from owcl_calibration.export.vit import TorchEncoder
from owcl_calibration.training import adapters, loop
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.examples import Role
from owcl_stream.head.base import Head
from owcl_stream.head.pro_kt import ProKtHead
from owcl_stream.tools.jobs import Recipe

PROMPTS_A_TASK = 25
_TOKENS, _CHOSEN = 5, 3
# The rest are our own choices, as the authors released no code.
_PULL = 0.5  # λ, the weight of the distance from a query to its keys
_RATIO = 0.8  # r, of a task's threshold to its mean greatest logit
_USUAL = Recipe(epochs=5, batch=16, learning_rate=0.002)


@dataclass(frozen=True)
class Bank:
    """Learning a task makes a new bank. One with no prompts is the paper's ablation."""

    keys: Tensor  # (P, D)
    prompts: Tensor  # (P, tokens, width)
    names: tuple[str, ...]  # (K,)
    weights: Tensor  # (K, D)
    bias: Tensor  # (K,)
    thresholds: tuple[float, ...] = ()  # by task
    losses: tuple[list[float], ...] = ()  # by task and epoch

    @classmethod
    def empty(cls, encoder: TorchEncoder) -> "Bank":
        none = encoder.offset.new_zeros(0, encoder.width * len(encoder.joined))
        return cls(none, none.new_zeros(0, _TOKENS, encoder.width), (), none, none[:, 0])

    def head(self) -> Head:
        """For a robot, which has no task identifiers: the latest threshold serves every class."""
        weights, bias = self.weights.T.cpu().numpy(), self.bias.cpu().numpy()
        roles: tuple[Role, ...] = tuple("named" for _ in self.names)
        return ProKtHead(
            names=self.names, roles=roles, threshold=self.thresholds[-1], weights=weights, bias=bias
        )


class Prompted(nn.Module):
    """Both passes, as a bundle runs them."""

    def __init__(self, encoder: TorchEncoder, bank: Bank) -> None:
        super().__init__()
        self.encoder = encoder
        self.keys, self.prompts = nn.Parameter(bank.keys), nn.Parameter(bank.prompts)

    def forward(self, images: Tensor) -> Tensor:
        return self.encoder(images, choose(self.encoder(images), self.keys, self.prompts)[0])

    def near_ties(self, images: Tensor) -> Tensor:
        """(choices, N, D) by each choice among a few more keys, as rounding may reorder them."""
        places = _cosines(self.encoder(images), self.keys).topk(_CHOSEN + 2).indices
        choices = itertools.combinations(range(_CHOSEN + 2), _CHOSEN)
        tokens = (self.prompts[places[:, one]].flatten(1, 2) for one in choices)
        return torch.stack([self.encoder(images, one) for one in tokens])


def choose(queries: Tensor, keys: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's tokens (N, chosen × tokens, width), and its cosines to their keys."""
    nearest, places = _cosines(queries, keys).topk(_CHOSEN)
    tokens = functional.embedding(places, prompts.flatten(1))
    return tokens.reshape(-1, _CHOSEN * _TOKENS, prompts.shape[2]), nearest


def _cosines(queries: Tensor, keys: Tensor) -> Tensor:
    """As a sum of products, which int8 leaves unrounded."""
    directions = keys / keys.norm(dim=1, keepdim=True)
    return (queries[:, None] * directions).sum(dim=2) / queries.norm(dim=1, keepdim=True)


def learn(
    bank: Bank,
    encoder: TorchEncoder,
    pictures: Sequence[Picture],
    queries: Floats,
    run: loop.Run,
    has_prompts: bool = True,
) -> Bank:
    """One more task. It trains its own prompts and keys, and its own classes' rows."""
    name, asking = f"task {len(bank.thresholds) + 1}", torch.tensor(queries, device=run.device)
    run.reseed(name)
    own, places = np.unique([one.label for one in pictures], return_inverse=True)
    names = tuple(dict.fromkeys([*bank.names, *own.tolist()]))
    rows, targets = [names.index(one) for one in own], torch.from_numpy(places).to(run.device)
    weights = functional.pad(bank.weights, (0, 0, 0, len(names) - len(bank.names)))
    bias = functional.pad(bank.bias, (0, len(names) - len(bank.names)))
    # Keys start at queries. From random starts, the first three to be chosen always would be.
    starts = asking[random.Random(run.seed).choices(range(len(asking)), k=PROMPTS_A_TASK)]
    keys = nn.Parameter(starts + 0.1 * starts.std() * torch.randn(starts.shape).to(run.device))
    # All prompts start alike, so that little hangs on a near tie between two keys.
    run.reseed("prompts")
    prompts = nn.Parameter(
        adapters.prompts(_TOKENS, encoder.width).repeat(len(keys), 1, 1).to(run.device)
    )
    linear = [nn.Parameter(weights[rows] / encoder.gain), nn.Parameter(bias[rows])]

    def loss(batch: Ints) -> Tensor:
        embeddings, nearest = asking[batch], torch.ones(1)
        if has_prompts:
            tokens, nearest = choose(embeddings, keys, prompts)
            images = loop.crops([pictures[at] for at in batch], encoder.size, run.device)
            embeddings = encoder(images, tokens)
        logits = functional.linear(embeddings * encoder.gain, *linear)
        return functional.cross_entropy(logits, targets[batch]) + _PULL * (1 - nearest).mean()

    optimiser = torch.optim.Adam([keys, prompts, *linear])
    losses = loop.train(name, optimiser, loss, len(pictures), _USUAL, run)
    weights[rows], bias[rows] = linear[0].data * encoder.gain, linear[1].data
    bank = replace(bank, names=names, weights=weights, bias=bias, losses=(*bank.losses, losses))
    if has_prompts:
        grown = torch.cat([bank.keys, keys.data]), torch.cat([bank.prompts, prompts.data])
        bank = replace(bank, keys=grown[0], prompts=grown[1])
    usual = float(logits(bank, encoder, pictures, queries, run).max(axis=1).mean())
    return replace(bank, thresholds=(*bank.thresholds, _RATIO * usual))


def logits(
    bank: Bank, encoder: TorchEncoder, pictures: Sequence[Picture], queries: Floats, run: loop.Run
) -> Floats:
    """(N, K), with prompts chosen from the whole bank."""

    def second_pass(images: Tensor, places: Ints) -> Tensor:
        asking = torch.tensor(queries[places], device=run.device)
        return encoder(images, choose(asking, bank.keys, bank.prompts)[0])

    embeddings = loop.embed(second_pass, pictures, encoder.size, run) if len(bank.keys) else queries
    return embeddings @ bank.weights.T.cpu().numpy() + bank.bias.cpu().numpy()
