"""Reporting the tracks that need a label, as sightings for the learner's inbox."""

import math

import numpy as np
from msgspec.structs import replace

from owcl_stream.domain.boxes import as_box
from owcl_stream.perception.crops import cut
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.tracker import Track
from owcl_stream.protocol.requests import Sighting
from owcl_stream.sources import images

_REPORT_INTERVAL_S = 1.0
_UNCHANGED_INTERVAL_S = 10.0  # for an object with no new view, as a frame may hold dozens
_SCENE_QUALITY = 60


class SightingReporter:
    """Reports an unknown track of one source once a second, and once more when it ends."""

    def __init__(self) -> None:
        self._reported_s: dict[Track, float] = {}
        self._views: dict[Track, int] = {}  # at the last report
        self._scene: tuple[Detections | None, bytes] = None, b""

    def update(self, tracks: list[Track]) -> list[Sighting]:
        """Return the reports that are due, given the source's current tracks."""
        ended = [track for track in self._reported_s if track not in tracks]
        for track in ended:
            del self._reported_s[track], self._views[track]
        reports = [self._report(track, ended=True) for track in ended]
        for track in tracks:
            elapsed_s = track.last.seconds - self._reported_s.get(track, -math.inf)
            is_unchanged = track.box and self._views.get(track) == track.views.count
            interval_s = _UNCHANGED_INTERVAL_S if is_unchanged else _REPORT_INTERVAL_S
            if track.is_confirmed and track.votes.needs_a_label and elapsed_s >= interval_s:
                self._reported_s[track], self._views[track] = track.last.seconds, track.views.count
                reports.append(self._report(track, ended=False))
        return reports

    def _report(self, track: Track, ended: bool) -> Sighting:
        sighting, frame = _as_sighting(track, ended), track.last
        if not track.box or frame.picture is None:
            return sighting
        if self._scene[0] is not frame:
            region = as_box(np.multiply(frame.region, frame.picture.shape[1] / frame.width))
            self._scene = frame, images.encode(cut(frame.picture, region), quality=_SCENE_QUALITY)
        corner, size = frame.region[:2], np.subtract(frame.region[2:], frame.region[:2])
        box = as_box(np.subtract(track.box, corner * 2) / np.tile(size, 2), digits=4)
        return replace(sighting, scene=self._scene[1], box=box)


def _as_sighting(track: Track, ended: bool) -> Sighting:
    duration_s = track.last.captured_monotonic - track.first_monotonic
    return Sighting(
        id=track.id,
        source=track.last.source,
        first_frame=track.first_frame,
        last_frame=track.last.frame,
        frames=track.frames,
        first_seen=track.last.captured_at - duration_s,  # the wall clock may have been set since
        last_seen=track.last.captured_at,
        ended=ended,
        views=track.views.encoded(),
    )
