"""The supervisor: the table of the pipeline's processes, and the loop that watches them."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from filelock import Timeout

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.settings import ConsoleSettings, InferenceSettings, LearnerSettings
from owcl_stream.services.supervisor.managed_process import ManagedProcess, WatchdogTimeouts
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.storage.store import required_setup

# With live sources, inference starts up to this long before the others; longer with a finder.
_START_DELAY_S, _OBJECTS_START_DELAY_S = 3, 5
_WATCH_EVERY_S = 0.05
_STALE_S = 10  # a source that gives no prediction for this long is unhealthy


class Output(Protocol):
    """Takes predictions without blocking. Recordings pause while it has many `unwritten`."""

    unwritten: Counter[str]  # by source
    dropped: Counter[str]

    def write(self, prediction: Prediction) -> None: ...

    def check(self) -> None: ...

    def check_complete(self) -> None: ...


class Supervisor:
    def __init__(self, children: Sequence[ManagedProcess], subscriber: Subscriber) -> None:
        self.heartbeats: dict[str, Heartbeat] = {}  # the latest, by source
        self.last_prediction_at: dict[str, float] = {}  # by source
        self.writers: Sequence[Output] = []
        self.has_ended = False  # inference has exited, and all that it published has come
        self.children, self._subscriber = children, subscriber

    def predictions(self, on_watch: Callable[[], None] = lambda: None) -> Iterator[Prediction]:
        """Yield every prediction, until the sources have ended and every line is written.

        The processes are watched only while this is iterated, so the caller must not block.
        """
        ended, due = False, 0.0
        while True:
            if time.monotonic() >= due:
                ended = any([child.poll() for child in self.children])  # noqa: C419
                due = time.monotonic() + _WATCH_EVERY_S
                on_watch()
                for writer in self.writers:
                    writer.check()
            event = self._subscriber.receive(_WATCH_EVERY_S, self._unwritten)
            if isinstance(event, Prediction):
                if not self.last_prediction_at:  # inference is ready, so start the others now
                    self.start_all()
                    for child in self.children:  # the caller's next step may wait for the learner
                        child.poll()
                self.last_prediction_at[event.source] = time.monotonic()
                for writer in self.writers:
                    writer.write(event)
                yield event
            elif event:
                self.heartbeats[event.source] = event
            elif ended:
                self.has_ended = True
                if not any(map(self._unwritten, self.last_prediction_at)):
                    return

    def start_all(self) -> None:
        """Start the processes that would otherwise wait for inference."""
        for child in self.children:
            child.start_at = min(child.start_at, time.monotonic())

    def is_flowing(self, source: str) -> bool:
        silent_s = time.monotonic() - self.last_prediction_at.get(source, -float("inf"))
        return silent_s < _STALE_S and not self.heartbeats[source].failed

    def problems(self) -> list[str]:
        """Describe each problem in one line. The list is empty if the pipeline is healthy."""
        found = []
        for child in self.children:
            if child.is_in_a_crash_loop:
                found.append(f"the {child.name} process is in a crash loop")
            elif child.timeouts and not child.is_up:
                found.append(f"the {child.name} process is starting")
        if not (heartbeats := list(self.heartbeats.values())):
            return found or ["the sources are starting"]
        return found + [
            beat.error or f"{beat.source} has given no frame for {_STALE_S} s"
            for beat in heartbeats
            if beat.failed or (beat.state != "ended" and not self.is_flowing(beat.source))
        ]

    def dropped_predictions(self, source: str) -> int:
        """How many of a source's predictions are missing from the slowest output."""
        dropped = max((writer.dropped[source] for writer in self.writers), default=0)
        return self._subscriber.missed[source] + dropped

    def _unwritten(self, source: str) -> int:
        return max((writer.unwritten[source] for writer in self.writers), default=0)

    @property
    def damaged(self) -> int:
        return sum(heartbeat.damaged for heartbeat in self.heartbeats.values())


@contextmanager
def supervise(
    state: State,
    bundle: Bundle,
    device: Device,
    sources: list[SourceSpec],
    console: ConsoleSettings | None = None,
    bridges: Mapping[str, object] | None = None,
    video: Path | None = None,
) -> Iterator[Supervisor]:
    """Run the pipeline's processes. The learner answers until the exit, even after sources end.

    `bridges` holds each bridge's settings, by the name of its package in `services.bridges`.
    """
    folder, is_replay = str(state.folder), all(source.is_on_disk for source in sources)
    bridges = bridges or {}
    is_live = all(source.is_live for source in sources)
    awaited = [name for name in ("mqtt", "ros") if name in bridges and not is_live]
    setup = required_setup(state.store)
    inference = InferenceSettings(
        folder,
        str(bundle.folder),
        device,
        sources,
        awaited,
        setup.mode,
        save=str(video) if video else None,
        records=setup.retention.is_on,
    )
    children = [  # stopped in reverse, so that the learner gets inference's last sightings
        ManagedProcess(
            "learner",
            LearnerSettings(folder, device),
            WatchdogTimeouts(idle_s=10, busy_s=300),  # adapting a large state takes minutes
            must_start=is_replay,  # without a learner, a camera still runs on the last saved head
        ),
        ManagedProcess(
            "inference",
            inference,
            WatchdogTimeouts(idle_s=4, busy_s=4),  # waiting for a hung GPU also keeps a core busy
            must_start=True,
            may_restart=not is_replay,  # files would play twice
            may_end=True,
        ),
        *([ManagedProcess("console", console, fds=[console.listener])] if console else []),
        *(ManagedProcess(f"bridges.{name}", settings) for name, settings in bridges.items()),
    ]
    delay_s = _OBJECTS_START_DELAY_S if setup.mode == "objects" else _START_DELAY_S
    with ExitStack() as stack:
        try:
            stack.enter_context(state.pipeline_lock().acquire(timeout=1))
        except Timeout:
            cause = f"a pipeline is running on {folder} already"
            raise OwclError(cause, "stop it, or use another --state", "in_use") from None
        subscriber = Subscriber(state.address("predictions"), "supervisor")
        stack.enter_context(closing(subscriber))
        for child in children:
            stack.callback(child.stop)
            if child.name != "inference" and is_live:
                child.start_at = time.monotonic() + delay_s
        yield Supervisor(children, subscriber)
