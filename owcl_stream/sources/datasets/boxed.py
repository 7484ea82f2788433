"""Reading a data set with boxes, in any of the supported formats."""

from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import files
from owcl_stream.sources.datasets import coco, yolo
from owcl_stream.sources.datasets.annotations import BoxedDataset, BoxedImage
from owcl_stream.sources.frame import printable

__all__ = ["BoxedDataset", "BoxedImage", "read"]


def read(path: Path) -> BoxedDataset | None:
    """The data set in this folder, or that this JSON or YAML file describes. None if it is none."""
    dataset = coco.read(path) or yolo.read(path)
    if dataset is None:
        entries = files.entries(path) if path.is_dir() else []
        is_wrapper = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
        return read(entries[0]) if is_wrapper else None  # unzipping often adds a folder
    if not any(image.objects for image in dataset.images):
        cause = f"{printable(path)} has no {'usable box' if dataset.images else 'usable image'}"
        if dataset.skipped:
            raise OwclError(f"{cause}: {dataset.skipped[0]}")
        raise OwclError(cause, "export the data set with its images and its boxes")
    return dataset
