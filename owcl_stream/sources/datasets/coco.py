"""COCO's JSON format, in the layouts of Roboflow, CVAT, Label Studio and COCO itself."""

import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from owcl_stream.domain import labels
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError, describe, reason
from owcl_stream.sources import disk
from owcl_stream.sources.datasets import paths
from owcl_stream.sources.datasets.annotations import (
    BoxedDataset,
    BoxedImage,
    check_size,
    enclosing_box,
)
from owcl_stream.sources.datasets.orientation import StoredImage
from owcl_stream.sources.datasets.splits import Split, split_named
from owcl_stream.sources.frame import printable

T = TypeVar("T")
_Id = int | str

_USUAL_NAME = re.compile(r"instances.*|.*\.coco")
_MAX_CANDIDATES = 16  # a folder with more JSON files has one for each image, which is not COCO


class _Category(msgspec.Struct):
    id: _Id
    name: str | int


class _Document(msgspec.Struct):
    images: list[Any]  # each is converted alone, so that a bad one costs only itself
    categories: list[_Category]
    annotations: list[Any] = []
    info: Any = None


class _ImageEntry(msgspec.Struct):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Attributes(msgspec.Struct):
    rotation: float = 0.0  # CVAT's: degrees around the box's centre


class _Annotation(msgspec.Struct):
    image_id: _Id
    category_id: _Id
    bbox: list[float] | None = None
    segmentation: Any = None
    iscrowd: bool | float | None = False
    attributes: Any = None


def read(path: Path) -> BoxedDataset | None:
    if disk.is_folder(path):
        root, found = path, _annotation_files(path)
    elif path.suffix.lower() == ".json" and disk.is_file(path) and _is_coco(path):
        folder = path.absolute().parent
        root, found = folder.parent if folder.name.lower() == "annotations" else folder, [path]
    else:
        return None
    dataset = BoxedDataset([], [])
    seen: set[Path] = set()
    for file in found:
        inner = str(file.relative_to(root).with_suffix("")) if disk.is_folder(path) else ""
        _CocoFile(file, root, dataset.skipped).add_images(dataset.images, split_named(inner), seen)
    return dataset if found else None


def _annotation_files(root: Path) -> list[Path]:
    subfolders = [
        entry
        for entry in disk.subfolders(root)
        if entry.name.lower() == "annotations" or split_named(entry.name)
    ]
    found = []
    for folder in (root, *subfolders):
        candidates = [
            file
            for file in sorted(disk.entries(folder))
            if file.suffix.lower() == ".json" and disk.is_file(file)
        ]
        usual = [file for file in candidates if _USUAL_NAME.fullmatch(file.stem)]
        found += usual or (candidates if len(candidates) <= _MAX_CANDIDATES else [])
    return list(filter(_is_coco, found))


def _is_coco(file: Path) -> bool:
    """Whether the file is meant to be COCO. It may still be damaged."""
    if _USUAL_NAME.fullmatch(file.stem):
        return True
    content = disk.read_bytes(file).replace(b"\0", b"")  # UTF-16 has a zero in each ASCII character
    keys = (b'"images"', b'"categories"', b'"file_name"', b'"category_id"')
    return sum(key in content for key in keys) >= 3


