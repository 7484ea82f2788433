"""For `owcl bench`: a model with a bundle's input and output, which sees only the mean colour."""

from pathlib import Path

import torch
from torch import Tensor, nn

from owcl_calibration.export import writer
from owcl_calibration.export.original import OriginalModel
from owcl_calibration.export.tracing import on_arrays, trace
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle

_STRIDE = 14  # it reads every 14th pixel
_COLOUR_SCALE = 60  # colours further apart than this, of 255, get unrelated embeddings


class _MeanColourEncoder(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.waves = nn.Linear(3, embedding_size)

    def forward(self, images: Tensor) -> Tensor:
        colours = images[:, ::_STRIDE, ::_STRIDE].float().mean(dim=(1, 2))
        return self.waves((colours - 128) * 3 / _COLOUR_SCALE).cos()


def _save(folders: list[str], _: object) -> None:
    template, out = map(Path, folders)
    manifest = Bundle.open(template).manifest
    torch.manual_seed(0)
    model, shape = _MeanColourEncoder(manifest.embedding_size), manifest.preprocessing
    graph = trace(model, shape.size)
    writer.save(OriginalModel("a stand-in", "", shape, graph, on_arrays(model), ("fp32",)), [], out)


if __name__ == "__main__":
    process.run_child(_save, list[str], grace_s=0)
