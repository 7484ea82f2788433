"""Sources read side by side, each in a thread, and their frames gathered into batches."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import reason
from owcl_stream.domain.events import SourceState
from owcl_stream.perception.crops import crop
from owcl_stream.perception.motion_gate import MotionGate
from owcl_stream.perception.tracker import Shot
from owcl_stream.services.inference.stages import Stages
from owcl_stream.sources import images, naming
from owcl_stream.sources.frame import Damaged, Failed, Frame, Interrupted
from owcl_stream.sources.logins import without_secrets
from owcl_stream.sources.spec import SourceSpec

_RECONNECT_S = 1.0  # from the start of one try to the next, so that a time-out is not added to it
_READ_AHEAD = 32  # frames of a recording
_NOT_YET = np.zeros((0, 0, 3), np.uint8)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Taken:
    feed: "Feed"
    shot: Shot
    picture: Image  # the whole frame

    def done(self) -> None:
        self.feed.under_way -= 1


class Feed:
    """A live source keeps its newest frame and counts the others. A recording waits its turn.

    Most live frames may be dropped, so one is only converted and cropped once it is taken.
    """

    def __init__(self, spec: SourceSpec, size: int, changed: threading.Condition) -> None:
        self._source = naming.open_even_if_absent(spec)
        self.name = naming.name(spec, self._source)
        self.identity = naming.identity(spec, self._source)
        self.release_1_name = naming.release_1_name(self._source)
        self.state: SourceState = "starting"
        self.error: str | None = None
        self.has_failed = False  # then it stays down
        self.is_recording = False  # known from its first frame on
        self.count = self.dropped = self.damaged = self.dropped_sightings = 0
        self.spec, self.region = spec, spec.region
        self.waiting: deque[Callable[[], Taken]] = deque()
        self.under_way = 0  # frames that were taken, and are not yet `done`
        self.stages = Stages()
        self._stillness = MotionGate()
        self._size, self._changed = size, changed
        self._is_paused = False
        self._started = 0.0
        self._last_damage = ""

    def is_pending(self) -> bool:
        return bool(self.waiting or self.under_way)

    def is_finished(self) -> bool:
        return (self.state == "ended" or self.has_failed) and not self.is_pending()

    def pause(self, is_paused: bool) -> None:
        """Hold a recording back, or let it go on."""
        if is_paused != self._is_paused:
            with self._changed:
                self._is_paused = is_paused
                self._changed.notify_all()

    def read(self) -> None:
        while self.state != "ended" and not self.has_failed:
            next_try = time.monotonic() + _RECONNECT_S
            try:
                frames = self._source.frames()
                while frame := self._decode(frames):
                    self._put(frame)
                self.state = "ended"
            except Interrupted as error:
                if self.error != (message := self._named(str(error))):
                    log.warning("%s; trying again", message)
                self.state, self.error = "down", message
                time.sleep(max(0, next_try - time.monotonic()))
            except Failed as error:
                self._fail(self._named(str(error)))
            except Exception as error:  # a thread that died unseen would leave the run hanging
                message = f"{self.name} cannot be read: {without_secrets(reason(error))}"
                if self.spec.is_on_disk:
                    self._skip(message)
                    self.state = "ended"
                else:
                    self._fail(message)
            # At each try: before Python 3.11 a timed wait lasts longer if the clock is set back.
            with self._changed:
                self._changed.notify_all()

    def unless_spoilt(self, prepare: Callable[[], Taken]) -> Taken | None:
        try:
            return prepare()
        except Exception as error:  # each kind of source converts with a library of its own
            self._skip(f"a frame of {self.name} cannot be converted: {reason(error)}")
            return None

    def _named(self, message: str) -> str:
        """A source's own message, with the name that the pipeline has for the source."""
        if message.startswith(self._source.name):
            return self.name + message.removeprefix(self._source.name)
        return message if self.name == self._source.name else f"{self.name}: {message}"

    def _fail(self, message: str) -> None:
        log.error("%s; it is not tried again", message)
        self.state, self.error, self.has_failed = "down", message, True

    def _skip(self, message: str) -> None:
        if message != self._last_damage:  # a camera may spoil thirty frames a second
            log.warning("%s; skipped", message)
        with self._changed:
            self.damaged, self._last_damage = self.damaged + 1, message

    def _decode(self, frames: Iterator[Frame | Damaged]) -> Frame | Damaged | None:
        with self.stages.timing("decode"):
            return next(frames, None)

    def _put(self, frame: Frame | Damaged) -> None:
        if isinstance(frame, Damaged):
            self._skip(frame.message if self.spec.is_on_disk else self._named(frame.message))
            return
        is_live = frame.seconds is None or self.spec.fps is not None
        if frame.seconds is not None and self.spec.fps:
            self._started = self._started or time.monotonic()
            time.sleep(max(0, self._started + self.count / self.spec.fps - time.monotonic()))
        seconds = time.monotonic() if frame.seconds is None else frame.seconds
        shot = Shot(self.count, _NOT_YET, seconds, frame.file, frame.stamp)
        prepare, ready = partial(self._prepare, frame, shot, is_live), None
        if not is_live and not (ready := self.unless_spoilt(prepare)):
            return
        with self._changed:
            if is_live:
                self.dropped += len(self.waiting)
                self.waiting.clear()
            else:
                self.is_recording = True
                self._changed.wait_for(
                    lambda: len(self.waiting) < _READ_AHEAD and not self._is_paused
                )
            self.waiting.append((lambda: ready) if ready else prepare)
            self.count += 1
            if self.state == "down":
                log.info("%s gives frames again", self.name)
            self.state, self.error = "running", None
            self._changed.notify_all()

    def _prepare(self, frame: Frame, shot: Shot, is_live: bool) -> Taken:
        with self.stages.timing("crop"):
            square = crop(picture := frame.image, self._size, self.region)
            may_reuse = is_live and self.spec.reuse
            is_reused = may_reuse and self._stillness.is_still(square, shot.captured_monotonic)
            picture = picture if is_live else images.shrink(picture)  # many of these wait
            return Taken(self, replace(shot, crop=square, is_reused=is_reused), picture)