class _CocoFile:
    def __init__(self, file: Path, root: Path, skipped: list[str]) -> None:
        self._name, self._root, self._skipped = printable(file), root, skipped
        try:
            self._document = _convert(json.loads(disk.read_bytes(file)), _Document)
        except (OwclError, ValueError, RecursionError) as error:
            cause = f"{self._name} is not valid COCO: {reason(error)}"
            raise OwclError(cause, "export it again", "damaged") from None
        self._categories = {str(entry.id): str(entry.name) for entry in self._document.categories}
        self._is_label_studio = "Label Studio" in str(self._document.info)
        subset, beside = file.stem.removeprefix("instances_"), file.parent
        self._folders = [root / "images" / subset, root / subset, beside, beside / "images"]
        self._folders += [root, root / "images", beside / "data"]

    def add_images(self, images: list[BoxedImage], split: Split | None, seen: set[Path]) -> None:
        annotations: dict[str, dict[str, _Annotation]] = defaultdict(dict)
        for place, annotation in self._entries("annotations", _Annotation).items():
            annotations[str(annotation.image_id)][place] = annotation
        ids = set()
        for place, entry in self._entries("images", _ImageEntry).items():
            if str(entry.id) in ids:
                cause = f"{self._name}, {place}: the id {entry.id!r} is used twice"
                raise OwclError(cause, "give each image its own id", "damaged")
            ids.add(str(entry.id))
            own = annotations.pop(str(entry.id), {})
            try:
                path = paths.locate(entry.file_name, self._root, self._folders)
                if path in seen:
                    raise OwclError(f"{printable(path)} is listed twice")
                images.append(self._image(path, split, entry, own))
                seen.add(path)
            except OwclError as error:
                self._skip(place, error)
        for id, orphans in annotations.items():
            self._skip(next(iter(orphans)), OwclError(f"there is no image with the id {id!r}"))

    def _entries(self, key: str, kind: type[T]) -> dict[str, T]:
        """The valid entries of one of the file's lists, by their place in it."""
        entries = {}
        for index, entry in enumerate(getattr(self._document, key)):
            try:
                entries[f"{key}[{index}]"] = _convert(entry, kind)
            except OwclError as error:
                self._skip(f"{key}[{index}]", error)
        return entries

    def _image(
        self, path: Path, split: Split | None, entry: _ImageEntry, own: dict[str, _Annotation]
    ) -> BoxedImage:
        stored = StoredImage.of(path)
        (width, height), needs_rotation = self._coordinates(stored, entry)
        image = BoxedImage(path, split, [])
        for place, annotation in own.items():
            try:
                if (name := self._categories.get(str(annotation.category_id))) is None:
                    raise OwclError(f"there is no category with the id {annotation.category_id!r}")
                xs, ys = _points(annotation)
                box: Box = enclosing_box([x / width for x in xs], [y / height for y in ys])
                found = labels.clean(name), stored.to_upright(box) if needs_rotation else box
                (image.crowds if annotation.iscrowd else image.objects).append(found)
            except OwclError as error:
                self._skip(place, error)
        return image

    def _coordinates(
        self, stored: StoredImage, entry: _ImageEntry
    ) -> tuple[tuple[float, float], bool]:
        """The size that the boxes refer to, and whether they were drawn before EXIF's rotation."""
        width, height = stored.upright_size
        if not (entry.width and entry.height and entry.width > 0 and entry.height > 0):
            return (width, height), False
        stated = entry.width, entry.height
        ratio = entry.width / entry.height
        is_swapped = math.isclose(ratio, height / width, rel_tol=0.01)
        if not is_swapped or math.isclose(ratio, width / height, rel_tol=0.01):
            return stated, False
        if stored.size == stored.upright_size:
            cause = f"{entry.file_name!r} is {width} × {height}, not {stated[0]:g} × {stated[1]:g}"
            raise OwclError(cause, "it was rotated after it was labelled, so rotate it back")
        # Label Studio states the stored size, although its boxes are on the upright image.
        return (stated[::-1], False) if self._is_label_studio else (stated, True)

    def _skip(self, place: str, error: OwclError) -> None:
        self._skipped.append(f"{self._name}, {place}: {describe(error)}")


def _points(annotation: _Annotation) -> tuple[list[float], list[float]]:
    """The x and y of the corners of the box, or else of the polygons, in pixels."""
    if not annotation.bbox:
        is_polygon = isinstance(annotation.segmentation, list)
        polygons = _convert(annotation.segmentation, list[list[float]]) if is_polygon else []
        if not polygons or any(len(polygon) < 6 or len(polygon) % 2 for polygon in polygons):
            raise OwclError("it has neither a bbox nor a polygon")
        values = [value for polygon in polygons for value in polygon]
        return values[::2], values[1::2]
    if len(annotation.bbox) != 4:
        raise OwclError("its bbox must be x, y, width and height")
    x, y, width, height = annotation.bbox
    check_size(width, height)
    if max(x + width, y + height) <= 1:
        raise OwclError("its bbox is in fractions", "COCO's boxes are in pixels")
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    angle = math.radians(_convert(attributes, _Attributes).rotation % 360)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    dx, dy = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
    return [x - dx, x + width + dx], [y - dy, y + height + dy]


def _convert(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)  # some exporters quote their numbers
    except msgspec.ValidationError as error:
        raise OwclError(str(error)) from None
