"""Checking and embedding the images and samples that a client sends."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any

from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import checked_box
from owcl_stream.domain.embeddings import checked, unpacked
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.lessons import NO_EMBEDDING, Sample, description_id
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.photo import PhotoCropper, background_frames
from owcl_stream.perception.text_encoder import TextEncoder
from owcl_stream.perception.views import as_view
from owcl_stream.protocol import requests
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.sources import images
from owcl_stream.storage.store import Setup


def samples(views: Iterable[requests.View], setup: Setup) -> list[Sample]:
    size = setup.manifest.embedding_size
    return [
        Sample(checked(view.embedding, size), view.image, view.file, view.id, token=view.token)
        for view in views
    ]


def descriptions(request: requests.Describe) -> dict[str, str]:
    """The text of each class, by its name. A name that is given twice counts once."""
    names = {labels.key(name): name for name in map(labels.clean, request.labels)}.values()
    if request.text is not None and not request.text.strip():
        raise OwclError("the description is empty", "give some words, or leave it out")
    text = request.text and labels.clean(request.text, requests.MAX_DESCRIPTION)
    return {name: text or name for name in names}


@dataclass
class EmbeddedBatch:
    """The images or descriptions, and the shared samples, of a request."""

    samples: list[Sample] = field(default_factory=list)  # descriptions
    clips: list[list[requests.View]] = field(default_factory=list)  # or those of a kept recording
    backgrounds: list[requests.View] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    shared: dict[str, Sample] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # the cause, by a shared sample's id
    words: Floats | None = None  # to search for


def is_slow(request: requests.ToLearner, bundle: Bundle) -> bool:
    """Whether an encoder has to run for this request."""
    is_foreign = (sample.fingerprint != bundle.manifest.fingerprint for sample in _shared(request))
    has_images = isinstance(request, requests.Batch) and bool(request.images)
    is_search = isinstance(request, requests.ListSeen) and bool(request.text)
    return has_images or is_search or isinstance(request, requests.Describe) or any(is_foreign)


def _shared(request: requests.ToLearner) -> list[requests.SharedSample]:
    if isinstance(request, requests.Batch):
        return [sample for sighting in request.shared for sample in sighting]
    return request.samples if isinstance(request, requests.Receive) else []


class Embedder:
    """Embeds a request's images and words. Each encoder is loaded when it is first needed."""

    def __init__(self, bundle: Bundle, device: Device, mode: Mode = "centre") -> None:
        self.bundle, self._device, self.mode = bundle, device, mode

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.bundle, self._device, backlog=None if self.mode == "objects" else 1)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.encoder)

    @cached_property
    def photos(self) -> PhotoCropper:
        return PhotoCropper(
            self.encoder.size, self.mode, self.finder if self.mode == "objects" else None
        )

    @cached_property
    def _text_encoder(self) -> TextEncoder:
        return TextEncoder.of(self.bundle)

    def embed_text(self, text: str) -> Floats:
        return self._text_encoder.embed(text, self.bundle.manifest.embedding_size)

    def embed(self, request: requests.ToLearner) -> EmbeddedBatch:
        embedded = EmbeddedBatch()
        if isinstance(request, requests.Batch):
            is_named = isinstance(request, requests.Teach)
            embedded = self.embed_pictures(request.images, request.files, request.boxes, is_named)
        if isinstance(request, requests.Describe):
            for text in descriptions(request).values():
                id = description_id(text)
                embedded.samples.append(Sample(self.embed_text(text), None, text, id))
        if isinstance(request, requests.ListSeen) and request.text:
            embedded.words = self.embed_text(labels.clean(request.text, requests.MAX_DESCRIPTION))
        for sample in _shared(request):
            self._take_shared(sample, embedded)
        return embedded

    def embed_pictures(
        self,
        pictures: Sequence[Image | bytes],
        files: Sequence[str] = (),
        boxes: Sequence[Any] = (),
        with_background: bool = False,
    ) -> EmbeddedBatch:
        """A clip for each picture, which is an array or an image file."""
        embedded = EmbeddedBatch()
        frames = background_frames(len(pictures)) if with_background else ()
        for index, (picture, file, box) in enumerate(zip_longest(pictures, files, boxes)):
            if isinstance(picture, bytes):
                try:
                    picture = images.decode(io.BytesIO(picture), file or f"image {index + 1}")
                except OwclError as error:
                    embedded.skipped.append(str(error))
                    continue
            own = [] if box is None else [checked_box(box, picture.shape[1::-1])]
            (taken,), others = self.photos.crop_all(picture, own, index in frames)
            taken.file = file
            self.encoder.fill_in([taken, *others])
            embedded.clips.append([as_view(taken)])
            embedded.backgrounds += map(as_view, others)
        return embedded

    def _take_shared(self, sample: requests.SharedSample, embedded: EmbeddedBatch) -> None:
        """Add a shared sample. Another bundle's embedding is not used, but kept for a migration."""
        manifest, foreign, image = self.bundle.manifest, None, None
        try:
            is_own = sample.fingerprint == manifest.fingerprint
            embedding = unpacked(sample.embedding, manifest.embedding_size if is_own else None)
            if not is_own:
                embedding, foreign = NO_EMBEDDING, (sample.fingerprint, sample.embedding)
                if sample.image:
                    image = images.decode(io.BytesIO(sample.image), "its image")
        except OwclError as error:
            embedded.refused[sample.id] = str(error)
            return
        if image is not None:
            (embedding,) = self.encoder.embed([crop(image, manifest.preprocessing.size)])
        elif foreign and sample.text and manifest.text:
            embedding = self.embed_text(sample.text)
        text = sample.text or None
        embedded.shared[sample.id] = Sample(
            embedding, sample.image, text, sample.id, foreign, sample.token or None
        )
