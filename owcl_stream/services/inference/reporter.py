"""Reporting the tracks that need a label, as sightings for the learner's inbox."""

import math

from owcl_stream.perception.tracker import Track
from owcl_stream.protocol.requests import Sighting

_REPORT_INTERVAL_S = 1.0


class SightingReporter:
    """Reports an unknown track of one source once a second, and once more when it ends."""

    def __init__(self) -> None:
        self._reported_s: dict[Track, float] = {}

    def update(self, tracks: list[Track]) -> list[Sighting]:
        """Return the reports that are due, given the source's current tracks."""
        ended = [track for track in self._reported_s if track not in tracks]
        for track in ended:
            del self._reported_s[track]
        reports = [_as_sighting(track, ended=True) for track in ended]
        for track in tracks:
            elapsed_s = track.last.seconds - self._reported_s.get(track, -math.inf)
            if track.votes.needs_a_label and elapsed_s >= _REPORT_INTERVAL_S:
                self._reported_s[track] = track.last.seconds
                reports.append(_as_sighting(track, ended=False))
        return reports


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
