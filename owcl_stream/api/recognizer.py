"""Recognition and teaching in a single process, for a program that has its own frames."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

from msgspec.structs import replace

from owcl_stream.api.base import LearnerApi, Picture
from owcl_stream.api.image_streams import ImageStreams
from owcl_stream.api.input_image import AnyImage, Boxes, InputImage, batch_of, is_batch, is_file
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Head, Kind
from owcl_stream.perception.crops import Region, check_zones
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import Learned
from owcl_stream.protocol.sockets import Reply
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import Folder, State
from owcl_stream.storage.store import read_setup


class Recognizer(LearnerApi):
    """Teaches and classifies images. The `owcl` commands can use the same state."""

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
        mode = binding.mode_for(self._state, bundle, whole_frame)
        checked_zones = check_zones((zones or {}).items())
        self._embedder = embedder = Embedder(bundle, device, mode)
        self._pipeline = PerceptionPipeline(embedder.encoder, mode, finder=embedder.photos.finder)
        self._pipeline.cropper.zones = checked_zones
        self._streams = ImageStreams(self._pipeline)
        binding.bind(self._state, bundle, head, strictness, whole_frame=whole_frame)
        self._client = LocalClient(self._state, embedder)
        self._heads = HeadFileReader(self._state.head)
        self._head = self._heads.head

    @property
    def provider(self) -> Provider:
        """The provider in use: `tensorrt`, `cuda` or `cpu`."""
        return self._pipeline.encoder.provider

    @overload
    def classify(  # type: ignore[overload-overlap]  # an array or a path is iterable too
        self, image: AnyImage, boxes: Boxes = None, *, stream: str | None = None
    ) -> Prediction: ...

    @overload
    def classify(
        self,
        image: Iterable[AnyImage],
        boxes: Iterable[Boxes] | None = None,
        *,
        stream: str | None = None,
    ) -> list[Prediction]: ...

    def classify(
        self, image: Any, boxes: Any = None, *, stream: str | None = None
    ) -> Prediction | list[Prediction]:
        """Return the prediction for an image, or a list of them for a batch of images.

        `boxes` are from your own detector, as x0, y0, x1, y1 in pixels, and replace the finder's.
        A batch takes one list of boxes, or None, for each image.

        The frames of one `stream` are tracked as sightings. Without a stream, files and the images
        of a batch are each judged alone, and arrays are tracked while they show the same thing.
        """
        named = None if stream is None else self._streams.named(stream)
        gain = named.gain if named else None
        if is_batch(image):
            pictures = batch_of(image, boxes, gain)
        else:
            pictures = iter([InputImage.of(image, boxes, gain)])
        head = self._current_head()
        if named:
            predictions = self._streams.frames(pictures, head, named)
        elif is_batch(image) or is_file(image):
            predictions = self._streams.photos(pictures, head)
        else:
            return self._streams.frame_or_photo(next(pictures), head)
        return predictions if is_batch(image) else predictions[0]

    def _current_head(self) -> Head:
        head = self._heads.refresh()
        if head is not self._head and (setup := read_setup(self._state.store)):
            setup.check_bundle(self._pipeline.encoder.bundle)
        self._head = head
        return head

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
        if not embedded.clips:  # no image is readable, which is for the learner to judge
            return super()._send_batch(batch, pictures, boxes)
        receipt = self._ask(batch(clips=embedded.clips, backgrounds=embedded.backgrounds), Learned)
        return replace(receipt, skipped=embedded.skipped)
