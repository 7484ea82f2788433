"""A source's last 20 seconds, kept so that an operator can teach what they have just seen."""

import math
from collections import deque

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.events import Prediction
from owcl_stream.perception.detections import Detection, Detections

_DURATION_S, _MIN_INTERVAL_S = 20.0, 0.1
_MAX_NEWCOMERS = 32


class RecentFrames:
    """The objects of up to ten frames a second, and the whole picture of the last of those."""

    def __init__(self) -> None:
        self.frames = deque[tuple[Prediction, list[Detection]]](
            maxlen=round(_DURATION_S / _MIN_INTERVAL_S)
        )
        self.picture: Image | None = None
        # Objects that the last of `frames` lacks, so that any published sighting can be taught.
        self._newcomers = deque[Detection](maxlen=_MAX_NEWCOMERS)
        self.last_monotonic = -math.inf

    def add(self, detections: Detections, prediction: Prediction) -> None:
        if self.frames and prediction.captured_at < self.frames[-1][0].captured_at:
            self.frames.clear()  # the clock was set back, and a time must identify one frame
        now = detections.captured_monotonic
        if not self.frames or now - self.last_monotonic >= _MIN_INTERVAL_S:
            self.frames.append((prediction, detections.objects))
            self.picture, self.last_monotonic = detections.picture, now
        else:
            sampled = {detection.sighting for detection in self.frames[-1][1]}
            self._newcomers += (new for new in detections.objects if new.sighting not in sampled)

    def views_of(self, sighting: str) -> list[Detection]:
        """All the kept views of a sighting."""
        sampled = self.between(-math.inf, math.inf, sighting)
        return sampled or [view for view in self._newcomers if view.sighting == sighting]

    def between(self, since: float, until: float, sighting: str | None) -> list[Detection]:
        """The views of one sighting; or with None, of each frame's main object."""
        return [
            detection
            for prediction, objects in self.frames
            for detection in (objects if sighting else objects[:1])
            if since <= prediction.captured_at <= until and sighting in (None, detection.sighting)
        ]

    def at(self, time: float) -> Prediction | None:
        """The prediction for the last frame up to this time."""
        return next((p for p, _ in reversed(self.frames) if p.captured_at <= time), None)
