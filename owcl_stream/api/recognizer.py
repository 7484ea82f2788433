"""Recognition and teaching in a single process, for a program that has its own frames."""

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
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.pipeline import PerceptionPipeline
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
    """Teaches and classifies RGB arrays. The `owcl` commands can use the same state."""

    def __init__(
        self,
        state: Folder | None = None,
        *,
        model: Folder | None = None,
        device: Device = "auto",
        head: Kind | None = None,
        strictness: float | None = None,
    ) -> None:
        self._state = State(state)
        bundle = binding.bundle_for(self._state, None if model is None else os.fspath(model))
        embedder = Embedder(bundle, device)
        self._pipeline, self._numbers = PerceptionPipeline(embedder.encoder), itertools.count()
        binding.bind(self._state, bundle, head, strictness)
        self._client = LocalClient(self._state, embedder)
        self._heads = HeadFileReader(self._state.head)
        self._head = self._heads.head

    @property
    def provider(self) -> Provider:
        """The provider in use: `tensorrt`, `cuda` or `cpu`."""
        return self._pipeline.encoder.provider

    def classify(self, image: Image) -> Prediction:
        """Return the prediction for one frame. Consecutive frames are tracked as sightings."""
        image = images.check_array(image)
        detections = Detections("recognizer", next(self._numbers), time.monotonic())
        (detections,) = self._pipeline.embed([self._pipeline.cropper.crop(detections, image)])
        head = self._heads.refresh()
        if head is not self._head and (setup := read_setup(self._state.store)):
            setup.check_bundle(self._pipeline.encoder.bundle)
        self._head = head
        return self._pipeline.predict(detections, head)

    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply:
        return self._client.send(request, reply)

    def _image_fields(self, pictures: Iterable[Picture]) -> dict[str, Any]:
        """Send an array as its crop, with the id that the learner would give the whole image."""
        files, ids = list[bytes](), list[str | None]()
        for picture in pictures:
            if isinstance(picture, bytes):
                files.append(picture)
                ids.append(None)
            else:
                detections, image = Detections("recognizer", 0, 0), images.check_array(picture)
                main = self._pipeline.cropper.crop(detections, image, with_ids=True).objects[0]
                files.append(images.encode(main.crop, lossless=True))
                ids.append(main.picture_id)
        return {"images": files, "picture_ids": ids}
