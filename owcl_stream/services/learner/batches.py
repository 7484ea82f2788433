"""From what a client sent to samples that are safe to learn from."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import NO_EMBEDDING, Sample
from owcl_stream.perception.crops import crop, picture_id
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import requests
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.sources import images
from owcl_stream.storage.store import Setup, as_embedding

_LEAST_SIZE, _MOST_SIZE = 1e-12, 1e12  # of an embedding's numbers; their squares must fit a float32


def samples(views: Iterable[requests.View], setup: Setup) -> list[Sample]:
    size = setup.manifest.embedding_size
    return [Sample(checked(one.embedding, size), one.image, one.file, one.id) for one in views]


def checked(numbers: ArrayLike, size: int) -> Floats:
    embedding = np.asarray(numbers, np.float64)
    if len(embedding) != size:
        raise OwclError(
            f"an embedding has {len(embedding)} numbers, but its bundle's have {size}",
            "embed with the state's bundle",
        )
    if not _LEAST_SIZE < np.abs(embedding).max() < _MOST_SIZE:
        raise OwclError("an embedding holds NaN or infinity, or is zero", "send the model's own")
    return embedding.astype(np.float32)


def unpacked(blob: bytes, size: int | None) -> Floats:
    """A shared sample's embedding. Another bundle's may have any size."""
    if not blob or len(blob) % 4:
        raise OwclError("an embedding is no row of float32")
    return checked(as_embedding(blob), size or len(blob) // 4)


@dataclass
class EmbeddedBatch:
    """The images and the shared samples of a request."""

    samples: list[Sample] = field(default_factory=list)
    clips: list[list[requests.View]] = field(default_factory=list)  # of a kept recording
    skipped: list[str] = field(default_factory=list)
    shared: dict[str, Sample] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # the cause, by a shared sample's id

    def usable(self, sighting: list[requests.SharedSample]) -> list[Sample]:
        return [self.shared[one.id] for one in sighting if len(self.shared[one.id].embedding)]


def is_slow(request: requests.ToLearner, bundle: Bundle) -> bool:
    """Whether the model has to run for it."""
    is_foreign = (one.fingerprint != bundle.manifest.fingerprint for one in _shared(request))
    return bool(isinstance(request, requests.Batch) and request.images) or any(is_foreign)


def _shared(request: requests.ToLearner) -> list[requests.SharedSample]:
    if isinstance(request, requests.Batch):
        return [sample for sighting in request.shared for sample in sighting]
    return request.samples if isinstance(request, requests.Receive) else []


class Embedder:
    """Opens the model only when an image needs it."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.bundle, self._device = bundle, device

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.bundle, self._device, backlog=1)

    def embed(self, request: requests.ToLearner) -> EmbeddedBatch:
        embedded = EmbeddedBatch()
        if isinstance(request, requests.Batch):
            self._embed_images(request, embedded)
        for one in _shared(request):
            self._adopt(one, embedded)
        return embedded

    def _embed_images(self, batch: requests.Batch, embedded: EmbeddedBatch) -> None:
        crops, names, ids = [], [], []
        given = zip_longest(batch.images, batch.files, batch.picture_ids)
        for number, (file, name, id) in enumerate(given, 1):
            try:
                image = images.decode(io.BytesIO(file), name or f"image {number}")
            except OwclError as error:
                embedded.skipped.append(str(error))
            else:
                crops.append(crop(image, self.bundle.manifest.preprocessing.size))
                names.append(name)
                ids.append(id or picture_id(image))
        if crops:
            jpegs = map(images.encode, crops)
            embedded.samples = list(map(Sample, self.encoder.embed(crops), jpegs, names, ids))

    def _adopt(self, one: requests.SharedSample, embedded: EmbeddedBatch) -> None:
        """Another bundle's embedding never counts here. It is kept, for a migration to that one."""
        manifest, foreign, square = self.bundle.manifest, None, None
        try:
            is_own = one.fingerprint == manifest.fingerprint
            embedding = unpacked(one.embedding, manifest.embedding_size if is_own else None)
            if not is_own:
                embedding, foreign = NO_EMBEDDING, (one.fingerprint, one.embedding)
                square = self._crop(one.image, "its image") if one.image else None
        except OwclError as error:
            embedded.refused[one.id] = str(error)
            return
        if square is not None:
            (embedding,) = self.encoder.embed([square])
        embedded.shared[one.id] = Sample(embedding, one.image, None, one.id, foreign)

    def _crop(self, file: bytes, name: str) -> Image:
        return crop(images.decode(io.BytesIO(file), name), self.bundle.manifest.preprocessing.size)
