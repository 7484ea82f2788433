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

from owcl_calibration.datasets.cropping import model_input
from owcl_calibration.datasets.picture import Picture
from owcl_calibration.training import checkpoint
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Mode
from owcl_stream.perception.photo import PhotoCropper
from owcl_stream.runtime.selection import Device
from owcl_stream.tools import output
from owcl_stream.tools.jobs import Recipe

Loss = Callable[[Ints], Tensor]  # the mean loss of the pictures with these indices

_MICRO_BATCH = {"cpu": 8, "cuda": 48}  # pictures in one pass, which bounds memory
_SAVE_EVERY_S = 20

log = logging.getLogger(__name__)
readers = ThreadPoolExecutor()


@dataclass(frozen=True)
class TrainingRun:
    recipe: Recipe
    seed: str
    device: torch.device
    checkpoints: Path | None = None  # a folder
    mode: Mode = "centre"  # how a whole photo is cropped

    def reseed(self, *purpose: object) -> None:
        torch.manual_seed(random.Random(f"{self.seed} {purpose}").getrandbits(63))

    def micro_batches(self, indices: Ints) -> list[Ints]:
        return np.array_split(indices, math.ceil(len(indices) / _MICRO_BATCH[self.device.type]))

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast("cuda", self.half, enabled=self.device.type == "cuda")

    @property
    def half(self) -> torch.dtype:
        is_old = self.device.type == "cuda" and torch.cuda.get_device_capability()[0] < 8
        return torch.float16 if is_old else torch.bfloat16


def torch_device(device: Device) -> torch.device:
    if device in ("cuda", "tensorrt") and not torch.cuda.is_available():
        hint = "install its CUDA build, or give --device cpu"
        raise OwclError("torch finds no GPU", hint, "unavailable")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def train(
    name: str,
    optimiser: torch.optim.Optimizer,
    loss: Loss,
    count: int,
    default: Recipe,
    run: TrainingRun,
) -> list[float]:
    """Train with a cosine learning-rate schedule. Returns each epoch's mean loss.

    A parameter group's `rate_ratio`, if it has one, multiplies its learning rate.
    """
    epochs, size = run.recipe.epochs or default.epochs, run.recipe.batch or default.batch
    rate = run.recipe.learning_rate or default.learning_rate
    assert epochs and size and rate
    n_batches = math.ceil(count / size)
    file = run.checkpoints and run.checkpoints / f"{name}.safetensors"
    losses, saved = checkpoint.load(file, optimiser) if file else [], time.monotonic()
    if losses:
        log.info("%s: resuming after step %d of %d", name, len(losses), epochs * n_batches)
    scaler = torch.GradScaler(enabled=run.half == torch.float16)
    with output.progress() as bar:
        for step in bar.track(range(len(losses), epochs * n_batches), description=name):
            epoch, batch_index = divmod(step, n_batches)
            batch = _batches(f"{run.seed} {name} {epoch}", count, n_batches)[batch_index]
            run.reseed(name, step)
            losses.append(0.0)
            for part in run.micro_batches(batch):
                with run.mixed_precision():
                    part_loss = loss(part) * len(part) / len(batch)
                scaler.scale(part_loss).backward()
                losses[-1] += part_loss.item()
            if not math.isfinite(losses[-1]):
                raise OwclError(f"{name} diverged at step {step + 1}", "lower --learning-rate")
            decay = (1 + math.cos(math.pi * step / (epochs * n_batches))) / 2
            for group in optimiser.param_groups:
                group["lr"] = rate * decay * group.get("rate_ratio", 1)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            if file and (batch_index == n_batches - 1 or time.monotonic() > saved + _SAVE_EVERY_S):
                checkpoint.save(file, optimiser, losses)
                saved = time.monotonic()
            if batch_index == n_batches - 1:
                mean = np.mean(losses[-n_batches:])
                log.info("%s, epoch %d of %d: loss %.3f", name, epoch + 1, epochs, mean)
    return np.reshape(losses, (epochs, n_batches)).mean(axis=1).tolist()


@lru_cache(maxsize=1)
def _batches(seed: str, count: int, n_batches: int) -> list[Ints]:
    return np.array_split(random.Random(seed).sample(range(count), count), n_batches)


def crops(
    pictures: Sequence[Picture], size: int, device: torch.device, mode: Mode = "centre"
) -> Tensor:
    """The pictures, cropped as on the robot."""
    cropper = PhotoCropper(size, mode)
    squares = readers.map(lambda picture: model_input(picture.image(), cropper), pictures)
    return torch.from_numpy(np.stack(list(squares))).to(device)


@torch.no_grad()
def embed(
    model: Callable[[Tensor, Ints], Tensor],
    pictures: Sequence[Picture],
    size: int,
    run: TrainingRun,
) -> Floats:
    """Embed the pictures. `model` takes a batch of crops and their indices."""
    embeddings = []
    with output.progress() as bar, run.mixed_precision():
        for part in bar.track(run.micro_batches(np.arange(len(pictures))), description="embedding"):
            images = crops([pictures[index] for index in part], size, run.device, run.mode)
            embeddings.append(model(images, part).float().cpu().numpy())
    return np.concatenate(embeddings)
