"""Recognition and teaching in a single process, for a program that has its own frames."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace
from numpy.typing import ArrayLike

from owcl_stream.api.base import LearnerApi, Picture
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, checked_box
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Kind
from owcl_stream.perception.crops import Region, check_zones
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import Learned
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
        whole_frame: bool | None = None,
        zones: Mapping[str, Region] | None = None,
    ) -> None:
        self._state = State(state)
        bundle = binding.bundle_for(self._state, None if model is None else os.fspath(model))
        mode, zones = (
            binding.mode_for(self._state, bundle, whole_frame),
            check_zones((zones or {}).items()),
        )
        self._embedder = embedder = Embedder(bundle, device, mode)
        self._pipeline = PerceptionPipeline(embedder.encoder, mode, finder=embedder.photos.finder)
        self._pipeline.cropper.zones, self._numbers = zones, itertools.count()
        binding.bind(self._state, bundle, head, strictness, whole_frame=whole_frame)
        self._client = LocalClient(self._state, embedder)
        self._heads = HeadFileReader(self._state.head)
        self._head = self._heads.head

    @property
    def provider(self) -> Provider:
        """The provider in use: `tensorrt`, `cuda` or `cpu`."""
        return self._pipeline.encoder.provider

    def classify(self, image: Image, boxes: Iterable[ArrayLike] | None = None) -> Prediction:
        """Return the prediction for one frame. Consecutive frames are tracked as sightings.

        `boxes` are from your own detector, as x0, y0, x1, y1 in pixels, and replace the finder's.
        """
        image = images.check_array(image)
        detections = Detections("recognizer", next(self._numbers), time.monotonic())
        detections.boxes = None if boxes is None else [checked_box(box) for box in boxes]
        head = self._heads.refresh()
        if head is not self._head and (setup := read_setup(self._state.store)):
            setup.check_bundle(self._pipeline.encoder.bundle)
        self._head = head
        return next(
            self._pipeline.predictions([self._pipeline.cropper.crop(detections, image)], head)
        )

    def _ask(self, request: requests.ToLearner, reply: type[Reply]) -> Reply:
        return self._client.send(request, reply)

    def _send_batch(
        self,
        batch: Callable[..., requests.ToLearner],
        pictures: list[Picture],
        boxes: list[Box | None],
    ) -> Learned:
        """Crop and embed here, as whole frames would soon be too large for one message."""
        probe = batch(images=[b""] * len(pictures))  # it refuses too many, before any work
        is_named = isinstance(probe, requests.Teach)
        embedded = self._embedder.embed_pictures(pictures, (), boxes, is_named)
        if embedded.skipped and not embedded.clips:
            raise OwclError("; ".join(embedded.skipped[:8]), code="damaged")
        receipt = self._ask(batch(clips=embedded.clips, backgrounds=embedded.backgrounds), Learned)
        return replace(receipt, skipped=embedded.skipped)
