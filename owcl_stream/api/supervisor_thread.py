"""Watching a pipeline's processes from a thread, so that the program is free to block."""

import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from owcl_stream.domain.errors import OwclError, Stale
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State

_POLL_S = 0.05


class _Closed(Exception):
    pass


class Backlog:
    """The predictions of recordings that the program has yet to read. They wait for it."""

    def __init__(self) -> None:
        self.unwritten, self.dropped = Counter[str](), Counter[str]()
        self._queues = defaultdict[str, deque[Prediction]](deque)
        self._lock = threading.Lock()

    def write(self, prediction: Prediction) -> None:
        with self._lock:
            self._queues[prediction.source].append(prediction)
            self.unwritten[prediction.source] += 1

    def check(self) -> None:
        """Writing to memory does not fail."""

    check_complete = check

    def take(self, source: str | None) -> Prediction | None:
        """The oldest prediction of this source, or of any."""
        with self._lock:
            queues = [own for name, own in self._queues.items() if own and source in (None, name)]
            if not queues:
                return None
            prediction = min(queues, key=lambda queue: queue[0].published_at).popleft()
            self.unwritten[prediction.source] -= 1
            return prediction


class SupervisorThread:
    def __init__(self, supervisor: Supervisor, sources: Sequence[SourceSpec], state: State) -> None:
        self._control_address = state.address("control")
        self._control: sockets.Server | None = None  # once inference has exited
        self.backlog = None if any(spec.is_live for spec in sources) else Backlog()
        self._source_count = len(sources)
        self._supervisor, self._changed = supervisor, threading.Condition()
        supervisor.writers = [self.backlog] if self.backlog else []
        self._latest: dict[str, Prediction] = {}  # by source
        self._error: Exception | None = None
        self._is_closed = False
        self._thread = threading.Thread(target=self._watch, name="owcl", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Whether the sources have ended, their sightings are stored, and inference has exited."""
        return self._supervisor.has_ended

    def heartbeats(self) -> list[Heartbeat]:
        return list(self._supervisor.heartbeats.values())

    def check(self) -> None:
        """Raise the error that ended the pipeline, if there is one."""
        if self._error:
            raise self._error

    def wait_until_started(self, streams: Collection[str]) -> None:
        """Wait for each process, and until each source but these has a frame or an error."""
        supervisor = self._supervisor
        supervisor.start_all()

        def is_started() -> bool:
            for child in supervisor.children:
                if child.is_in_a_crash_loop:
                    cause = f"the {child.name} process does not start"
                    raise OwclError(cause, "see the log above", "failed")
            beats = self.heartbeats()
            is_tried = (
                beat.source in (*streams, *self._latest) or beat.state in ("down", "ended")
                for beat in beats
            )
            are_up = self.has_ended or all(child.is_up for child in supervisor.children)
            return len(beats) == self._source_count and all(is_tried) and are_up

        self._wait(is_started)

    def wait_for_the_end(self) -> None:
        for _ in self.unread_predictions(None, math.inf):
            pass

    def prediction_of(self, source: str, frame_id: str, timeout_s: float) -> Prediction | None:
        """Wait for the prediction of the frame that was pushed with this id."""

        def has_come() -> bool:
            latest = self._latest.get(source)
            return bool(latest and latest.stamp and latest.stamp.frame_id == frame_id)

        return self._latest[source] if self._wait(has_come, time.monotonic() + timeout_s) else None

    def unread_predictions(self, source: str | None, deadline: float) -> Iterator[Prediction]:
        """Yield the backlog's predictions, until the sources end or the deadline passes."""
        names = [beat.source for beat in self.heartbeats()]
        if source not in (None, *names):
            hint = f"choose from {', '.join(map(repr, names))}"
            raise OwclError(f"the pipeline has no source {source!r}", hint, "not_found")
        while time.monotonic() < deadline and not self._is_closed:
            with self._changed:
                has_ended = self._has_source_ended(source)  # first, or the last might be missed
                prediction = self.backlog and self.backlog.take(source)
                if not (prediction or has_ended):
                    self.check()
                    self._changed.wait(_POLL_S)
            if prediction:
                yield prediction
            elif has_ended:
                self._check_sources(source)
                return

    def close(self) -> None:
        self._is_closed = True
        self._thread.join()

    def _has_source_ended(self, source: str | None) -> bool:
        """One source may end while another waits for its own reader."""
        if source is None or self._source_count == 1:
            return self.has_ended
        beat = self._supervisor.heartbeats[source]
        return beat.state == "ended" or beat.failed

    def _check_sources(self, source: str | None) -> None:
        for beat in self.heartbeats():
            if source in (None, beat.source) and beat.failed:
                raise Stale(str(beat.error))
            if source in (None, beat.source) and beat.damaged and not beat.frames:
                raise OwclError(f"{beat.source} cannot be read", "see the log above", "damaged")

    def _wait(self, until: Callable[[], bool], deadline: float = math.inf) -> bool:
        with self._changed:
            while not until():
                self.check()
                if self._is_closed or time.monotonic() >= deadline:
                    return False
                self._changed.wait(_POLL_S)
        return True

    def _watch(self) -> None:
        try:
            with suppress(_Closed):
                while True:  # the learner and the console go on after the sources have ended
                    for prediction in self._supervisor.predictions(on_watch=self._on_watch):
                        with self._changed:
                            self._latest[prediction.source] = prediction
                            self._changed.notify_all()
        except Exception as error:  # the program gets it from its next call
            self._error = error
        finally:
            if self._control:
                self._control.close()

    def _on_watch(self) -> None:
        if self._is_closed:
            raise _Closed
        if self.has_ended and not self._control:
            self._control = sockets.Server(
                self._control_address, requests.ToInference, self._answer
            )
        if self._control:
            self._control.serve(0)

    def _answer(self, request: requests.ToInference) -> replies.Sources:
        """Answer in place of inference, or every client would wait for its whole timeout."""
        if isinstance(request, requests.GetSources):
            return replies.Sources([replies.SourceStatus(b, None, None) for b in self.heartbeats()])
        if isinstance(request, requests.FindSource):
            return replies.Sources([])
        raise OwclError("the sources have ended", code="not_found")
