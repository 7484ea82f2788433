"""Data sets whose labels, and perhaps boxes, are in CSV files."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError, describe
from owcl_stream.domain.words import count
from owcl_stream.sources import disk
from owcl_stream.sources.datasets import folder_labels, folders, table
from owcl_stream.sources.datasets.annotations import BoxedDataset, BoxedImage, enclosing_box
from owcl_stream.sources.datasets.labelled import LabelledDataset, LabelledFile
from owcl_stream.sources.datasets.media_index import MediaIndex
from owcl_stream.sources.datasets.orientation import StoredImage
from owcl_stream.sources.datasets.splits import Split, folder_splits, split_named
from owcl_stream.sources.datasets.table import Row, Table
from owcl_stream.sources.frame import printable

_SUFFIXES = (".csv", ".tsv")
_LABEL_FOLDERS = ("annotations", "labels", "meta", "metadata")
_USUAL_NAME = re.compile("label|annotation|_classes", re.IGNORECASE)
_MAX_CANDIDATES = 16  # a folder with more CSV files has one for each image

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Entry:
    place: str  # the file and the line
    file: LabelledFile
    box: Box | None


def read(path: Path) -> BoxedDataset | LabelledDataset | None:
    is_given = not disk.is_folder(path)
    if is_given:
        is_nested = path.absolute().parent.name.lower() in _LABEL_FOLDERS
        root = path.absolute().parents[1] if is_nested else path.parent
        found = [path] if path.suffix.lower() in _SUFFIXES and disk.is_file(path) else []
    else:
        root, found = path, _tables_in(path)
    if not found:
        return None
    index, entries, skipped = MediaIndex(root), list[_Entry](), list[str]()
    has_classes = not is_given and any(folders.may_be_class(f.parent.name) for f in _nested(index))
    for file in found:
        split = None if is_given else split_named(str(file.relative_to(root).with_suffix("")))
        # Beside class folders, a CSV file may be about anything else.
        is_doubtful = has_classes and not _USUAL_NAME.search(file.name)
        try:
            rows = table.read(file, index)
            if rows and has_classes and _lists_classes(rows, index):
                continue
            if rows and (rows.names_its_label or not is_doubtful):
                entries += _entries(rows, file, split, index, skipped)
            elif is_given:
                raise OwclError(f"{printable(file)} names no image", "add a column of file names")
        except OwclError as error:
            if not is_doubtful and (split != "test" or len(found) == 1):  # often without labels
                skipped.append(describe(error))
    if not entries:
        if skipped:
            raise OwclError(skipped[0])
        return None
    if not is_given:
        _warn_of_unlisted(index, entries)
    entries = _with_folder_splits(entries, root)
    return _boxed(entries, skipped) if entries[0].box else _labelled(entries, skipped)


def _nested(index: MediaIndex) -> list[Path]:
    """A file from each subfolder that has any."""
    return list({file.parent: file for file in index.media if file.parent != index.root}.values())


def _lists_classes(rows: Table, index: MediaIndex) -> bool:
    """Whether it has a row for each class folder, with an id that only looks like a file's name."""
    if not all(cell.isdecimal() for cell in rows.values(rows.file_column)):
        return False
    names = sorted({labels.key(printable(file.parent.name)) for file in _nested(index)})
    columns = range(len(rows.header))
    return any(sorted(map(labels.key, rows.values(column))) == names for column in columns)


def _tables_in(root: Path) -> list[Path]:
    subfolders = [
        folder
        for folder in disk.subfolders(root)
        if folder.name.lower() in _LABEL_FOLDERS or not folders.may_be_class(folder.name)
    ]
    found = []
    for folder in (root, *subfolders):
        candidates = [
            file
            for file in disk.entries(folder)
            if file.suffix.lower() in _SUFFIXES and disk.is_file(file)
            if file.name != folder_labels.FILE
            if "submission" not in file.name.lower()  # Kaggle's has made-up labels
        ]
        found += candidates if len(candidates) <= _MAX_CANDIDATES else []
    return sorted(found, key=lambda file: split_named(str(file.relative_to(root))) != "train")


