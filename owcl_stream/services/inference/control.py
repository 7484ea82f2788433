"""What inference can tell about its sources: heartbeats, and the answers on its control socket."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Message, Prediction
from owcl_stream.perception.crops import check_region
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.tracker import Views
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.sockets import Pending
from owcl_stream.services.inference.feeds import Feed, Feeds
from owcl_stream.services.inference.recent import Moment, Recent
from owcl_stream.sources import images, naming
from owcl_stream.sources.logins import without_secrets
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.regions import Regions

MAX_RECORDED_VIEWS = 64
_MOST_CAPTURED_VIEWS = 32
_MAX_KEPT_CAPTURES, _MAX_PREVIEWS = 8, 6
_PREVIEW_QUALITY = 75
_HEARTBEAT_S = 1.0
_RATE_WINDOW_S = 5.0

log = logging.getLogger(__name__)


@dataclass
class _SourceCounts:
    frames: int = 0
    reused: int = 0
    latest: Prediction | None = None
    latest_monotonic: float = 0.0
    times: deque[float] = field(default_factory=lambda: deque(maxlen=256))
    recordings: list[Views] = field(default_factory=list)
    recent: Recent = field(default_factory=Recent)


class Control:
    """The main loop tells it of each frame; another thread answers the socket from it."""

    def __init__(
        self, feeds: Feeds, encoder: Encoder, heads: HeadFileReader, regions: Regions
    ) -> None:
        self._region_keys = _recall_regions(feeds, regions)
        self._tallies = {feed: _SourceCounts() for feed in feeds.all}
        self._encoder, self._heads, self._regions = encoder, heads, regions
        self._lock = threading.Lock()
        self._next_heartbeat = 0.0
        self._captures = deque[tuple[str, replies.Recording]](maxlen=_MAX_KEPT_CAPTURES)

    def note(self, feed: Feed, moment: Moment, picture: Image) -> None:
        with self._lock:
            tally = self._tallies[feed]
            tally.frames += 1
            tally.reused += moment.shot.is_reused
            tally.latest, tally.latest_monotonic = moment.prediction, moment.shot.captured_monotonic
            tally.times.append(time.monotonic())
            tally.recent.add(moment, picture)
            for views in tally.recordings:
                views.offer(moment.shot, moment.embedding)

    def heartbeats(self, final: bool = False) -> Iterator[Heartbeat]:
        """One for each source, if they are due."""
        if final or time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_S
            for feed in self._tallies:
                yield self._status(feed, final).heartbeat

    def answer(self, request: requests.ToInference) -> Message | Pending:
        match request:
            case requests.FindSource():
                found = (
                    feed
                    for feed in self._tallies
                    if naming.is_same(feed.identity, request.identity)
                )
                return replies.Sources([self._status(feed) for feed in found])
            case requests.Record():
                return self._record(request)
            case requests.GetPreview():
                return self._preview(self._feed(request.source))
            case requests.Capture():
                return self._capture(request)
            case requests.GetRecording():
                return self._kept_capture(request.id)
            case requests.SetRegion():
                feed = self._feed(request.source)
                self._regions.keep(
                    self._region_keys[feed], feed.spec.region, check_region(request.region)
                )
                feed.region = request.region
        return replies.Sources([self._status(feed) for feed in self._tallies])

    def _feed(self, name: str) -> Feed:
        for feed in self._tallies:
            if feed.name == name:
                return feed
        raise OwclError(f"the pipeline has no source {without_secrets(name)!r}; see `owcl status`")

    def _status(self, feed: Feed, final: bool = False) -> replies.SourceStatus:
        with self._lock:
            tally, now = self._tallies[feed], time.monotonic()
            times = [moment for moment in tally.times if now - moment < _RATE_WINDOW_S]
            heartbeat = Heartbeat(
                source=feed.name,
                state="ended" if final else "running" if feed.is_pending() else feed.state,
                frames=tally.frames,
                reused=tally.reused,
                dropped=feed.dropped,
                damaged=feed.damaged,
                fps=round((len(times) - 1) / (times[-1] - times[0]), 1) if times[1:] else 0.0,
                stage_ms=feed.stages.ms_per(tally.frames),
                provider=self._encoder.provider,
                precision=self._encoder.precision,
                head_version=self._heads.head.version,
                error=feed.error,
                failed=feed.has_failed,
                dropped_sightings=feed.dropped_sightings,
            )
            age_s = now - tally.latest_monotonic if tally.latest else None
            return replies.SourceStatus(heartbeat, tally.latest, age_s)

    def _preview(self, feed: Feed) -> replies.Preview:
        with self._lock:
            recent = self._tallies[feed].recent
            if recent.picture is None:
                return replies.Preview(feed.region, None, None, None)
            picture, last = recent.picture, recent.moments[-1]
        jpeg = images.encode(images.shrink(picture), quality=_PREVIEW_QUALITY)
        age_s = time.monotonic() - last.shot.captured_monotonic
        return replies.Preview(feed.region, jpeg, last.prediction, age_s)

    def _capture(self, request: requests.Capture) -> replies.Recording:
        with self._lock:
            recent = self._tallies[self._feed(request.source)].recent
            moments = recent.between(request.since, request.until, request.sighting)
        views = Views(self._encoder.bundle, _MOST_CAPTURED_VIEWS)
        for moment in reversed(moments):  # the last is the one that the operator was looking at
            views.offer(moment.shot, moment.embedding)
        recording = _recording(views)
        if not (request.keep and recording.clips):
            return recording
        self._captures.append((id := requests.new_id(), recording))
        previews = [view.image for view in recording.clips[0][:_MAX_PREVIEWS] if view.image]
        return replies.Recording([], id, previews)

    def _kept_capture(self, id: str) -> replies.Recording:
        if recording := dict(self._captures).get(id):
            return recording
        raise OwclError(f"the recording {id} is no longer kept", "record it again", "not_found")

    def _record(self, request: requests.Record) -> Pending:
        recordings = self._tallies[self._feed(request.source)].recordings
        views = Views(self._encoder.bundle, MAX_RECORDED_VIEWS)
        end = time.monotonic() + request.seconds
        with self._lock:
            recordings.append(views)

        def finish() -> replies.Recording | None:
            if time.monotonic() < end:
                return None
            with self._lock:
                recordings.remove(views)
            return _recording(views)

        return finish


def _recall_regions(feeds: Feeds, regions: Regions) -> dict[Feed, str]:
    """Give each feed the region that was set for it. Returns what each is stored under."""
    keys = {}
    addresses = naming.numbered(
        [f"address {feed.identity} {feed.spec.region}" for feed in feeds.all]
    )
    for feed, address in zip(feeds.all, addresses, strict=True):
        keys[feed] = f"name {feed.name}" if feed.spec.name else address
        feed.region = regions.recall(keys[feed], feed.spec.region, [address, feed.release_1_name])
        if feed.region != feed.spec.region:
            fractions = ",".join(f"{fraction:g}" for fraction in feed.region)
            log.info("%s: looking at the region %s, as the operator chose", feed.name, fractions)
    regions.save()
    return keys


def _recording(views: Views) -> replies.Recording:
    return replies.Recording([clip] if (clip := views.encoded()) else [])
