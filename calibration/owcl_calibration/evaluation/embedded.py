"""A data set with the embeddings that the robot's encoder gives it."""

import hashlib
import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from owcl_calibration.datasets.cropping import model_input, whole_frame_mode
from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import cache
from owcl_stream.domain.arrays import Floats, Image, Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.lessons import Sample
from owcl_stream.head.neighbours import Sketches
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.perception import cropper, crops, finder, photo, proposals
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.photo import PhotoCropper
from owcl_stream.tools import output

SEPARATOR = ": "  # in joined data sets, between the set's number and the class name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmbeddedDataset:
    """Other modules refer to a picture by its index in `pictures`, and to a class in `names`."""

    name: str
    pictures: list[Picture]
    embeddings: Floats  # (N, D)
    profile: EncoderProfile

    @cached_property
    def names(self) -> list[str]:
        return sorted({picture.label for picture in self.pictures})

    @cached_property
    def labels(self) -> Ints:
        return np.searchsorted(self.names, [picture.label for picture in self.pictures])

    @cached_property
    def test(self) -> Ints:
        return np.flatnonzero([picture.is_test for picture in self.pictures])

    @cached_property
    def train(self) -> Ints:
        return np.flatnonzero([not picture.is_test for picture in self.pictures])

    @cached_property
    def ids(self) -> list[str]:
        return [Sample(embedding).id for embedding in self.embeddings]

    def lookup(self, ids: Sequence[str]) -> Floats:
        return self.embeddings[[self._indices[id] for id in ids]]

    @cached_property
    def sketches(self) -> Sketches:
        return Sketches(self.lookup)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {id: index for index, id in enumerate(self.ids)}


def join(sets: Sequence[EmbeddedDataset]) -> EmbeddedDataset:
    """Join data sets. Classes of different sets stay distinct, even if their names are equal."""
    pictures = [
        replace(picture, label=f"{number}{SEPARATOR}{picture.label}")
        for number, data in enumerate(sets, 1)
        for picture in data.pictures
    ]
    embeddings = np.concatenate([data.embeddings for data in sets])
    name = " + ".join(data.name for data in sets)
    return EmbeddedDataset(name, pictures, embeddings, sets[0].profile)


def embed(
    name: str, pictures: list[Picture], encoder: Encoder, mode: Mode | None = None
) -> tuple[EmbeddedDataset, list[str]]:
    """Embed the readable pictures, by default whole. Also returns each other one's error."""
    mode = mode or whole_frame_mode(encoder.bundle)
    photos = PhotoCropper(encoder.size, mode, Finder(encoder) if mode == "objects" else None)
    file = cache.path(encoder.bundle, encoder.precision)
    found, skipped = cache.using(file, lambda stored: _embed(pictures, encoder, photos, stored))
    for message in skipped:
        log.warning("%s; skipped", message)
    if not found:
        raise OwclError(f"no image of {name} can be read", "check the files", "damaged")
    kept = sorted(found)
    embeddings = np.stack([found[index] for index in kept])
    pictures = [pictures[index] for index in kept]
    return EmbeddedDataset(name, pictures, embeddings, encoder.bundle.profile), skipped


def _crop_identity(encoder: Encoder, mode: Mode) -> bytes:
    """What a crop depends on besides its image. A key made of its pixels would need the finder."""
    if mode == "centre":
        return b""
    # The code that chooses and cuts the crop is included, so that an upgrade finds no stale entry.
    parts = [mode, *map(inspect.getsource, (crops, cropper, finder, photo, proposals))]
    if mode == "objects" and (manifest := encoder.bundle.manifest.finder):
        parts += [encoder.provider, *(model.sha256 for model in manifest.models.values())]
    return hashlib.sha256(" ".join(parts).encode()).digest()


def _embed(
    pictures: list[Picture], encoder: Encoder, photos: PhotoCropper, stored: cache.EmbeddingCache
) -> tuple[dict[int, Floats], list[str]]:
    found: dict[int, Floats] = {}
    waiting: list[tuple[int, bytes, Image]] = []
    identity, skipped = _crop_identity(encoder, photos.mode), []
    with output.progress() as bar:
        for index, picture in enumerate(bar.track(pictures, description="embedding")):
            try:
                key = hashlib.sha256(identity + picture.content()).digest()
                if (embedding := stored.get(key)) is None:
                    waiting.append((index, key, model_input(picture.image(), photos)))
                else:
                    found[index] = embedding
            except OwclError as error:
                skipped.append(str(error))
            if waiting and (len(waiting) == 4 * encoder.batch_size or index == len(pictures) - 1):
                indices, keys, squares = zip(*waiting, strict=True)
                stored.put(keys, embeddings := encoder.embed(squares))
                found.update(zip(indices, embeddings, strict=True))
                waiting.clear()
    return found, skipped
