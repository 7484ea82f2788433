"""Reading a data set only if it has boxes."""

from pathlib import Path

from owcl_stream.sources.datasets import reader
from owcl_stream.sources.datasets.annotations import BoxedDataset, BoxedImage

__all__ = ["BoxedDataset", "BoxedImage", "read"]


def read(path: Path) -> BoxedDataset | None:
    dataset = reader.annotated(path)
    return dataset if isinstance(dataset, BoxedDataset) else None
