"""How long a live source may be silent before it counts as down."""

import time
from collections import deque

UNKNOWN_RATE_S = 30.0  # the limit until a camera has shown its rate
_MIN_GAPS, _MAX_GAPS = 3, 100  # a slow camera may start with a burst of frames
_MISSED_FRAMES = 3


class SilenceLimit:
    """Follows the gaps between the frames of one connection, so that a slow camera stays up."""

    def __init__(
        self, shortest_s: float, fps: float | None = None, initial_s: float | None = None
    ) -> None:
        """`shortest_s` is the limit for a fast camera. `fps` is the rate that the user has set."""
        self._shortest_s = max(shortest_s, _MISSED_FRAMES / fps) if fps else shortest_s
        self._initial_s = initial_s or UNKNOWN_RATE_S
        self._gaps = deque[float](maxlen=_MAX_GAPS)
        self._last_frame_at: float | None = None

    @property
    def seconds(self) -> float:
        limit = max(self._shortest_s, _MISSED_FRAMES * max(self._gaps, default=0.0))
        return limit if len(self._gaps) >= _MIN_GAPS else max(limit, self._initial_s)

    def note_frame(self) -> None:
        now = time.monotonic()
        if self._last_frame_at is not None:
            self._gaps.append(now - self._last_frame_at)
        self._last_frame_at = now