def _entries(
    rows: Table, file: Path, split: Split | None, index: MediaIndex, skipped: list[str]
) -> list[_Entry]:
    box_columns, split_column = rows.box_columns(), rows.split_column()
    label_columns, entries = rows.label_columns(), []
    width = max((column + 1 for column, name in enumerate(rows.header) if name), default=0)
    for line, row in rows.rows.items():
        place = f"{rows.name}, line {line}"
        try:
            if any("\n" in row[column] for column in (rows.file_column, *label_columns)):
                raise OwclError("a cell runs over several lines", "close its quote")
            if any(row[width:]) and width - 1 in label_columns:
                raise OwclError("it has more cells than the header", "put its label in quotes")
            own = split if split_column is None else split_named(row[split_column])
            if not row[rows.file_column]:
                raise OwclError("it names no file")
            if split_column is not None and not own:
                raise OwclError(f"{row[split_column]!r} is no split", "write train, valid or test")
            path = index.locate(row[rows.file_column], file.parent, own)
            labelled = LabelledFile(path, _label(rows.header, row, label_columns), own)
            entries.append(
                _Entry(place, labelled, box_columns and _box(rows, row, path, *box_columns))
            )
        except OwclError as error:
            skipped.append(f"{place}: {describe(error)}")
    return entries


def _label(header: Row, row: Row, columns: list[int]) -> str:
    if len(columns) == 1:
        return labels.clean(row[columns[0]])
    marked = [header[column] for column in columns if table.flag(row[column])]
    if len(marked) != 1:
        raise OwclError(f"it is in {count(len(marked), 'class')}", "mark exactly one")
    return labels.clean(marked[0])


def _box(rows: Table, row: Row, image: Path, columns: list[int], has_size: bool) -> Box:
    x0, y0, x1, y1 = (_number(row[column]) for column in columns)
    if has_size:
        x1, y1 = x0 + x1, y0 + y1
    if x1 <= x0 or y1 <= y0:
        raise OwclError("the box's width and height must be positive")
    width, height = map(float, StoredImage.of(image).upright_size)
    stated = rows.column(table.WIDTH), rows.column(table.HEIGHT)
    if max(x1, y1) <= 1:  # fractions
        width = height = 1
    elif stated[0] is not None and stated[1] is not None:
        size = _number(row[stated[0]]), _number(row[stated[1]])
        is_image_size = size[1] > 0 and abs(size[0] / size[1] * height / width - 1) < 0.01
        is_box_size = size == (x1 - x0, y1 - y0)
        if is_image_size and not is_box_size:  # it may have been resized since
            width, height = size
    return enclosing_box([x0 / width, x1 / width], [y0 / height, y1 / height])


def _number(cell: str) -> float:
    is_ambiguous = re.fullmatch("-?[1-9][0-9]{0,2},[0-9]{3}", cell)  # 1,234 may be thousands
    try:
        return float(cell if is_ambiguous else cell.replace(",", "."))
    except ValueError:
        hint = "write it with a decimal point, and no other separator"
        raise OwclError(f"{cell[:40]!r} is not a number", hint) from None


def _with_folder_splits(entries: list[_Entry], root: Path) -> list[_Entry]:
    """If the tables give no splits, and every file lies below a split's folder, use those."""
    parts = [entry.file.path.relative_to(root).parts[:-1] for entry in entries]
    named = folder_splits(list({part for own in set(parts) for part in own[:2]}))
    splits = [next((named[part] for part in own if part in named), None) for own in parts]
    if not all(splits) or any(entry.file.split for entry in entries):
        return entries
    return [
        replace(entry, file=replace(entry.file, split=split))
        for entry, split in zip(entries, splits, strict=True)
    ]


def _labelled(entries: list[_Entry], skipped: list[str]) -> LabelledDataset:
    found = []
    for first, *rest in _by_path(entries):
        key = labels.key(first.file.label)
        if other := next((entry for entry in rest if labels.key(entry.file.label) != key), None):
            both = f"both {first.file.label!r} and {other.file.label!r}"
            skipped.append(f"{other.place}: {printable(other.file.path)} is {both}; keep one")
        else:
            found.append(_with_split([first, *rest]))
    if not found:
        raise OwclError(skipped[-1])
    return LabelledDataset(found, skipped)


def _boxed(entries: list[_Entry], skipped: list[str]) -> BoxedDataset:
    images = []
    for own in _by_path(entries):
        objects = [(entry.file.label, entry.box) for entry in own if entry.box]
        file = _with_split(own)
        images.append(BoxedImage(file.path, file.split, list(dict.fromkeys(objects))))
    return BoxedDataset(images, skipped)


def _with_split(repeats: list[_Entry]) -> LabelledFile:
    """A table of all files often lies beside one for each split."""
    return next((entry.file for entry in repeats if entry.file.split), repeats[0].file)


def _by_path(entries: list[_Entry]) -> list[list[_Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.file.path].append(entry)
    return list(grouped.values())


def _warn_of_unlisted(index: MediaIndex, entries: list[_Entry]) -> None:
    listed = {entry.file.path for entry in entries}
    if unlisted := [file for file in index.media if file not in listed]:
        more = f", like {count(len(unlisted) - 1, 'other file')}" if unlisted[1:] else ""
        log.warning("%s has no label%s; skipped", printable(unlisted[0]), more)
