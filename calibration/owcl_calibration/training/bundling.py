"""Preparing a trained model for export."""

from typing import get_args

from torch import nn

from owcl_calibration.export.from_transformers import weights_sha256
from owcl_calibration.export.original import OriginalModel
from owcl_calibration.export.tracing import on_arrays, trace
from owcl_calibration.export.vit import Block
from owcl_calibration.training.adapters import fold
from owcl_calibration.training.bank import PromptedEncoder
from owcl_stream.head.base import Head
from owcl_stream.runtime.bundle import Manifest, Precision


def original(
    model: nn.Module, stock: Manifest, method: str, head: Head | None = None
) -> OriginalModel:
    """The model to export. The parity check compares with it as trained, before folding."""
    return OriginalModel(
        origin=stock.origin,
        weights_sha256=weights_sha256(model.cpu()),
        preprocessing=stock.preprocessing,
        graph=trace(fold(model), stock.preprocessing.size),
        embed=on_arrays(model),
        precisions=get_args(Precision),
        blocks=tuple(stock.blocks),
        heads=next(part.heads for part in model.modules() if isinstance(part, Block)),
        is_fast=stock.is_fast,
        tuning=method,
        classifier=head,
        near_ties=on_arrays(model.near_ties) if isinstance(model, PromptedEncoder) else None,
    )
