"""The frames of live videos that are not decoded: those that would be dropped, or cost too much."""

import logging
import time
from collections import deque

from owcl_stream.runtime import providers
from owcl_stream.sources.decoding import Consumer

_SKIPPED_FRACTION = 0.75  # of the frames that a live source is expected to drop; under 1, to adapt
_MARGIN_S = 0.25  # skipping ends this long after the next frame should have been taken
_MAX_LOAD = 0.9  # of a core, so that a decoder can catch up
_SHARE_BESIDE_THE_MODEL = 0.5  # of the cores
_WARNING_FRACTION = 0.75

log = logging.getLogger(__name__)


class DecodingBudget:
    """The cores that all decoders share. Past it, each drops the end of its groups of pictures."""

    def __init__(self) -> None:
        self.is_model_on_cpu = True
        self.demands: dict[FrameSkipper, float] = {}  # in cores
        self._has_warned = False

    def allowed_fraction(self, skipper: "FrameSkipper", cores: float) -> float:
        self.demands[skipper] = cores
        total = sum(self.demands.copy().values())  # each decoder has its own thread
        share = _SHARE_BESIDE_THE_MODEL if self.is_model_on_cpu else _MAX_LOAD
        fraction = 1 / max(total / (share * providers.cores()), cores / _MAX_LOAD, 1)
        if fraction < _WARNING_FRACTION and not self._has_warned:
            self._has_warned = True
            log.warning(
                "the live video is too much to decode, so only the frames soon after each key "
                "frame are used; use smaller streams, a lower frame rate or fewer cameras"
            )
        return fraction


class FrameSkipper(Consumer):
    """Predicts, from the last frames that were taken from a source, which one is taken next."""

    def __init__(self, budget: DecodingBudget, fps: float | None = None) -> None:
        self._fps = fps  # at which a file is played
        self.is_recording = False  # if so, nothing is skipped
        self.count = 0  # the source's frames so far
        self.taken_at = 0.0
        self._budget = budget
        self._skips_until = 0.0
        self._taken_counts = deque([0, 0, 0], maxlen=3)

    def note_taken(self) -> None:
        now = time.monotonic()
        self.taken_at, self._skips_until = now, now + (now - self.taken_at) + _MARGIN_S
        self._taken_counts.append(self.count)

    def release(self) -> None:
        """Give the source's share of the budget to the others."""
        self._budget.demands.pop(self, None)

    def unwanted_frames(self) -> int:
        if self.is_recording or time.monotonic() > self._skips_until:  # a camera may slow down
            return 0
        first, second, last = tuple(self._taken_counts)
        dropped = min(second - first, last - second) - 1
        return last + int(_SKIPPED_FRACTION * dropped) - self.count

    def allowed_fraction(self, frame_s: float, fps: float) -> float:
        cores = frame_s * (self._fps or fps)
        return 1.0 if self.is_recording else self._budget.allowed_fraction(self, cores)
