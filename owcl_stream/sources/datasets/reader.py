"""The one reader of labelled data sets, for teaching and for evaluation."""

from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, as_owcl_error
from owcl_stream.sources import core50, disk, files
from owcl_stream.sources.datasets import coco, csv_labels, folder_labels, folders, yolo
from owcl_stream.sources.datasets.annotations import BoxedDataset
from owcl_stream.sources.datasets.labelled import LabelledDataset, LabelledFile
from owcl_stream.sources.frame import printable

Dataset = BoxedDataset | LabelledDataset


def read(path: Path) -> Dataset | None:
    """The data set in this folder or zip, or that this file describes. None if it has no labels."""
    files.require_entry(path)
    if core50.has_layout(path):
        return _from_core50(core50.Core50(path))
    return annotated(path) or folders.read(path)


def annotated(path: Path) -> Dataset | None:
    """The data set, if files of their own hold its labels."""
    if disk.is_folder(path) and disk.is_file(path / folder_labels.FILE):
        return None
    try:
        dataset = coco.read(path) or yolo.read(path) or csv_labels.read(path)
    except OSError as error:
        raise as_owcl_error(error) from None
    if dataset is None:
        return annotated(inner) if (inner := _sole_subfolder(path)) else None
    if isinstance(dataset, BoxedDataset) and not any(image.objects for image in dataset.images):
        cause = f"{printable(path)} has no {'usable box' if dataset.images else 'usable image'}"
        if dataset.skipped:
            raise OwclError(f"{cause}: {dataset.skipped[0]}")
        raise OwclError(cause, "export the data set with its images and its boxes")
    return dataset


def _sole_subfolder(path: Path) -> Path | None:
    """Zipping and unzipping often add a folder."""
    subfolders = disk.subfolders(path) if disk.is_folder(path) else []
    return subfolders[0] if len(subfolders) == 1 and not subfolders[0].is_symlink() else None


def _from_core50(data: core50.Core50) -> LabelledDataset:
    names = data.object_names()
    found = [
        LabelledFile(path, labels.clean(names[number]))
        for (_, number), paths in data.files.items()
        for path in paths
    ]
    return LabelledDataset(found, [])
