"""A trained model, as the export takes it."""

from typing import get_args

from torch import nn

from owcl_calibration.export.from_transformers import weights_sha256
from owcl_calibration.export.original import Original
from owcl_calibration.export.tracing import on_arrays, trace
from owcl_calibration.export.vit import Block
from owcl_calibration.training.adapters import fold
from owcl_calibration.training.bank import Prompted
from owcl_stream.head.base import Head
from owcl_stream.runtime.bundle import Manifest, Precision


def original(model: nn.Module, stock: Manifest, method: str, head: Head | None = None) -> Original:
    """The export is held to the model as it was trained, with nothing folded or smoothed."""
    return Original(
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
        near_ties=on_arrays(model.near_ties) if isinstance(model, Prompted) else None,
    )