_Claim = tuple[Feed, Callable[[], Taken]]


class Feeds:
    def __init__(self, specs: Sequence[SourceSpec], size: int) -> None:
        self._changed = threading.Condition()
        self.all = [Feed(spec, size, self._changed) for spec in specs]
        self._turns = deque(self.all)
        names = naming.numbered([feed.name for feed in self.all])  # two regions of one file, say
        former_names = naming.numbered([feed.release_1_name for feed in self.all])
        for feed, name, former_name in zip(self.all, names, former_names, strict=True):
            feed.name, feed.release_1_name = name, former_name

    def start(self) -> None:
        for feed in self.all:
            threading.Thread(target=feed.read, name=feed.name, daemon=True).start()

    def are_finished(self) -> bool:
        return all(feed.is_finished() for feed in self.all)

    def any_waiting(self) -> bool:
        return any(feed.waiting for feed in self.all)

    def wait(self, until: Callable[[], bool], timeout_s: float) -> None:
        """`until` is asked again with each new frame, and at each `wake`."""
        with self._changed:
            self._changed.wait_for(until, timeout_s)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def cropped(self, most: int, pool: Executor | None = None) -> list[Taken]:
        """Up to `most` waiting frames, less those that turn out to be no image."""
        batch = self._claim(most)
        spread = pool.map if pool and len(batch) > 1 else map
        frames = list(spread(lambda claim: claim[0].unless_spoilt(claim[1]), batch))
        for (feed, _), frame in zip(batch, frames, strict=True):
            feed.under_way -= frame is None
        return [frame for frame in frames if frame]

    def _claim(self, most: int) -> list[_Claim]:
        """From each source in turn."""
        batch: list[_Claim] = []
        with self._changed:
            while len(batch) < most and self.any_waiting():
                self._turns.rotate(-1)
                if (feed := self._turns[-1]).waiting:
                    feed.under_way += 1
                    batch.append((feed, feed.waiting.popleft()))
            self._changed.notify_all()
        return batch
