"""What inference can tell about itself: heartbeats, and the answers on its control socket."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from owcl_stream.arrays import Floats
from owcl_stream.backbone.session import Backbone
from owcl_stream.errors import OwclError
from owcl_stream.inference.feeds import Feed, Feeds
from owcl_stream.inference.sightings import Shot, Views
from owcl_stream.wire import replies, requests
from owcl_stream.wire.events import Heartbeat, Prediction
from owcl_stream.wire.headfile import Follower
from owcl_stream.wire.sockets import Pending

MOST_RECORDED_VIEWS = 64
_HEARTBEAT_S = 1.0
_RATE_WINDOW_S = 5.0


@dataclass
class _Tally:
    frames: int = 0
    latest: Prediction | None = None
    latest_monotonic: float = 0.0
    times: deque[float] = field(default_factory=lambda: deque(maxlen=256))
    recordings: list[Views] = field(default_factory=list)


class Control:
    """The main loop tells it of each frame; another thread answers the socket from it."""

    def __init__(self, feeds: Feeds, backbone: Backbone, heads: Follower) -> None:
        self._tallies = {feed: _Tally() for feed in feeds.all}
        self._backbone, self._heads = backbone, heads
        self._lock = threading.Lock()
        self._next_heartbeat = 0.0

    def note(self, feed: Feed, shot: Shot, embedding: Floats, prediction: Prediction) -> None:
        with self._lock:
            tally = self._tallies[feed]
            tally.frames += 1
            tally.latest, tally.latest_monotonic = prediction, shot.captured_monotonic
            tally.times.append(time.monotonic())
            for views in tally.recordings:
                views.offer(shot, embedding)

    def heartbeats(self, final: bool = False) -> Iterator[Heartbeat]:
        """One for each source, if they are due."""
        if final or time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_S
            for feed in self._tallies:
                yield self._status(feed, final).heartbeat

    def answer(self, request: requests.ToInference) -> replies.Sources | Pending:
        if isinstance(request, requests.Record):
            return self._record(request)
        return replies.Sources([self._status(feed) for feed in self._tallies])

    def _status(self, feed: Feed, final: bool = False) -> replies.SourceStatus:
        with self._lock:
            tally, now = self._tallies[feed], time.monotonic()
            times = [moment for moment in tally.times if now - moment < _RATE_WINDOW_S]
            heartbeat = Heartbeat(
                source=feed.name,
                state="ended" if final else "running" if feed.waiting else feed.state,
                frames=tally.frames,
                dropped=feed.dropped,
                damaged=feed.damaged,
                fps=round((len(times) - 1) / (times[-1] - times[0]), 1) if times[1:] else 0.0,
                provider=self._backbone.provider,
                precision=self._backbone.precision,
                head_version=self._heads.head.version,
                error=feed.error,
            )
            age_s = now - tally.latest_monotonic if tally.latest else None
            return replies.SourceStatus(heartbeat, tally.latest, age_s)

    def _record(self, request: requests.Record) -> Pending:
        tallies = {feed.name: tally for feed, tally in self._tallies.items()}
        if request.source not in tallies:
            raise OwclError(f"the pipeline has no source {request.source!r}; see `owcl status`")
        recordings = tallies[request.source].recordings
        views = Views(self._backbone.bundle, MOST_RECORDED_VIEWS)
        end = time.monotonic() + request.seconds
        with self._lock:
            recordings.append(views)

        def finish() -> replies.Recording | None:
            if time.monotonic() < end:
                return None
            with self._lock:
                recordings.remove(views)
            return replies.Recording([clip] if (clip := views.encoded()) else [])

        return finish
