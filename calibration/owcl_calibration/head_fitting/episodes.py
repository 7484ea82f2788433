"""Simulated teaching on training images: some classes are taught, and all are asked about.

Each class is cut in two halves, one to teach from and one to ask about. It is cut once in file
order, which separates sessions, and once by appearance, which imitates new light and poses.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_stream.domain.arrays import Ints, unit
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Examples
from owcl_stream.head import scene

Item = TypeVar("Item")
Condition = Literal["plain", "marked", "adapted"]  # with marked unknowns, or with a scene

# The numbers of classes, with 0 for half of them, and of images for each.
_CASES = (
    *((1, 1), (1, 3), (1, 10), (2, 2), (2, 10), (3, 5), (5, 1)),
    *((5, 3), (5, 10), (10, 2), (10, 10), (0, 2), (0, 5), (0, 30)),
)
_DRAWS: dict[Condition, int] = {"plain": 2, "marked": 1, "adapted": 1}  # of a case, for each cut
_MAX_TAUGHT_CLASSES, _MAX_MARKED_CLASSES = 50, 8
_KNOWN_QUERIES, _UNKNOWN_QUERIES = 60, 100
_MIN_CLASSES, _MIN_IMAGES = 4, 4


@dataclass(frozen=True)
class Episode:
    classes: list[Examples]
    views: list[str]  # of the scene
    asked: Ints


def training_images(
    name: str, pictures: Sequence[Picture], max_classes: int | None, max_images: int | None
) -> list[Picture]:
    """The training images, thinned evenly. The test images are never used."""
    classes: dict[str, list[Picture]] = {}
    for picture in pictures:
        if not picture.is_test:
            classes.setdefault(picture.label, []).append(picture)
    kept = _thinned(sorted(classes), max_classes)
    if len(kept := [label for label in kept if len(classes[label]) >= _MIN_IMAGES]) < _MIN_CLASSES:
        hint = f"give {_MIN_CLASSES} or more classes with {_MIN_IMAGES} training images each"
        raise OwclError(f"{name} is too small to fit a head on", hint)
    return [picture for label in kept for picture in _thinned(classes[label], max_images)]


def _thinned(items: list[Item], limit: int | None) -> list[Item]:
    count = min(limit or len(items), len(items))
    return [items[index * len(items) // count] for index in range(count)]


def draw(data: EmbeddedDataset, condition: Condition) -> Iterator[Episode]:
    rng = random.Random(condition)
    for number, (teachable, askable) in enumerate(_cuts(data)):
        views = []
        if condition == "adapted":  # half of the classes are in the scene, and half are new to it
            seen = [index for own in rng.sample(teachable, len(teachable) // 2) for index in own]
            size = scene.MAX_SAMPLES // (1, 1, 1, 4)[number]
            views = [data.ids[index] for index in _sample(seen, size, rng)]
        for count, images in _CASES * _DRAWS[condition]:
            count = min(count or len(teachable) // 2, len(teachable) - 2, _MAX_TAUGHT_CLASSES)
            order = rng.sample(range(len(teachable)), len(teachable))
            taught, others = order[:count], order[count:]
            marked = others[: rng.randint(1, min(_MAX_MARKED_CLASSES, len(others) // 2))]
            names = {}  # by sample, so that a repeated picture has one class; "" if marked
            for label in [*taught, *(marked if condition == "marked" else ())]:
                for index in _sample(teachable[label], images, rng):
                    names[data.ids[index]] = data.names[label] if label in taught else ""
            asked = [
                *_sample([i for label in taught for i in askable[label]], _KNOWN_QUERIES, rng),
                *_sample([i for label in others for i in askable[label]], _UNKNOWN_QUERIES, rng),
            ]
            yield Episode(_classes(names), views, np.array(asked))


def _sample(items: list[int], limit: int, rng: random.Random) -> list[int]:
    return rng.sample(items, min(limit, len(items)))


def _classes(names: dict[str, str]) -> list[Examples]:
    samples = defaultdict(list)
    for id, name in names.items():
        samples[name].append((id,))
    return [Examples(n, "named" if n else "unknown", tuple(own)) for n, own in samples.items()]


def _cuts(data: EmbeddedDataset) -> Iterator[tuple[list[list[int]], list[list[int]]]]:
    """Four pairs of halves to teach from and to ask about, each a list of pictures by class."""
    in_order = [np.flatnonzero(data.labels == label) for label in range(len(data.names))]
    by_appearance = []
    for own in in_order:
        points = unit(data.embeddings[own])
        component = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0][:, 0]
        by_appearance.append(own[np.argsort(component * np.sign(component[0]))])
    for classes in (in_order, by_appearance):
        first = [own[: len(own) // 2].tolist() for own in classes]
        second = [own[len(own) // 2 :].tolist() for own in classes]
        yield first, second
        yield second, first
