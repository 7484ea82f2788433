"""A source's last few seconds, kept so that an operator can teach what they have just seen."""

from collections import deque
from dataclasses import dataclass

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.events import Prediction
from owcl_stream.perception.tracker import Shot

_KEPT_S, _APART_S = 20.0, 0.1


@dataclass(frozen=True)
class Moment:
    shot: Shot
    embedding: Floats
    prediction: Prediction


class Recent:
    """Up to ten moments a second, and the whole picture of the last."""

    def __init__(self) -> None:
        self.moments: deque[Moment] = deque(maxlen=round(_KEPT_S / _APART_S))
        self.picture: Image | None = None

    def add(self, moment: Moment, picture: Image) -> None:
        if self.moments and moment.prediction.captured_at < self.moments[-1].prediction.captured_at:
            self.moments.clear()  # the clock was set back, and a time must not name two moments
        now = moment.shot.captured_monotonic
        if not self.moments or now - self.moments[-1].shot.captured_monotonic >= _APART_S:
            self.moments.append(moment)
            self.picture = picture

    def between(self, since: float, until: float, sighting: str | None) -> list[Moment]:
        return [
            one
            for one in self.moments
            if since <= one.prediction.captured_at <= until
            and sighting in (None, one.prediction.sighting)
        ]
