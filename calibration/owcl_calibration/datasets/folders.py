"""A folder for each class: below `train/` and `test/`, or split here."""

import logging
import random
from pathlib import Path

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import files, images
from owcl_stream.sources.frame import printable

_TEST_SHARE = 1 / 3

log = logging.getLogger(__name__)


def load(root: Path, seed: int | None) -> list[Picture]:
    """With no seed, a folder that is not split already is all for testing."""
    halves = {entry.name.lower(): entry for entry in root.iterdir() if entry.is_dir()}
    spellings: dict[str, str] = {}
    if {"train", "test"} <= halves.keys():
        return [
            Picture(printable(path), label, half == "test", path.read_bytes)
            for half in ("train", "test")
            for label, paths in _classes(halves[half], spellings).items()
            for path in paths
        ]
    pictures = []
    for label, paths in _classes(root, spellings).items():
        share = len(paths) if seed is None else round(len(paths) * _TEST_SHARE)
        test = set(random.Random(f"{seed} {label}").sample(paths, share))
        pictures += [Picture(printable(one), label, one in test, one.read_bytes) for one in paths]
    return pictures


def _classes(folder: Path, spellings: dict[str, str]) -> dict[str, list[Path]]:
    """Names that the robot would take for one class are one here."""
    classes: dict[str, list[Path]] = {}
    for name, media in files.class_folders(folder):
        label = spellings.setdefault(labels.key(labels.clean(name)), labels.clean(name))
        for path in media:
            if path.suffix.lower() in images.SUFFIXES:
                classes.setdefault(label, []).append(path)
            else:
                log.warning("%s is a video, and only images count; passed over", printable(path))
    if not classes:
        raise OwclError(
            f"{printable(folder)} has no subfolder of images; put each class's images in a "
            "folder of its name"
        )
    return classes
