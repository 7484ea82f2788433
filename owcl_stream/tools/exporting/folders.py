"""A folder of crops for each class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from owcl_stream.api.local_client import LocalClient
from owcl_stream.protocol.replies import ClassContents
from owcl_stream.sources.datasets import folder_labels
from owcl_stream.sources.datasets.folders import may_be_class
from owcl_stream.sources.datasets.splits import split_named
from owcl_stream.storage import class_folders
from owcl_stream.tools.exporting.files import write_file

_LAYOUT_FOLDERS = ("labels", "annotations")


def write(
    root: Path, client: LocalClient, classes: Sequence[ClassContents]
) -> Iterator[tuple[Path, int]]:
    """Yield each class's folder, and the number of images in it."""
    folders = class_folders.folder_names(contents.name for contents in classes)
    if any(name != folder or _suggests_a_layout(folder) for name, folder in folders.items()):
        by_folder = {folder: name for name, folder in folders.items()}
        write_file(root / folder_labels.FILE, folder_labels.encode(by_folder))
    for contents in classes:
        folder, written = root / folders[contents.name], 0
        for written, (_, jpeg) in enumerate(client.images(contents.samples), start=1):
            write_file(folder / f"{written:04}.jpg", jpeg)
        yield folder, written


def _suggests_a_layout(folder: str) -> bool:
    """Whether `owcl teach` could take the folder for a part of a data set, and not for a class."""
    is_reserved = folder.lower() in _LAYOUT_FOLDERS or not may_be_class(folder)
    return is_reserved or bool(split_named(folder))
