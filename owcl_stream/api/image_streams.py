"""Which of a `Recognizer`'s images share a history of tracks and votes."""

import itertools
import reprlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from msgspec.structs import replace

from owcl_stream.api.input_image import InputImage
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.presence import Presence
from owcl_stream.head.base import Head
from owcl_stream.perception.crops import resized
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.sources.gain import AutoGain

_DEFAULT_SOURCE = "recognizer"
_MAX_STREAMS = 256  # beyond this, the one that has been unused for longest is forgotten
_CELLS = 8  # on each side of a thumbnail
# Of any cell, in levels out of 255. Consecutive frames of YCB-Video differ by up to 20, and
# different objects on the same turntable by 29 or more.
_MAX_CELL_CHANGE = 24


@dataclass
class ImageStream:
    source: str  # as its predictions show it
    key: str  # in the perception pipeline
    numbers: Iterator[int] = field(default_factory=itertools.count)
    presence: Presence = field(default_factory=Presence)
    gain: AutoGain = field(default_factory=AutoGain)


class ImageStreams:
    def __init__(self, pipeline: PerceptionPipeline) -> None:
        self._pipeline = pipeline
        self._photos = ImageStream(_DEFAULT_SOURCE, "photos")
        self._default = ImageStream(_DEFAULT_SOURCE, "default")
        self._named: dict[str, ImageStream] = {}  # the most recently used last
        self._last_thumbnail: Image = np.zeros((_CELLS, _CELLS, 3), np.uint8)

    def photos(self, pictures: Iterable[InputImage], head: Head) -> list[Prediction]:
        """Judge each picture alone."""
        numbered = zip(pictures, self._photos.numbers, strict=False)
        predictions = self._predict(self._photos, numbered, head, is_photo=True)
        return [Presence().with_events(prediction) for prediction in predictions]

    def named(self, name: str) -> ImageStream:
        """The stream with this name, which is new if it has not been used."""
        if not isinstance(name, str):
            raise OwclError(f"{reprlib.repr(name)} cannot name a stream", "give a string")
        stream = self._named.pop(name, None) or ImageStream(name, f"stream {name}")
        self._named[name] = stream
        if len(self._named) > _MAX_STREAMS:
            self._pipeline.reset(self._named.pop(next(iter(self._named))).key)
        return stream

    def frames(
        self, pictures: Iterable[InputImage], head: Head, stream: ImageStream
    ) -> list[Prediction]:
        """Judge the pictures as the stream's next frames."""
        predictions = self._predict(stream, zip(pictures, stream.numbers, strict=False), head)
        return [stream.presence.with_events(prediction) for prediction in predictions]

    def frame_or_photo(self, picture: InputImage, head: Head) -> Prediction:
        """Judge a picture that may or may not be the next frame of one camera.

        Earlier pictures may outvote its own verdicts only if it looks like the one before it.
        """
        stream, thumbnail = self._default, resized(picture.pixels, _CELLS, _CELLS)
        looks_the_same = cv2.absdiff(thumbnail, self._last_thumbnail).max() <= _MAX_CELL_CHANGE
        self._last_thumbnail = thumbnail
        numbered = [(picture, next(stream.numbers))]
        (prediction,) = self._predict(stream, numbered, head)
        if _is_outvoted(prediction) and not looks_the_same:
            (prediction,) = self._predict(stream, numbered, head, is_photo=True)
        return stream.presence.with_events(prediction)

    def _predict(
        self,
        stream: ImageStream,
        numbered: Iterable[tuple[InputImage, int]],
        head: Head,
        is_photo: bool = False,
    ) -> list[Prediction]:
        def frames() -> Iterator[Detections]:
            for picture, number in numbered:
                frame = Detections(stream.key, number, time.monotonic(), picture.file)
                frame.boxes, frame.is_photo = picture.boxes, is_photo
                yield self._pipeline.cropper.crop(frame, picture.pixels)

        predictions = self._pipeline.predictions(frames(), head)
        return [replace(prediction, source=stream.source) for prediction in predictions]


def _is_outvoted(prediction: Prediction) -> bool:
    return any(
        (found.steady_status, found.steady_label) != (found.status, found.label)
        for found in prediction.objects
    )
