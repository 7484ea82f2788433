"""The pictures of a source's last frames, within a fixed amount of memory."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_box
from owcl_stream.domain.events import Prediction
from owcl_stream.sources import images

_MIB = 2**20
_MIN_FRAMES, _MAX_FRAMES = 2, 256  # of one buffer, whatever their size
_SAMPLE_INTERVAL_S = 1.0


@dataclass(frozen=True)
class KeptFrame:
    prediction: Prediction
    region: Box  # in the frame's pixels
    picture: Image  # it may be scaled down

    def in_picture(self, box: Box) -> Box:
        return as_box(np.multiply(box, self.picture.shape[1] / self.prediction.width))

    def box_of(self, sighting: str) -> Box | None:
        boxes = (found.box for found in self.prediction.objects if found.sighting == sighting)
        return next(boxes, None)


class _FrameBuffer:
    def __init__(self, max_bytes: int) -> None:
        self.frames = deque[KeptFrame]()
        self._max_bytes, self._bytes = max_bytes, 0

    def add(self, frame: KeptFrame) -> None:
        self.frames.append(frame)
        self._bytes += frame.picture.nbytes
        while len(self.frames) > (_MIN_FRAMES if self._bytes > self._max_bytes else _MAX_FRAMES):
            self._bytes -= self.frames.popleft().picture.nbytes


class RecentPictures:
    """The newest frames are kept whole, and earlier ones scaled down.

    Frames with an event, and one frame in each second, are kept for longest.
    """

    def __init__(self) -> None:
        self._whole = _FrameBuffer(12 * _MIB)
        self._scaled = _FrameBuffer(24 * _MIB)
        self._sampled = _FrameBuffer(18 * _MIB)
        self._next_sample_at = 0.0

    def add(self, frame: KeptFrame, smaller: Image, now: float) -> None:
        """`smaller` is the same picture, which the pipeline may have scaled down already."""
        self._whole.add(frame)
        self._scaled.add(scaled := replace(frame, picture=images.shrink(smaller)))
        if frame.prediction.events or now >= self._next_sample_at:
            self._sampled.add(scaled)
            self._next_sample_at = now + _SAMPLE_INTERVAL_S

    def numbered(self, number: int, captured_at: float | None) -> KeptFrame | None:
        for frame in self._newest_first():
            is_its_time = captured_at in (None, frame.prediction.captured_at)
            if frame.prediction.frame == number and is_its_time:
                return frame
        return None

    def showing(self, sighting: str, until: float) -> KeptFrame | None:
        """The last frame with this sighting up to a time, or else the first one after it."""
        frames = [frame for frame in self._newest_first() if frame.box_of(sighting)]
        earlier = [frame for frame in frames if frame.prediction.captured_at <= until]
        return next(iter(earlier or frames[::-1]), None)

    def _newest_first(self) -> Iterator[KeptFrame]:
        for buffer in (self._whole, self._scaled, self._sampled):
            yield from reversed(buffer.frames)
