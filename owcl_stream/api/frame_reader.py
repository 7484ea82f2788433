"""Gives files and cameras to a perception pipeline, for commands that run without inference."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Head
from owcl_stream.perception.crops import WHOLE_FRAME
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.views import ViewSelector
from owcl_stream.protocol.requests import View
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.spec import SourceSpec

# For teaching, a video is sampled five times a second at first, and more and more sparsely after
# 20 seconds, so that one hour costs about 600 frames.
_MIN_INTERVAL_S, _INTERVAL_FRACTION = 0.2, 0.01
_FRAME_TIMEOUT_S = 15

log = logging.getLogger(__name__)


class FrameReader:
    def __init__(self, pipeline: PerceptionPipeline) -> None:
        self.skipped: list[str] = []  # the error of each file that could not be read
        self._pipeline = pipeline

    def predictions(self, sources: Iterable[Files], head: Head) -> Iterator[Prediction]:
        """Yield a prediction for every frame of every source, in order."""
        frames = (frame for source in sources for frame in self._read(source, source.name))
        for detections in self._pipeline.embed(frames):
            if detections.frame == 0:  # a new source begins
                self._pipeline.trackers.clear()
            yield self._pipeline.predict(detections, head)

    def clips(self, files: Iterable[Path]) -> Iterator[list[View]]:
        """Yield the views of each readable file: its image, or varied frames of its video."""
        frames = (
            frame
            for number, file in enumerate(files)
            for frame in self._read(Files(file), str(number), for_teaching=True)
        )
        for _, clip in itertools.groupby(self._pipeline.embed(frames), lambda frame: frame.source):
            yield self._views(clip)

    def record(self, source: SourceSpec, seconds: float) -> list[View]:
        """Return varied views from the next `seconds` of a source."""
        return self._views(self._read_live(source, seconds))

    def _read(self, source: Files, name: str, for_teaching: bool = False) -> Iterator[Detections]:
        numbers, due_s = itertools.count(), 0.0
        for frame in source.frames():
            if isinstance(frame, Damaged):
                log.warning("%s; skipped", frame.message)
                self.skipped.append(frame.message)
            elif (seconds := frame.seconds or 0.0) >= due_s or not for_teaching:
                due_s = seconds + max(_MIN_INTERVAL_S, _INTERVAL_FRACTION * seconds)
                detections = Detections(name, next(numbers), seconds, frame.file)
                yield self._pipeline.cropper.crop(detections, frame.image, with_ids=for_teaching)

    def _read_live(self, source: SourceSpec, seconds: float) -> Iterator[Detections]:
        cropper = self._pipeline.cropper
        region = source.region if cropper.region == WHOLE_FRAME else cropper.region
        feeds = Feeds([replace(source, region=region, fps=None, reuse=False)], cropper.size)
        (feed,) = feeds.all
        feeds.start()
        first, last_frame_at = None, time.monotonic()
        while not feeds.are_finished():
            feeds.wait(feeds.any_waiting, timeout_s=0.1)
            for detections in feeds.cropped(1):
                feed.in_progress -= 1
                first, last_frame_at = first or detections, time.monotonic()
                if detections.seconds - first.seconds >= seconds:
                    return
                yield from self._pipeline.embed([detections])
            if time.monotonic() - last_frame_at > _FRAME_TIMEOUT_S:
                cause = feed.error or f"{feed.name} gave no frame for {_FRAME_TIMEOUT_S} s"
                raise OwclError(cause, None if feed.error else "check the source", "unavailable")
        if feed.has_failed:
            raise Reported(str(feed.error))

    def _views(self, frames: Iterable[Detections]) -> list[View]:
        views = ViewSelector(self._pipeline.encoder.bundle)
        for detections in frames:
            views.offer(*detections.objects)
        return views.encoded()
