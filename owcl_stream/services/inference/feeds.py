"""Reads each source in its own thread, and gathers their frames into batches."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial

from owcl_stream.domain.errors import reason
from owcl_stream.domain.events import SourceState
from owcl_stream.domain.examples import Mode
from owcl_stream.perception.cropper import Cropper
from owcl_stream.perception.detections import Detections
from owcl_stream.services.inference.skipping import DecodingBudget, FrameSkipper
from owcl_stream.services.inference.stage_timer import StageTimer
from owcl_stream.sources import decoding, images, naming
from owcl_stream.sources.frame import Damaged, Frame, SourceFailed, SourceInterrupted
from owcl_stream.sources.logins import without_secrets
from owcl_stream.sources.spec import SourceSpec

_RECONNECT_S = 1.0  # between the starts of two attempts, so that a timeout is not added to it
_READ_AHEAD, _OBJECTS_READ_AHEAD = 32, 2  # frames of a recording; the latter are kept at full size
_STAGGER = 0.4  # of a frame's time in the model, before the source's next frame may start beside it

log = logging.getLogger(__name__)


class Feed:
    """One source's queue. A live source keeps only its newest frame; a recording drops none.

    Most live frames may be dropped, so a live frame is converted and cropped only when it is taken,
    and a video is decoded only as far as the frames that are likely to be taken need.
    """

    def __init__(
        self,
        spec: SourceSpec,
        cropper: Cropper,
        changed: threading.Condition,
        budget: DecodingBudget,
    ) -> None:
        self._source = naming.open_even_if_absent(spec)
        self.name = naming.name(spec, self._source)
        self.identity = naming.identity(spec, self._source)
        self.release_1_name = naming.release_1_name(self._source)
        self.state: SourceState = "starting"
        self.error: str | None = None
        self.has_failed = False  # if so, it is not opened again
        self.is_recording = False  # set by its first frame
        self.keeps_size = False  # if so, its frames are not scaled down while they wait
        self.count = self.dropped = self.damaged = self.dropped_sightings = 0
        self.spec, self.cropper = spec, cropper
        self.has_objects = cropper.mode == "objects"  # if so, each frame builds on the one before
        self.waiting: deque[Callable[[], Detections]] = deque()
        self.in_progress = 0  # frames that were taken from `waiting`, and are not yet published
        self.job_s = 0.0  # the time that its last frame spent in the model and the head
        self.timer = StageTimer()
        self._changed = changed
        self._is_paused = False
        self._started = 0.0
        self._last_damage = ""
        self._skipper = FrameSkipper(budget, spec.fps if spec.is_on_disk else None)

    def is_pending(self) -> bool:
        return bool(self.waiting or self.in_progress)

    def is_ready(self) -> bool:
        if not (self.waiting and self.in_progress):
            return bool(self.waiting)
        due_at = self._skipper.taken_at + _STAGGER * self.job_s
        return (self.is_recording or time.monotonic() >= due_at) and not self.has_objects

    def take(self) -> Callable[[], Detections]:
        self.in_progress += 1
        self._skipper.note_taken()
        return self.waiting.popleft()

    def has_stopped(self) -> bool:
        return self.state == "ended" or self.has_failed

    def pause(self, is_paused: bool) -> None:
        """Pause or resume a recording."""
        if is_paused != self._is_paused:
            with self._changed:
                self._is_paused = is_paused
                self._changed.notify_all()

    def read(self) -> None:
        decoding.consumer.set(self._skipper)
        while not self.has_stopped():
            next_attempt = time.monotonic() + _RECONNECT_S
            try:
                frames = self._source.frames()
                while frame := self._decode(frames):
                    self._put(frame)
                self.state = "ended"
            except SourceInterrupted as error:
                if self.error != (message := self._named(str(error))):
                    log.warning("%s; trying again", message)
                self.state, self.error = "down", message
                time.sleep(max(0, next_attempt - time.monotonic()))
            except SourceFailed as error:
                self._fail(self._named(str(error)))
            except Exception as error:  # if this thread died silently, the run would hang
                message = f"{self.name} cannot be read: {without_secrets(reason(error))}"
                if self.spec.is_on_disk:
                    self._skip(message)
                    self.state = "ended"
                else:
                    self._fail(message)
            self._skipper.release()
            # After every attempt: before Python 3.11, setting the clock back extends a timed wait.
            with self._changed:
                self._changed.notify_all()

    def try_prepare(self, prepare: Callable[[], Detections]) -> Detections | None:
        try:
            return prepare()
        except Exception as error:  # each kind of source converts with a different library
            self._skip(f"a frame of {self.name} cannot be converted: {reason(error)}")
            return None

    def _named(self, message: str) -> str:
        """A source's message, changed to use the name of this feed."""
        if message.startswith(self._source.name):
            return self.name + message.removeprefix(self._source.name)
        return message if self.name == self._source.name else f"{self.name}: {message}"

    def _fail(self, message: str) -> None:
        log.error("%s; it will not be tried again", message)
        self.state, self.error, self.has_failed = "down", message, True

    def _skip(self, message: str) -> None:
        if message != self._last_damage:  # a camera may send 30 damaged frames a second
            log.warning("%s; skipped", message)
        with self._changed:
            self.damaged, self._last_damage = self.damaged + 1, message

    def _decode(self, frames: Iterator[Frame | Damaged]) -> Frame | Damaged | None:
        with self.timer.measure("decode"):
            return next(frames, None)

    def _put(self, frame: Frame | Damaged) -> None:
        if isinstance(frame, Damaged):
            self._skip(frame.message if self.spec.is_on_disk else self._named(frame.message))
            return
        is_live = frame.seconds is None or self.spec.fps is not None
        number = self.count + frame.skipped
        if frame.seconds is not None and self.spec.fps:
            self._started = self._started or time.monotonic()
            time.sleep(max(0, self._started + number / self.spec.fps - time.monotonic()))
        seconds = time.monotonic() if frame.seconds is None else frame.seconds
        detections = Detections(self.name, number, seconds, frame.file, frame.stamp)
        if not frame.still:
            detections.position_s = frame.seconds if frame.position_s is None else frame.position_s
        detections.boxes, detections.is_photo = frame.boxes, frame.still
        if self.spec.reuse and (self.spec.fps or not frame.still):
            detections.pace = "live" if is_live else "video"
        has_objects = self.cropper.mode == "objects" or frame.boxes is not None
        limit = _OBJECTS_READ_AHEAD if has_objects else _READ_AHEAD
        prepare, ready = partial(self._prepare, frame, detections, is_live), None
        if not is_live and not (ready := self.try_prepare(prepare)):
            return
        with self._changed:
            if is_live:
                self.dropped += len(self.waiting) + frame.skipped
                self.waiting.clear()
            else:
                self.is_recording = self._skipper.is_recording = True
                self._changed.wait_for(lambda: len(self.waiting) < limit and not self._is_paused)
            self.waiting.append((lambda: ready) if ready else prepare)
            self.count = self._skipper.count = number + 1
            self.has_objects = has_objects
            if self.state == "down":
                log.info("%s is sending frames again", self.name)
            self.state, self.error = "running", None
            self._changed.notify_all()

    def _prepare(self, frame: Frame, detections: Detections, is_live: bool) -> Detections:
        with self.timer.measure("crop"):
            image = frame.image
            self.cropper.crop(detections, image, may_reuse=is_live and self.spec.reuse)
            if not (is_live or detections.has_objects or self.keeps_size):
                detections.picture = images.shrink(image)  # many are queued
            return detections


