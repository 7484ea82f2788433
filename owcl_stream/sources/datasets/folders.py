"""A folder for each class, with or without folders for the splits above them."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.sources import disk, files
from owcl_stream.sources.datasets import folder_labels
from owcl_stream.sources.datasets.labelled import LabelledDataset, LabelledFile
from owcl_stream.sources.datasets.splits import Split, folder_splits
from owcl_stream.sources.frame import printable

# The names of folders that hold images of any class.
_CONTAINER = re.compile(
    r"(all|raw|jpe?g|png)?[ _-]?(images?|imgs?|data(set)?|photos|pictures)", re.I
)
_LABEL_FOLDER = re.compile("masks|labels|annotations|segmentation.*", re.I)
_LABEL_SUFFIXES = (".csv", ".json", ".jsonl", ".mat", ".ods", ".parquet", ".xls", ".xlsx", ".xml")

log = logging.getLogger(__name__)


class _Folder:
    """The media in a folder itself, and in each of its subfolders that has any."""

    def __init__(self, path: Path, media: list[Path]) -> None:
        self.path, self.loose = path, list[Path]()
        self.inner: dict[str, list[Path]] = defaultdict(list)
        depth = len(path.parts)
        for file in media:
            name, *rest = file.parts[depth:]
            (self.inner[name] if rest else self.loose).append(file)

    def child(self, name: str) -> "_Folder":
        return _Folder(self.path / name, self.inner[name])

    @property
    def has_exact_labels(self) -> bool:
        return disk.is_file(self.path / folder_labels.FILE)


def read(path: Path) -> LabelledDataset | None:
    """None if this is no folder, or has no media in subfolders."""
    if not disk.is_folder(path):
        return None
    listing = files.Files(path)
    others = [file for file in listing.others if file.name != folder_labels.FILE]
    root = _unwrapped(_Folder(path, listing.paths))
    if not root.inner:
        return None
    if not (splits := _splits(root)):
        _refuse_container(root, others)
        found = _classes(root, None)
    else:
        found = []
        for name in sorted(root.inner, key=lambda name: splits.get(name) != "train"):
            if name in splits and (folder := _unwrapped(root.child(name))).inner:
                _refuse_container(folder, [own for own in others if folder.path in own.parents])
                found += _classes(folder, splits[name])
            else:
                _warn_of_unlabelled(root.inner[name])
        _warn_of_unlabelled(root.loose)
    files.warn_of(others)
    return LabelledDataset(found, [])


def may_be_class(name: str) -> bool:
    return not _CONTAINER.fullmatch(name) and not folder_splits([name])


def _unwrapped(folder: _Folder) -> _Folder:
    """Go into a sole subfolder that holds the classes, and is not itself one."""
    while len(folder.inner) == 1 and not folder.has_exact_labels:
        child = folder.child(next(iter(folder.inner)))
        name = child.path.name
        is_wrapper = (
            disk.is_zip(folder.path) or name == folder.path.name or _CONTAINER.fullmatch(name)
        )
        if not (child.inner and (is_wrapper or _holds_set(child))):
            break
        _warn_of_unlabelled(folder.loose)
        folder = child
    return folder


def _holds_set(folder: _Folder) -> bool:
    """Whether a split with subfolders, or exact labels, lie here or down sole subfolders."""
    if folder.has_exact_labels or _splits_with_subfolders(folder):
        return True
    return len(folder.inner) == 1 and _holds_set(folder.child(next(iter(folder.inner))))


def _splits_with_subfolders(folder: _Folder) -> set[Split]:
    named = folder_splits(list(folder.inner))
    return {split for name, split in named.items() if folder.child(name).inner}


def _splits(root: _Folder) -> dict[str, Split]:
    """The subfolders that are splits. One called `train` may also be a class."""
    named = {} if root.has_exact_labels else folder_splits(list(root.inner))
    with_classes = [name for name in named if root.child(name).inner]
    are_several, are_all = len(set(named.values())) > 1, len(named) == len(root.inner)
    if with_classes and (are_several or are_all):
        return named
    if with_classes:
        folder = printable(root.path / with_classes[0])
        raise OwclError(
            f"{folder} may be a split, or a class like the folders beside it",
            "give it alone if its subfolders are the classes, or else rename it",
        )
    if are_several and are_all:
        raise OwclError(
            f"{printable(root.path)} is split into {' and '.join(map(printable, named))}, "
            "but has no class subfolders in them, and no labels",
            "put each class in a subfolder, add labels.csv with the columns file and label, "
            "or give one class's name with --label",
        )
    return {}


def _refuse_container(root: _Folder, others: list[Path]) -> None:
    """Without this, `images` would be a class whenever the labels are in an unknown format."""
    containers = [name for name in root.inner if _CONTAINER.fullmatch(name)]
    if len(root.inner) == 1:
        containers += folder_splits(list(root.inner)) if others else []
    else:  # beside other classes, only what looks like labels counts
        others = [file for file in others if file.suffix.lower() in _LABEL_SUFFIXES]
        others += [root.path / name for name in root.inner if _LABEL_FOLDER.fullmatch(name)]
    if containers and (others or len(root.inner) == 1) and not root.has_exact_labels:
        labels_at = f"{printable(others[0])} holds" if others else "there are"
        raise OwclError(
            f"{printable(root.path / containers[0])} is no class, and "
            f"{labels_at} no labels that can be read",
            "give COCO, YOLO, a CSV file with the columns file and label, or a folder for each "
            "class; or give one class's name with --label",
        )


def _classes(folder: _Folder, split: Split | None) -> list[LabelledFile]:
    _warn_of_unlabelled(folder.loose)
    for subfolder in disk.subfolders(folder.path):
        if subfolder.name not in folder.inner:
            log.warning("%s holds no image or video, and teaches nothing", printable(subfolder))
    exact, found = folder_labels.read(folder.path), list[LabelledFile]()
    for name, media in folder.inner.items():
        if not exact and len(_splits_with_subfolders(folder.child(name))) > 1:
            cause = f"{printable(folder.path / name)} may be a data set with splits, or a class"
            raise OwclError(cause, "give it alone, or give its class's name with --label")
        try:
            label = exact.get(name) or labels.clean(printable(name))
        except OwclError as error:
            raise OwclError(
                f"{printable(folder.path / name)}: {error.cause}", "rename it"
            ) from None
        found += (LabelledFile(file, label, split) for file in media)
    return found


def _warn_of_unlabelled(media: list[Path]) -> None:
    if media:
        more = f", like {count(len(media) - 1, 'other file')}" if media[1:] else ""
        message = "%s is outside the class subfolders%s, and teaches nothing"
        log.warning(message, printable(media[0]), more)
