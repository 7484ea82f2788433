"""Preparing a trained model for export."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from owcl_calibration.export import from_checkpoint
from owcl_calibration.export.checkpoint import weights_sha256
from owcl_calibration.export.original import OriginalModel
from owcl_calibration.training.bank import PromptedEncoder
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.head.base import Head
from owcl_stream.runtime.bundle import Manifest


def original(
    model: TorchEncoder | PromptedEncoder, stock: Manifest, method: str, head: Head | None = None
) -> OriginalModel:
    """The model to export. The parity check compares with torch, as it was trained."""
    tuned = model.cpu().as_transformer()
    weights = weights_sha256(tuned.tensors.values())
    return replace(
        from_checkpoint.original(stock.origin, weights, tuned, stock.preprocessing, stock.blocks),
        embed=_on_arrays(model),
        is_fast=stock.is_fast,
        tuning=method,
        classifier=head,
        near_ties=_on_arrays(model.near_ties) if isinstance(model, PromptedEncoder) else None,
    )


def _on_arrays(function: Callable[[Tensor], Tensor]) -> Callable[[Image], Floats]:
    return torch.no_grad()(lambda crops: function(torch.from_numpy(crops)).numpy())
