"""A folder for each class, with or without `train/` and `test/` above them."""

import logging
import random
from pathlib import Path

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import files, images
from owcl_stream.sources.frame import printable

_TEST_FRACTION = 1 / 3

log = logging.getLogger(__name__)


def load(root: Path, seed: int | None) -> list[Picture]:
    """Load the images. `seed` splits an unsplit folder; if it is None, all are test images."""
    subfolders = {entry.name.lower(): entry for entry in root.iterdir() if entry.is_dir()}
    spellings: dict[str, str] = {}
    if {"train", "test"} <= subfolders.keys():
        return [
            Picture(printable(path), label, subset == "test", path.read_bytes)
            for subset in ("train", "test")
            for label, paths in _classes(subfolders[subset], spellings).items()
            for path in paths
        ]
    pictures = []
    for label, paths in _classes(root, spellings).items():
        n_test = len(paths) if seed is None else round(len(paths) * _TEST_FRACTION)
        test = set(random.Random(f"{seed} {label}").sample(paths, n_test))
        for path in paths:
            pictures.append(Picture(printable(path), label, path in test, path.read_bytes))
    return pictures


def _classes(folder: Path, spellings: dict[str, str]) -> dict[str, list[Path]]:
    """The images of each class. Names that differ only in case are merged, as on the robot."""
    classes: dict[str, list[Path]] = {}
    for name, media in files.class_folders(folder):
        label = spellings.setdefault(labels.key(labels.clean(name)), labels.clean(name))
        for path in media:
            if path.suffix.lower() in images.SUFFIXES:
                classes.setdefault(label, []).append(path)
            else:
                log.warning("%s is a video, and only images are used; skipped", printable(path))
    if not classes:
        hint = "put each class's images in a folder of its name"
        raise OwclError(f"{printable(folder)} has no subfolder of images", hint)
    return classes
