"""Which boxes are taught, which images are scored, and which classes are left untaught."""

import logging
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_array, as_box, checked_box
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import images
from owcl_stream.sources.datasets.boxed import BoxedDataset, BoxedImage
from owcl_stream.sources.frame import printable

_ROTATIONS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaughtBox:
    path: Path
    box: Box  # in fractions


@dataclass(frozen=True)
class DetectionProtocol:
    taught: dict[str, list[TaughtBox]]
    scored: list[BoxedImage]
    class_sets: list[list[str]]  # the classes of each run: first all, then those of each rotation
    skipped: list[str]


def load_image(path: Path) -> Image:
    return images.decode(path, printable(path))


def in_pixels(box: Box, image: Image) -> Box:
    height, width = image.shape[:2]
    return checked_box(as_box(as_array(box)[0] * (width, height, width, height)), (width, height))


def for_teaching(name: str, data: BoxedDataset, per_class: int, seed: int) -> DetectionProtocol:
    data = _with_spellings(data, [])
    teaching = data.to_teach()
    used = {image.split for image in teaching}
    held_out = _held_out([image for image in data.images if image.split not in used])
    if not (teaching and held_out):
        half = len(data.images) // 2
        teaching, held_out = data.images[:half], data.images[half:]
    skipped = list(data.skipped)
    candidates = _usable_boxes(teaching, skipped)
    taught = {label: _spread(candidates[label], per_class) for label in sorted(candidates)}
    if not taught:
        raise OwclError(f"{name} has no box to teach", "give its first half or train split boxes")
    names = list(taught)
    shuffled = random.Random(seed).sample(names, len(names))
    count = min(_ROTATIONS, len(names)) if len(names) > 1 else 0
    rotations = [sorted(set(names) - set(shuffled[start::count])) for start in range(count)]
    return DetectionProtocol(taught, _scored(name, held_out, skipped), [names, *rotations], skipped)


def for_state(name: str, data: BoxedDataset, classes: list[str]) -> DetectionProtocol:
    data, skipped = _with_spellings(data, classes), list(data.skipped)
    scored = _scored(name, _held_out(data.images) or data.images, skipped)
    if not any(label in classes for image in scored for label, _ in image.objects):
        log.warning("the state knows no class of %s, so all are unknown", name)
    return DetectionProtocol({}, scored, [classes], skipped)


def _held_out(candidates: list[BoxedImage]) -> list[BoxedImage]:
    """The test split, or else the valid split. A test split is often published without boxes."""
    for split in ("test", "valid"):
        if any(image.objects for image in candidates if image.split == split):
            return [image for image in candidates if image.split == split]
    return []


def _with_spellings(data: BoxedDataset, preferred: list[str]) -> BoxedDataset:
    """Labels that differ only in case or spacing are one class, as on the robot."""
    spellings = {labels.key(label): label for label in preferred}

    def respelled(objects: list[tuple[str, Box]]) -> list[tuple[str, Box]]:
        return [(spellings.setdefault(labels.key(label), label), box) for label, box in objects]

    changed = [
        replace(image, objects=respelled(image.objects), crowds=respelled(image.crowds))
        for image in data.images
    ]
    return replace(data, images=changed)


def _spread(boxes: list[TaughtBox], count: int) -> list[TaughtBox]:
    """Boxes from evenly spaced images. An image gives a second only when all have given one."""
    by_image: dict[Path, list[TaughtBox]] = defaultdict(list)
    for box in boxes:
        by_image[box.path].append(box)
    chosen: list[TaughtBox] = []
    for turn in range(max(map(len, by_image.values()))):
        available = [own[turn] for own in by_image.values() if turn < len(own)]
        wanted = min(count - len(chosen), len(available))
        chosen += [available[round(i)] for i in np.linspace(0, len(available) - 1, wanted)]
    return chosen


def _usable_boxes(teaching: list[BoxedImage], skipped: list[str]) -> dict[str, list[TaughtBox]]:
    boxes = defaultdict(list)
    for entry in teaching:
        if entry.objects and (image := _readable(entry, skipped)) is not None:
            for label, box in entry.objects:
                try:
                    in_pixels(box, image)
                    boxes[label].append(TaughtBox(entry.path, box))
                except OwclError as error:
                    skipped.append(f"{printable(entry.path)}: {error.cause}")
    return boxes


def _scored(name: str, candidates: list[BoxedImage], skipped: list[str]) -> list[BoxedImage]:
    scored = [entry for entry in candidates if _readable(entry, skipped) is not None]
    if not any(entry.objects for entry in scored):
        raise OwclError(f"{name} has no box to score", "give its second half or test split boxes")
    return scored


def _readable(entry: BoxedImage, skipped: list[str]) -> Image | None:
    try:
        return load_image(entry.path)
    except OwclError as error:
        skipped.append(str(error))
        return None
