"""The training loop of every method: seeded step by step, so that it resumes exactly."""

import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.training import checkpoint
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.runtime.selection import Device
from owcl_stream.tools import output
from owcl_stream.tools.jobs import Recipe

Loss = Callable[[Ints], Tensor]  # the mean over the pictures at these places

_AT_ONCE = {"cpu": 8, "cuda": 48}  # pictures in one pass, which bounds memory
_SAVE_EVERY_S = 20

log = logging.getLogger(__name__)
readers = ThreadPoolExecutor()


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: str
    device: torch.device
    checkpoints: Path | None = None  # a folder

    def reseed(self, *purpose: object) -> None:
        torch.manual_seed(random.Random(f"{self.seed} {purpose}").getrandbits(63))

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast("cuda", self.half, enabled=self.device.type == "cuda")

    @property
    def half(self) -> torch.dtype:
        is_old = self.device.type == "cuda" and torch.cuda.get_device_capability()[0] < 8
        return torch.float16 if is_old else torch.bfloat16


def torch_device(device: Device) -> torch.device:
    if device in ("cuda", "tensorrt") and not torch.cuda.is_available():
        raise OwclError("torch finds no GPU; install its CUDA build, or give --device cpu")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def train(
    name: str, optimiser: torch.optim.Optimizer, loss: Loss, count: int, usual: Recipe, run: Run
) -> list[float]:
    """Each epoch's mean loss. The learning rate falls from the recipe's to 0 along a cosine."""
    epochs, size = run.recipe.epochs or usual.epochs, run.recipe.batch or usual.batch
    rate = run.recipe.learning_rate or usual.learning_rate
    assert epochs and size and rate
    turns = math.ceil(count / size)
    file = run.checkpoints and run.checkpoints / f"{name}.safetensors"
    losses, saved = checkpoint.load(file, optimiser) if file else [], time.monotonic()
    if losses:
        log.info("%s: going on after step %d of %d", name, len(losses), epochs * turns)
    (group,), scaler = optimiser.param_groups, torch.GradScaler(enabled=run.half == torch.float16)
    with output.progress() as bar:
        for step in bar.track(range(len(losses), epochs * turns), description=name):
            epoch, turn = divmod(step, turns)
            batch = _batches(f"{run.seed} {name} {epoch}", count, turns)[turn]
            run.reseed(name, step)
            losses.append(0.0)
            for part in np.array_split(batch, math.ceil(len(batch) / _AT_ONCE[run.device.type])):
                with run.mixed_precision():
                    share = loss(part) * len(part) / len(batch)
                scaler.scale(share).backward()
                losses[-1] += share.item()
            if not math.isfinite(losses[-1]):
                raise OwclError(f"{name} diverged at step {step + 1}; lower --learning-rate")
            group["lr"] = rate * (1 + math.cos(math.pi * step / (epochs * turns))) / 2
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            if file and (turn == turns - 1 or time.monotonic() > saved + _SAVE_EVERY_S):
                checkpoint.save(file, optimiser, losses)
                saved = time.monotonic()
            if turn == turns - 1:
                mean = np.mean(losses[-turns:])
                log.info("%s, epoch %d of %d: loss %.3f", name, epoch + 1, epochs, mean)
    return np.reshape(losses, (epochs, turns)).mean(axis=1).tolist()


@lru_cache(maxsize=1)
def _batches(seed: str, count: int, turns: int) -> list[Ints]:
    return np.array_split(random.Random(seed).sample(range(count), count), turns)


def crops(pictures: Sequence[Picture], size: int, device: torch.device) -> Tensor:
    """As the robot sees them."""
    squares = readers.map(lambda one: crop(one.image(), size), pictures)
    return torch.from_numpy(np.stack(list(squares))).to(device)


@torch.no_grad()
def embed(
    model: Callable[[Tensor, Ints], Tensor], pictures: Sequence[Picture], size: int, run: Run
) -> Floats:
    """`model` takes some crops, and their places among the pictures."""
    places, found = np.arange(len(pictures)), []
    parts = np.array_split(places, math.ceil(len(places) / _AT_ONCE[run.device.type]))
    with output.progress() as bar, run.mixed_precision():
        for part in bar.track(parts, description="embedding"):
            images = crops([pictures[at] for at in part], size, run.device)
            found.append(model(images, part).float().cpu().numpy())
    return np.concatenate(found)