class Feeds:
    def __init__(self, specs: Sequence[SourceSpec], size: int, mode: Mode = "centre") -> None:
        self._changed = threading.Condition()
        self.budget = DecodingBudget()
        self.all = [
            Feed(s, Cropper(size, mode, s.region, s.zones), self._changed, self.budget)
            for s in specs
        ]
        self._round_robin = deque(self.all)
        names = naming.numbered([feed.name for feed in self.all])  # a file may be given twice
        former_names = naming.numbered([feed.release_1_name for feed in self.all])
        for feed, name, former_name in zip(self.all, names, former_names, strict=True):
            feed.name, feed.release_1_name = name, former_name
        self._by_name = dict(zip(names, self.all, strict=True))

    def of(self, detections: Detections) -> Feed:
        return self._by_name[detections.source]

    def start(self) -> None:
        for feed in self.all:
            threading.Thread(target=feed.read, name=feed.name, daemon=True).start()

    def are_finished(self) -> bool:
        return all(feed.has_stopped() and not feed.is_pending() for feed in self.all)

    def any_waiting(self) -> bool:
        return any(feed.is_ready() for feed in self.all)

    def wait(self, until: Callable[[], bool], timeout_s: float) -> None:
        """Block until `until()` is true. It is checked on each new frame, and on each `wake`."""
        with self._changed:
            self._changed.wait_for(until, timeout_s)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def cropped(self, max_frames: int, pool: Executor | None = None) -> list[Detections]:
        """Take waiting frames from each source in turn, and crop them. Damaged ones are skipped."""
        feeds, preparers = list[Feed](), list[Callable[[], Detections]]()
        with self._changed:
            while len(feeds) < max_frames and self.any_waiting():
                self._round_robin.rotate(-1)
                if (feed := self._round_robin[-1]).is_ready():
                    feeds.append(feed)
                    preparers.append(feed.take())
            self._changed.notify_all()
        frames = list((pool.map if pool and feeds[1:] else map)(Feed.try_prepare, feeds, preparers))
        for feed, detections in zip(feeds, frames, strict=True):
            feed.in_progress -= detections is None
        return [detections for detections in frames if detections]
