"""The whole loop inside one program, for one that has its own frames."""

import itertools
import os
import time
from collections.abc import Iterable
from typing import Any

from owcl_stream.api.base import LearnerApi, Picture
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Kind
from owcl_stream.perception.crops import crop, picture_id
from owcl_stream.perception.tracker import Shot, Tracker
from owcl_stream.protocol import requests
from owcl_stream.protocol.sockets import Reply
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.sources import images
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import Folder, State
from owcl_stream.storage.store import read_setup


class Recognizer(LearnerApi):
    """Teaches and classifies RGB arrays. It shares its state with the verbs and the pipeline."""

    def __init__(
        self,
        state: Folder | None = None,
        *,
        model: Folder | None = None,
        device: Device = "auto",
        head: Kind | None = None,
        strictness: float | None = None,
    ) -> None:
        place = State(state)
        bundle = binding.bundle_for(place, None if model is None else os.fspath(model))
        embedder = Embedder(bundle, device)
        self._encoder = embedder.encoder
        binding.bind(place, bundle, head, strictness)
        self._link, self._heads = LocalClient(place, embedder), HeadFileReader(place.head)
        self._state, self._head = place, self._heads.head
        self._watch, self._numbers = Tracker("recognizer", bundle), itertools.count()

    @property
    def provider(self) -> Provider:
        """`tensorrt`, `cuda` or `cpu`: the one really in use."""
        return self._encoder.provider

    def classify(self, image: Image) -> Prediction:
        """The prediction for one frame. Frames given one after another form sightings."""
        picture = crop(images.check_array(image), self._encoder.size)
        shot = Shot(next(self._numbers), picture, time.monotonic())
        embeddings, head = self._encoder.embed([shot.crop]), self._heads.refresh()
        if head is not self._head and (setup := read_setup(self._state.store)):
            setup.check_bundle(self._encoder.bundle)
        self._head = head
        return self._watch.predict(shot, embeddings[0], head.classify(embeddings)[0], head)

    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply:
        return self._link.send(request, reply)

    def _pictures(self, pictures: Iterable[Picture]) -> dict[str, Any]:
        """An array is sent as its crop, with the id that the learner would give the whole."""
        files, ids = list[bytes](), list[str | None]()
        for picture in pictures:
            if isinstance(picture, bytes):
                files.append(picture)
                ids.append(None)
            else:
                image = images.check_array(picture)
                files.append(images.encode(crop(image, self._encoder.size), lossless=True))
                ids.append(picture_id(image))
        return {"images": files, "picture_ids": ids}
