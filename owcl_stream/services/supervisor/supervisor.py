"""The supervisor: the table of the pipeline's processes, and the loop that watches them."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager

from filelock import Timeout

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.protocol.sockets import Subscriber
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.settings import ConsoleSettings, InferenceSettings, LearnerSettings
from owcl_stream.services.supervisor.managed_process import ManagedProcess, WatchdogTimeouts
from owcl_stream.services.supervisor.prediction_writer import PredictionWriter
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State

_HEAD_START_S = 3  # at most, for which a live pipeline's inference has the cores to itself
_WATCH_EVERY_S = 0.05


class Supervisor:
    def __init__(self, children: Sequence[ManagedProcess], subscriber: Subscriber) -> None:
        self.heartbeats: dict[str, Heartbeat] = {}  # the latest of each source
        self.heard_at: dict[str, float] = {}  # when each source last gave a prediction
        self.journals: list[PredictionWriter] = []  # recordings wait for these
        self.children, self._subscriber = children, subscriber

    def predictions(self, on_watch: Callable[[], None] = lambda: None) -> Iterator[Prediction]:
        """Every prediction, until the sources have ended and the journals have written them all.

        The processes are watched while this is read, so give it to nothing that may block.
        """
        ended, due = False, 0.0
        while True:
            if time.monotonic() >= due:
                ended = any([child.has_ended() for child in self.children])  # noqa: C419
                due = time.monotonic() + _WATCH_EVERY_S
                on_watch()
                for journal in self.journals:
                    journal.check()
            event = self._subscriber.receive(_WATCH_EVERY_S, self._unwritten)
            if isinstance(event, Prediction):
                if not self.heard_at:
                    self._end_head_start()
                self.heard_at[event.source] = time.monotonic()
                for journal in self.journals:
                    journal.write(event)
                yield event
            elif event:
                self.heartbeats[event.source] = event
            elif ended and not any(map(self._unwritten, self.heard_at)):
                return

    def dropped_predictions(self, source: str) -> int:
        """How many of a source's predictions the slowest journal lacks."""
        dropped = max((journal.dropped[source] for journal in self.journals), default=0)
        return self._subscriber.missed[source] + dropped

    def _unwritten(self, source: str) -> int:
        return max((journal.unwritten[source] for journal in self.journals), default=0)

    def _end_head_start(self) -> None:
        for child in self.children:
            child.start_at = min(child.start_at, time.monotonic())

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
) -> Iterator[Supervisor]:
    """The learner answers for as long as this lasts, even when the sources have ended.

    `bridges` holds the settings of each by its name in `owcl_stream.services.bridges`.
    """
    folder, is_replay = str(state.folder), all(source.is_on_disk for source in sources)
    is_live = all(source.is_live for source in sources)
    awaited = [one for one in ("mqtt", "ros") if one in (bridges or {}) and not is_live]
    children = [  # stopped in reverse, so that the learner gets inference's last sightings
        ManagedProcess(
            "learner",
            LearnerSettings(folder, device),
            WatchdogTimeouts(idle_s=10, busy_s=300),  # adapting a large state takes minutes
            must_start=is_replay,  # a camera is better watched with the last head than not at all
        ),
        ManagedProcess(
            "inference",
            InferenceSettings(folder, str(bundle.folder), device, sources, awaited),
            WatchdogTimeouts(idle_s=4, busy_s=4),  # waiting for a GPU that hangs keeps a core busy
            must_start=True,
            may_restart=not is_replay,  # files would play twice
            may_end=True,
        ),
        *([ManagedProcess("console", console, shares=[console.listener])] if console else []),
        *(ManagedProcess(f"bridges.{one}", settings) for one, settings in (bridges or {}).items()),
    ]
    with ExitStack() as stack:
        try:
            stack.enter_context(state.pipeline_lock().acquire(timeout=1))
        except Timeout:
            raise OwclError(
                f"a pipeline is running on {folder} already; stop it, or use another --state"
            ) from None
        subscriber = Subscriber(state.address("predictions"), "supervisor")
        stack.enter_context(closing(subscriber))
        for child in children:
            stack.callback(child.stop)
            if child.name != "inference" and is_live:
                child.start_at = time.monotonic() + _HEAD_START_S
        yield Supervisor(children, subscriber)
