"""A data set as the robot's backbone sees it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import cache
from owcl_stream.domain.arrays import Floats, Image, Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import Sample
from owcl_stream.head.neighbours import Sketches
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.tools import output

SEPARATOR = ": "  # in joined data, after the number of a class's own set

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedded:
    """Elsewhere a picture is its place in `pictures`, and a class its place in `names`."""

    name: str
    pictures: list[Picture]
    embeddings: Floats  # (N, D)
    unrelated_cosine: float = 0.0  # the bundle's

    @cached_property
    def names(self) -> list[str]:
        return sorted({one.label for one in self.pictures})

    @cached_property
    def labels(self) -> Ints:
        return np.searchsorted(self.names, [one.label for one in self.pictures])

    @cached_property
    def test(self) -> Ints:
        return np.flatnonzero([one.is_test for one in self.pictures])

    @cached_property
    def train(self) -> Ints:
        return np.flatnonzero([not one.is_test for one in self.pictures])

    @cached_property
    def ids(self) -> list[str]:
        return [Sample(embedding).id for embedding in self.embeddings]

    def lookup(self, ids: Sequence[str]) -> Floats:
        return self.embeddings[[self._places[one] for one in ids]]

    @cached_property
    def sketches(self) -> Sketches:
        return Sketches(self.lookup)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {one: place for place, one in enumerate(self.ids)}


def join(sets: Sequence[Embedded]) -> Embedded:
    """Classes of different sets stay apart, even where their names are equal."""
    pictures = [
        replace(one, label=f"{number}{SEPARATOR}{one.label}")
        for number, data in enumerate(sets, 1)
        for one in data.pictures
    ]
    embeddings = np.concatenate([data.embeddings for data in sets])
    return Embedded(
        " + ".join(data.name for data in sets), pictures, embeddings, sets[0].unrelated_cosine
    )


def embed(name: str, pictures: list[Picture], backbone: Encoder) -> tuple[Embedded, list[str]]:
    """The pictures that can be read, and why each of the others cannot."""
    file = cache.path(backbone.bundle, backbone.precision)
    found, skipped = cache.using(file, lambda known: _embed(pictures, backbone, known))
    for message in skipped:
        log.warning("%s; skipped", message)
    if not found:
        raise OwclError(f"no image of {name} can be read; check the files")
    kept = sorted(found)
    embeddings, floor = (
        np.stack([found[at] for at in kept]),
        backbone.bundle.manifest.unrelated_cosine,
    )
    return Embedded(name, [pictures[at] for at in kept], embeddings, floor), skipped


def _embed(
    pictures: list[Picture], backbone: Encoder, known: cache.Cache
) -> tuple[dict[int, Floats], list[str]]:
    found: dict[int, Floats] = {}
    waiting: list[tuple[int, bytes, Image]] = []
    skipped = []
    with output.progress() as bar:
        for at, picture in enumerate(bar.track(pictures, description="embedding")):
            try:
                key = cache.key(picture.content())
                if (embedding := known.get(key)) is None:
                    waiting.append((at, key, crop(picture.image(), backbone.size)))
                else:
                    found[at] = embedding
            except OwclError as error:
                skipped.append(str(error))
            if waiting and (len(waiting) == 4 * backbone.batch_size or at == len(pictures) - 1):
                places, keys, crops = zip(*waiting, strict=True)
                known.put(keys, embeddings := backbone.embed(crops))
                found.update(zip(places, embeddings, strict=True))
                waiting.clear()
    return found, skipped
