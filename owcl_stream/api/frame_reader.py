"""Gives files and cameras to a perception pipeline, for commands that run without inference."""

import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from owcl_stream.domain.boxes import as_box
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Head
from owcl_stream.perception.crops import WHOLE_FRAME, region_box
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.photo import PhotoCropper, background_frames
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.scenes import with_scene
from owcl_stream.perception.views import ViewSelector, as_view
from owcl_stream.protocol.requests import View
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources import files
from owcl_stream.sources.datasets.annotations import BoxedImage
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Damaged, Frame
from owcl_stream.sources.spec import SourceSpec

# For teaching, a video is sampled five times a second at first, and more and more sparsely after
# 20 seconds, so that one hour costs about 600 frames.
_MIN_INTERVAL_S, _INTERVAL_FRACTION = 0.2, 0.01
_FRAME_TIMEOUT_S = 15
_MAX_REGIONS = 128

log = logging.getLogger(__name__)


class FrameReader:
    def __init__(self, pipeline: PerceptionPipeline) -> None:
        self.skipped: list[str] = []  # the error of each file that could not be read
        self._pipeline, self._backgrounds = pipeline, list[View]()

    def predictions(self, sources: Iterable[Files], head: Head) -> Iterator[Prediction]:
        """Yield a prediction for every frame of every source, in order."""
        frames = (
            self._cropped(frame, source.name, number)
            for source in sources
            for number, frame in enumerate(self._read(source.frames()))
        )
        return self._pipeline.predictions(frames, head)

    def clips(self, paths: Sequence[Path], with_background: bool = False) -> Iterator[list[View]]:
        """Yield the views of each readable file: its image, or varied frames of its video."""
        chosen = background_frames(len(paths)) if with_background else ()
        crops = (
            (number, main)
            for number, path in enumerate(paths)
            for main in self._main_objects(self._sampled(path), number in chosen)
        )
        for _, clip in itertools.groupby(self._embedded(crops), lambda pair: pair[0]):
            yield self._views(main for _, main in clip)

    def boxed(self, image: BoxedImage, with_background: bool) -> Iterator[tuple[str, View]]:
        """Yield the label and the view of each box of a data set's image."""
        for frame in self._read(files.read(image.path)):
            scale = (pixels := frame.image).shape[1::-1] * 2
            boxes = [as_box(np.multiply(box, scale)) for _, box in image.objects]
            objects, others = self._pipeline.photos.crop_all(pixels, boxes, with_background)
            self._add_backgrounds(others)
            self._pipeline.encoder.fill_in(objects)
            for (label, _), detection in zip(image.objects, objects, strict=True):
                yield label, as_view(replace(detection, file=frame.file))

    def record(self, source: SourceSpec, seconds: float, with_background: bool) -> list[View]:
        """Return varied views from the next `seconds` of a source."""
        photos = self._pipeline.photos
        photos = replace(photos, region=source.region) if photos.region == WHOLE_FRAME else photos
        latest = deque[Frame](maxlen=1)  # the frame that is being cropped

        def frames() -> Iterator[Frame]:
            for frame in self._read_live(source, seconds):
                latest.append(frame)
                yield frame

        views, scene = ViewSelector(self._pipeline.encoder.bundle), None
        for main in self._main_objects(frames(), with_background, photos):
            self._pipeline.encoder.fill_in([main])
            views.offer(main)
            if main.token and not scene:  # it was found, and is not the whole region
                picture = latest[0].image
                scene = picture, region_box(picture, photos.region), main.box
        return with_scene(views.encoded(), *scene) if scene else views.encoded()

    def take_backgrounds(self) -> list[View]:
        """The backgrounds of what has been read since the last call."""
        taken, self._backgrounds = self._backgrounds, []
        return taken

    def _read(self, frames: Iterable[Frame | Damaged]) -> Iterator[Frame]:
        for frame in frames:
            if isinstance(frame, Damaged):
                log.warning("%s; skipped", frame.message)
                self.skipped.append(frame.message)
            else:
                yield frame

    def _cropped(self, frame: Frame, source: str, number: int) -> Detections:
        detections = Detections(source, number, frame.seconds or 0.0, frame.file)
        detections.is_photo = frame.still
        if not frame.still:
            detections.pace, detections.position_s = "video", frame.position_s
        return self._pipeline.cropper.crop(detections, frame.image)

    def _sampled(self, path: Path) -> Iterator[Frame]:
        due_s = -math.inf
        for frame in self._read(files.read(path)):
            if (seconds := frame.seconds or 0.0) >= due_s:
                interval_s = max(_MIN_INTERVAL_S, _INTERVAL_FRACTION * seconds)
                due_s = seconds + interval_s - 1e-6  # or rounding would skip the frame that is due
                yield frame

    def _main_objects(
        self, frames: Iterable[Frame], with_background: bool, photos: PhotoCropper | None = None
    ) -> Iterator[Detection]:
        """One object through these frames. The first frame that has it gives the background.

        A frame with no object counts only if none has one, as in a video of a texture.
        """
        photos, token = photos or self._pipeline.photos, None
        regions = deque[Detection](maxlen=_MAX_REGIONS)
        for frame in frames:
            (main,), others = photos.crop_all(frame.image, (), with_background and not token, token)
            self._add_backgrounds(others)
            main.file, token = frame.file, main.token or token
            if main.token or not photos.finder:
                yield main
            else:
                regions.append(main)
        yield from () if token else regions

    def _add_backgrounds(self, others: list[Detection]) -> None:
        self._pipeline.encoder.fill_in(others)
        self._backgrounds += map(as_view, others)

    def _embedded(self, crops: Iterable[tuple[int, Detection]]) -> Iterator[tuple[int, Detection]]:
        crops, encoder = iter(crops), self._pipeline.encoder
        while batch := list(itertools.islice(crops, encoder.batch_size)):
            encoder.fill_in([detection for _, detection in batch])
            yield from batch

    def _read_live(self, source: SourceSpec, seconds: float) -> Iterator[Frame]:
        fps = None if source.is_on_disk else source.fps  # a recording is not played in real time
        feeds = Feeds([structs.replace(source, fps=fps)], self._pipeline.encoder.size)
        (feed,) = feeds.all
        feed.keeps_size = True  # the views are cut from the frames at their full size
        feeds.start()
        first, last_frame_at = None, time.monotonic()
        while not feeds.are_finished():
            feeds.wait(feeds.any_waiting, timeout_s=0.1)
            for detections in feeds.cropped(1):
                feed.in_progress -= 1
                first, last_frame_at = first or detections, time.monotonic()
                if detections.seconds - first.seconds >= seconds:
                    return
                if detections.picture is not None:
                    yield Frame(detections.picture, file=detections.file)
            if time.monotonic() - last_frame_at > _FRAME_TIMEOUT_S:
                cause = feed.error or f"{feed.name} gave no frame for {_FRAME_TIMEOUT_S} s"
                raise OwclError(cause, None if feed.error else "check the source", "unavailable")
        if feed.has_failed:
            raise Reported(str(feed.error))

    def _views(self, objects: Iterable[Detection]) -> list[View]:
        views = ViewSelector(self._pipeline.encoder.bundle)
        for detection in objects:
            views.offer(detection)
        return views.encoded()
