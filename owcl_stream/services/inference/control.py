"""The status of each source: its heartbeats, and the replies on inference's control socket."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import checked_box
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Message, Prediction
from owcl_stream.perception.crops import check_region
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.object_stream import DrawnBox
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.scenes import with_scene
from owcl_stream.perception.views import MainObjectViews, ViewSelector
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.sockets import Pending
from owcl_stream.services.inference.feeds import Feed, Feeds
from owcl_stream.services.inference.recent_frames import RecentFrames
from owcl_stream.services.inference.recent_pictures import KeptFrame, RecentPictures
from owcl_stream.services.inference.video_saver import VideoSaver
from owcl_stream.sources import images, naming
from owcl_stream.sources.logins import without_secrets
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.regions import Regions

_MAX_CAPTURED_VIEWS = 32
_MAX_KEPT_CAPTURES, _MAX_PREVIEWS = 8, 6
_PREVIEW_QUALITY = 75
_HEARTBEAT_S = 1.0
_RATE_WINDOW_S = 5.0
_ADD_TIMEOUT_S = 10

log = logging.getLogger(__name__)


@dataclass
class _SourceActivity:
    frames: int = 0
    reused: int = 0
    latest: Prediction | None = None
    latest_monotonic: float = 0.0
    times: deque[float] = field(default_factory=lambda: deque(maxlen=256))
    recordings: list[MainObjectViews] = field(default_factory=list)
    recent: RecentFrames = field(default_factory=RecentFrames)
    pictures: RecentPictures = field(default_factory=RecentPictures)
    saver: VideoSaver | None = None


class ControlHandler:
    """The main loop calls `add_frame` and `heartbeats`; the control thread calls `answer`."""

    def __init__(
        self,
        feeds: Feeds,
        pipeline: PerceptionPipeline,
        heads: HeadFileReader,
        regions: Regions,
        savers: Mapping[Feed, VideoSaver],
    ) -> None:
        self._region_keys = _restore_regions(feeds, regions)
        self._activity = {feed: _SourceActivity(saver=savers.get(feed)) for feed in feeds.all}
        self._encoder, self._heads, self._regions = pipeline.encoder, heads, regions
        self._streams = pipeline.streams
        self._lock = threading.Lock()
        self._next_heartbeat = 0.0
        self._captures = deque[tuple[str, replies.Recording]](maxlen=_MAX_KEPT_CAPTURES)

    def add_frame(
        self, feed: Feed, detections: Detections, prediction: Prediction, picture: Image
    ) -> None:
        with self._lock:
            activity = self._activity[feed]
            activity.frames += 1
            activity.reused += detections.is_reused
            activity.latest, activity.latest_monotonic = prediction, detections.captured_monotonic
            activity.times.append(time.monotonic())
            activity.recent.add(detections, prediction)
            kept = KeptFrame(prediction, detections.region, picture)
            assert detections.picture is not None
            activity.pictures.add(kept, detections.picture, detections.captured_monotonic)
            for recording in activity.recordings:
                recording.add(detections)

    def heartbeats(self, final: bool = False) -> Iterator[Heartbeat]:
        """Yield a heartbeat for each source, if heartbeats are due."""
        if final or time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_S
            for feed in self._activity:
                yield self._status(feed, final).heartbeat

    def answer(self, request: requests.ToInference) -> Message | Pending:
        match request:
            case requests.FindSource():
                same = [f for f in self._activity if naming.is_same(f.identity, request.identity)]
                return replies.Sources([self._status(feed) for feed in same])
            case requests.Record():
                return self._record(request)
            case requests.GetPreview():
                return self._preview(self._feed(request.source))
            case requests.GetPicture():
                return self._picture(request)
            case requests.GetSightingViews():
                return self._sighting_views(request.sighting)
            case requests.Capture():
                return self._capture(request)
            case requests.AddObject():
                return self._add_object(request)
            case requests.GetRecording():
                return self._kept_capture(request.id)
            case requests.SetRegion():
                feed = self._feed(request.source)
                region = check_region(request.region)
                self._regions.store(self._region_keys[feed], feed.spec.region, region)
                feed.cropper.region = region
        return replies.Sources([self._status(feed) for feed in self._activity])

    def _feed(self, name: str) -> Feed:
        for feed in self._activity:
            if feed.name == name:
                return feed
        cause = f"the pipeline has no source {without_secrets(name)!r}"
        raise OwclError(cause, "see `owcl status`", "not_found")

    def _status(self, feed: Feed, final: bool = False) -> replies.SourceStatus:
        with self._lock:
            activity, now = self._activity[feed], time.monotonic()
            times = [at for at in activity.times if now - at < _RATE_WINDOW_S]
            heartbeat = Heartbeat(
                source=feed.name,
                state="ended" if final else "running" if feed.is_pending() else feed.state,
                frames=activity.frames,
                reused=activity.reused,
                dropped=feed.dropped,
                damaged=feed.damaged,
                fps=round((len(times) - 1) / (times[-1] - times[0]), 1) if times[1:] else 0.0,
                stage_ms=feed.timer.ms_per(activity.frames),
                provider=self._encoder.provider,
                precision=self._encoder.precision,
                head_version=self._heads.head.version,
                error=feed.error,
                failed=feed.has_failed,
                dropped_sightings=feed.dropped_sightings,
                unsaved=activity.saver.unsaved if activity.saver else 0,
            )
            age_s = now - activity.latest_monotonic if activity.latest else None
            return replies.SourceStatus(heartbeat, activity.latest, age_s)

    def _preview(self, feed: Feed) -> replies.Preview:
        with self._lock:
            recent = self._activity[feed].recent
            blank = replies.Preview(
                feed.cropper.region, None, None, None, feed.cropper.zones, not feed.has_objects
            )
            if recent.picture is None:
                return blank
            picture, prediction = recent.picture, recent.frames[-1][0]
            age_s = time.monotonic() - recent.last_monotonic
        jpeg = images.encode(images.shrink(picture), quality=_PREVIEW_QUALITY)
        return replace(blank, image=jpeg, prediction=prediction, age_s=age_s)

    def _picture(self, request: requests.GetPicture) -> replies.Picture:
        pictures = self._activity[feed := self._feed(request.source)].pictures
        with self._lock:
            kept = pictures.numbered(request.frame, request.captured_at)
        if not kept:
            cause = f"frame {request.frame} of {feed.name} is no longer kept"
            raise OwclError(cause, "ask for it sooner", "not_found")
        return replies.Picture(images.encode(kept.picture))

    def _sighting_views(self, sighting: str) -> replies.Recording:
        for feed, activity in self._activity.items():
            with self._lock:
                seen = activity.recent.views_of(sighting)
            if seen:
                return replies.Recording([self._captured_clip(feed, seen, math.inf)])
        raise OwclError(f"the sighting {sighting} is not in view", code="not_found")

    def _capture(self, request: requests.Capture) -> replies.Recording:
        with self._lock:
            recent = self._activity[feed := self._feed(request.source)].recent
            sightings = [request.sighting]
            objects = last.objects if (last := recent.at(request.until)) else []
            if request.unknowns:
                sightings = [each.sighting for each in objects if each.steady_status == "unknown"]
            elif feed.has_objects and not request.sighting:
                sightings = [last.sighting] if last and objects else []
            seen = [recent.between(request.since, request.until, id) for id in sightings]
        clips = [self._captured_clip(feed, own, request.until) for own in seen if own]
        recording = replies.Recording(clips)
        if not (request.keep and recording.clips):
            return recording
        self._captures.append((id := requests.new_id(), recording))
        shown = [clip[0] for clip in recording.clips] if request.unknowns else recording.clips[0]
        return replies.Recording([], id, [v.image for v in shown[:_MAX_PREVIEWS] if v.image])

    def _captured_clip(
        self, feed: Feed, seen: list[Detection], until: float
    ) -> list[requests.View]:
        views = ViewSelector(self._encoder.bundle, _MAX_CAPTURED_VIEWS)
        views.offer(*reversed(seen))  # so that the view that the operator saw last is kept
        return self._clip(feed, views, seen[-1].sighting, until)

    def _clip(
        self, feed: Feed, views: ViewSelector, sighting: str, until: float
    ) -> list[requests.View]:
        """The views of a sighting, and its scene if it is one object among others."""
        with self._lock:
            kept = self._activity[feed].pictures.showing(sighting, until)
        if not (feed.has_objects and kept and (box := kept.box_of(sighting))):
            return views.encoded()
        region, box = kept.in_picture(kept.region), kept.in_picture(box)
        return with_scene(views.encoded(), kept.picture, region, box)

    def _add_object(self, request: requests.AddObject) -> Pending:
        recent = self._activity[feed := self._feed(request.source)].recent
        with self._lock:
            frame = recent.at(math.inf if request.captured_at is None else request.captured_at)
        if not feed.has_objects:
            raise OwclError(f"{feed.name} is judged as a whole frame", "set its region", "conflict")
        if not (frame and (stream := self._streams.get(feed.name))):
            raise OwclError("that frame is no longer kept", "draw the box again", "not_found")
        box = checked_box(request.box, (frame.width, frame.height))
        deadline = time.monotonic() + _ADD_TIMEOUT_S
        stream.drawn.put(drawn := DrawnBox(box, frame.frame, Future()))

        def finish() -> replies.Added | None:
            with self._lock:
                latest = recent.at(math.inf)
            track = drawn.added.result().track if drawn.added.done() else None
            if track and latest and any(each.sighting == track.id for each in latest.objects):
                return replies.Added(track.id, latest.captured_at)
            if time.monotonic() > deadline:
                raise OwclError(
                    "the object is no longer in view", "draw its box again", "not_found"
                )
            return None

        return finish

    def _kept_capture(self, id: str) -> replies.Recording:
        if recording := dict(self._captures).get(id):
            return recording
        raise OwclError(f"the recording {id} is no longer kept", "record it again", "not_found")

    def _record(self, request: requests.Record) -> Pending:
        recordings = self._activity[feed := self._feed(request.source)].recordings
        views = MainObjectViews(self._encoder.bundle)
        end = time.monotonic() + request.seconds
        with self._lock:
            recordings.append(views)

        def finish() -> replies.Recording | None:
            if time.monotonic() < end:
                return None
            with self._lock:
                recordings.remove(views)
            clip = self._clip(feed, views, views.sighting, math.inf)
            return replies.Recording([clip] if clip else [])

        return finish


def _restore_regions(feeds: Feeds, regions: Regions) -> dict[Feed, str]:
    """Give each feed its stored region, and return the key that each is stored under."""
    keys = {}
    addresses = naming.numbered(
        [f"address {feed.identity} {feed.spec.region}" for feed in feeds.all]
    )
    for feed, address in zip(feeds.all, addresses, strict=True):
        keys[feed] = f"name {feed.name}" if feed.spec.name else address
        region = regions.lookup(keys[feed], feed.spec.region, [address, feed.release_1_name])
        if region != feed.spec.region:
            feed.cropper.region = region
            fractions = ",".join(f"{fraction:g}" for fraction in region)
            log.info("%s: using the region %s, which the operator set", feed.name, fractions)
    regions.save()
    return keys
