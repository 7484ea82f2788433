"""A training checkpoint: one file, which is replaced atomically. Nothing in it is pickled."""

import logging
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

log = logging.getLogger(__name__)


def save(file: Path, optimiser: torch.optim.Optimizer, losses: list[float]) -> None:
    tensors = {"losses": torch.tensor(losses, dtype=torch.float64)}
    for number, parameter in enumerate(_parameters(optimiser)):
        state = {"value": parameter.data, **optimiser.state[parameter]}
        tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
    save_file(tensors, partial := file.with_suffix(".partial"))
    partial.replace(file)


def load(file: Path, optimiser: torch.optim.Optimizer) -> list[float]:
    """Restore the parameters and their optimiser. Returns the loss of each step that was done."""
    try:
        tensors = load_file(file)
    except FileNotFoundError:
        return []
    except SafetensorError:
        log.warning("%s is damaged, so its training starts again", file)
        return []
    losses, states = tensors.pop("losses").tolist(), dict[int, dict[str, torch.Tensor]]()
    for key, tensor in tensors.items():
        number, name = key.split("/")
        states.setdefault(int(number), {})[name] = tensor
    for index, parameter in enumerate(_parameters(optimiser)):
        parameter.data.copy_(states[index].pop("value"))
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
    return losses


def _parameters(optimiser: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]
