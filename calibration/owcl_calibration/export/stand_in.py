"""For `owcl bench`: a model with a bundle's input and output, which sees only the mean colour."""

from pathlib import Path

import torch
from torch import Tensor, nn

from owcl_calibration.export import __main__
from owcl_calibration.export.original import Original
from owcl_calibration.export.tracing import on_arrays, trace
from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle

_STRIDE = 14  # between the pixels that it reads
_ALIKE = 60  # levels of 255, beyond which two colours get unrelated embeddings


class _Colour(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.waves = nn.Linear(3, embedding_size)

    def forward(self, images: Tensor) -> Tensor:
        colours = images[:, ::_STRIDE, ::_STRIDE].float().mean(dim=(1, 2))
        return self.waves((colours - 128) * 3 / _ALIKE).cos()


def _save(folders: list[str], _: object) -> None:
    like, out = map(Path, folders)
    manifest = Bundle.open(like).manifest
    torch.manual_seed(0)
    model, shape = _Colour(manifest.embedding_size), manifest.preprocessing
    graph = trace(model, shape.size)
    __main__.save(Original("a stand-in", "", shape, graph, on_arrays(model), ("fp32",)), [], out)


if __name__ == "__main__":
    process.run_child(_save, list[str], grace_s=0)
