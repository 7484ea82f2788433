"""YOLO data sets, in the layouts of Ultralytics, Roboflow, CVAT, Label Studio and Darknet."""

import logging
from collections.abc import Iterator
from pathlib import Path

from owcl_stream.domain.errors import OwclError, describe
from owcl_stream.sources import disk, files
from owcl_stream.sources.datasets import paths, yolo_config, yolo_labels
from owcl_stream.sources.datasets.annotations import BoxedDataset, BoxedImage
from owcl_stream.sources.datasets.splits import Split, split_named
from owcl_stream.sources.datasets.yolo_config import YoloConfig
from owcl_stream.sources.frame import printable

log = logging.getLogger(__name__)


def read(path: Path) -> BoxedDataset | None:
    if disk.is_folder(path):
        root, config = path, yolo_config.from_folder(path)
    else:
        root, config = path.parent, yolo_config.from_file(path) if disk.is_file(path) else None
    if config is None:
        _refuse_unnamed(path)
        return None
    dataset = BoxedDataset([], [])
    splits: dict[Path, Split | None] = {}
    for image, split in _images(root, config, dataset.skipped):
        splits.setdefault(image, split)  # `val` often repeats `train`
    label_files = {image: _label_file(image, root) for image in splits}
    if not (config.subsets or any(label_files.values()) or disk.is_folder(root / "labels")):
        return None  # such as class folders with a list of their names
    for image, file in label_files.items():
        try:
            for used in filter(None, (image, file)):
                if not paths.is_inside(used, root):
                    raise paths.outside(printable(used))
            settings = config.names, config.has_keypoints, dataset.skipped
            objects = yolo_labels.read_objects(file, *settings) if file else []
            dataset.images.append(BoxedImage(image, splits[image], objects))
        except OwclError as error:
            dataset.skipped.append(describe(error))
    return dataset


def _images(
    root: Path, config: YoloConfig, skipped: list[str]
) -> Iterator[tuple[Path, Split | None]]:
    if not config.subsets:
        for image in _images_below(root):
            yield image, split_named(str(image.parent.relative_to(root)))
    try:
        folders = [paths.locate(config.base, root, [root]), root]
    except OwclError:  # `path` is usually a folder of the machine that wrote it
        folders = [root]
    for subset in sorted(config.subsets, key=lambda name: split_named(name) != "train"):
        split = split_named(subset)
        for name in config.subsets[subset]:
            try:
                source = paths.locate(name, root, folders)
                is_folder = disk.is_folder(source)
                found = _images_below(source) if is_folder else _listed(source, root, skipped)
                yield from ((image, split) for image in found)
            except OwclError as error:
                message = f"{printable(config.file)}, {subset}: {describe(error)}"
                if error.code == "not_found" and split in ("valid", "test"):
                    log.debug("%s", message)  # Roboflow also lists the splits that are empty
                else:
                    skipped.append(message)


def _images_below(folder: Path) -> Iterator[Path]:
    return filter(files.is_image, files.below(folder))


def _listed(file: Path, root: Path, skipped: list[str]) -> Iterator[Path]:
    for number, line in yolo_labels.lines(file).items():
        try:
            yield paths.locate(line, root, [file.parent, root])
        except OwclError as error:
            skipped.append(f"{printable(file)}, line {number}: {describe(error)}")


def _label_file(image: Path, root: Path) -> Path | None:
    """The text file in `labels` instead of the last `images`, or else beside the image."""
    beside = image.with_suffix(".txt")
    parts = beside.relative_to(root).parts
    candidates = [
        root.joinpath(*parts[:index], labels, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() == "images"
        for labels in ("labels", "Labels")
    ]
    return next((file for file in (*candidates, beside) if disk.is_file(file)), None)


def _refuse_unnamed(folder: Path) -> None:
    """Without this, `images` or `train` would be taught as a class."""
    for inner in (folder, folder / "train"):
        if not (disk.is_folder(inner / "images") and disk.is_folder(inner / "labels")):
            continue
        if any(file.suffix == ".txt" for file in files.below(inner / "labels")):
            hint = "give the folder that has data.yaml, or add classes.txt with a name on each line"
            raise OwclError(f"{printable(folder)} has YOLO labels, but no class names", hint)
