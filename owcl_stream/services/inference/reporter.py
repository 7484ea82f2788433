"""Reporting tracks to the learner, as sightings for its inbox and its record."""

import math
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from owcl_stream.domain.boxes import as_box
from owcl_stream.perception.crops import cut
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.scenes import in_fractions
from owcl_stream.perception.smoother import Answer
from owcl_stream.perception.tracker import Track
from owcl_stream.protocol.requests import MAX_RECORDED_VIEWS, Sighting
from owcl_stream.sources import images

_REPORT_INTERVAL_S = 1.0
_UNCHANGED_INTERVAL_S = 10.0  # for an object with nothing new, as a frame may hold dozens
_SCENE_QUALITY = 60


@dataclass
class _Reported:
    """What has been reported of a track. Times are on its source's clock."""

    seconds: float  # of the last report, or of the track's confirmation
    answer: Answer | None = None
    asked_s: float = -math.inf  # of the last report for the inbox
    views: int = 0  # at that report
    zones: list[str] = field(default_factory=list)


class SightingReporter:
    """Reports the tracks of one source while they last, and once more when they end.

    A track that needs a label is reported once a second. With `records`, so is any other when its
    name changes, and otherwise every ten seconds.
    """

    def __init__(self, records: bool = True) -> None:
        self._records = records
        self._reported: dict[Track, _Reported] = {}
        self._scene: tuple[Detections | None, bytes] = None, b""

    def update(self, tracks: list[Track]) -> list[Sighting]:
        """Return the reports that are due, given the source's current tracks."""
        reports, current, zones_by_id = [], set(tracks), _zones(tracks)
        for track in [track for track in self._reported if track not in current]:
            was_asked = self._reported[track].asked_s > -math.inf
            if was_asked or self._records:
                reports.append(self._report(track, ended=True, needs_a_label=was_asked))
            del self._reported[track]
        for track in tracks:
            if not track.is_confirmed:
                continue
            if track not in self._reported:
                self._reported[track] = _Reported(track.last.seconds)
            last = self._reported[track]
            if zones := zones_by_id.get(track.id):
                last.zones = [zone for zone in last.zones if zone not in zones] + zones
            if track.votes.needs_a_label:
                is_unchanged = bool(track.box) and last.views == track.views.count
                if _is_due(track, last.asked_s, is_unchanged):
                    last.asked_s, last.views = track.last.seconds, track.views.count
                    reports.append(self._report(track, ended=False, needs_a_label=True))
            elif self._records:
                is_unchanged = last.answer == track.votes.overall()[0]
                if _is_due(track, last.seconds, is_unchanged):
                    reports.append(self._report(track, ended=False, needs_a_label=False))
        return reports

    def _report(self, track: Track, ended: bool, needs_a_label: bool) -> Sighting:
        frame, last = track.last, self._reported[track]
        last.seconds, (last.answer, confidence) = frame.seconds, track.votes.overall()
        duration_s = frame.captured_monotonic - track.first_monotonic
        sighting = Sighting(
            id=track.id,
            source=frame.source,
            first_frame=track.first_frame,
            last_frame=frame.frame,
            frames=track.frames,
            first_seen=frame.captured_at - duration_s,  # the wall clock may have been set since
            last_seen=frame.captured_at,
            ended=ended,
            views=track.views.encoded(None if needs_a_label else MAX_RECORDED_VIEWS),
            needs_a_label=needs_a_label,
            status=last.answer[0],
            label=last.answer[1],
            confidence=round(confidence, 4),
            zones=last.zones,
        )
        if not track.box or frame.picture is None:
            return sighting
        if self._scene[0] is not frame:
            region = as_box(np.multiply(frame.region, frame.picture.shape[1] / frame.width))
            self._scene = frame, images.encode(cut(frame.picture, region), quality=_SCENE_QUALITY)
        return replace(sighting, scene=self._scene[1], box=in_fractions(track.box, frame.region))


def _is_due(track: Track, since_s: float, is_unchanged: bool) -> bool:
    interval_s = _UNCHANGED_INTERVAL_S if is_unchanged else _REPORT_INTERVAL_S
    return abs(track.last.seconds - since_s) >= interval_s


def _zones(tracks: list[Track]) -> dict[str, list[str]]:
    """The zones that each track was in when it was last seen, by its id."""
    last = {track.id: track.last for track in tracks if track.last.zones}
    return {
        detection.sighting: detection.as_object(frame.zones).zones
        for frame in {id(frame): frame for frame in last.values()}.values()
        for detection in frame.objects
        if last.get(detection.sighting) is frame
    }
