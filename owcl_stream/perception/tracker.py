"""Tracks, and the tracker of whole frames, which goes by embeddings and time."""

import secrets
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.domain.boxes import Box
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.smoother import VerdictSmoother
from owcl_stream.perception.views import ViewSelector
from owcl_stream.runtime.bundle import Bundle

MAX_VIEWS = 16  # of one track
_RECENT_FRAMES = 3
_MIN_STEPS, _MAX_STEPS = 4, 8  # the recent steps that a jump is measured against


class Track:
    """One object through consecutive frames of one source: a sighting."""

    def __init__(self, bundle: Bundle, first: Detections, is_confirmed: bool = True) -> None:
        self.is_confirmed, self.shown_s = is_confirmed, 0.0  # only then may it reach the inbox
        self.box: Box | None = None  # in its last frame, unless that is judged as a whole
        self.id = secrets.token_hex(6)
        self.first_frame, self.first_monotonic = first.frame, first.captured_monotonic
        self.last, self.frames = first, 0
        self.votes, self.views = VerdictSmoother(), ViewSelector(bundle, MAX_VIEWS)
        self.embedding_sum = np.zeros(bundle.manifest.embedding_size)
        self.recent_embeddings = deque[Floats](maxlen=_RECENT_FRAMES)
        self.steps = deque[float](maxlen=_MAX_STEPS)  # 1 − the similarity to the recent frames

    def add_view(self, view: Detection) -> None:
        self.recent_embeddings.append(view.embedding)
        self.views.offer(view)


@dataclass
class Tracker:
    """Tracks the objects of one source. Similarity is 1 for the same view and 0 if unrelated.

    Args:
        bundle: its `limits.track` bounds the step from the closest of a track's last three frames.
        drift_ratio: the distance to a track's mean may be this many times that bound, so that
            slow drift cannot join two objects.
        jump_ratio: a step this many times the track's largest recent step starts a new track.
            This separates look-alikes, which pass both similarity limits. In a video, the old
            track goes on if the next frame fits it again.
        min_jump_ratio: a step up to this fraction of that bound is never a jump.
        max_missed_frames: a longer gap, at the source's recent frame rate, ends every track.
        min_gap_s, max_gap_s: the bounds on the length of that gap.
    """

    bundle: Bundle
    drift_ratio: float = 1.2
    jump_ratio: float = 1.7
    min_jump_ratio: float = 0.24
    max_missed_frames: int = 3
    min_gap_s: float = 2.0
    max_gap_s: float = 60.0
    tracks: list[Track] = field(default_factory=list, init=False)  # the last frame's come first
    _intervals_s: deque[float] = field(default_factory=lambda: deque(maxlen=3), init=False)

    def update(self, detections: Detections) -> list[Track]:
        """Return the track of each object. A track that no object continues has ended."""
        unmatched = [] if self._follows_a_gap(detections) else list(self.tracks)
        unmatched.sort(key=lambda track: not track.is_confirmed)
        current, interrupted = [], []
        for detection in detections.objects:
            steps = {track: self._step(track, detection.embedding) for track in unmatched}
            near = [track for track, step in steps.items() if step < np.inf]
            if track := next((t for t in near if not self._is_jump(t, steps[t])), None):
                unmatched.remove(track)
                track.steps.append(steps[track])
                track.is_confirmed = True
            else:  # one frame of a video may jump by noise alone, so the next one decides
                waiting = (
                    []
                    if detections.is_photo
                    else [t for t in near if t.last is self.tracks[0].last]
                )
                track = Track(self.bundle, detections, is_confirmed=not waiting)
                interrupted += waiting
            track.last, track.frames = detections, track.frames + 1
            track.embedding_sum += unit(detection.embedding)
            track.add_view(detection)
            current.append(track)
        self.tracks = current + interrupted
        return current

    def _step(self, track: Track, embedding: Floats) -> float:
        """The distance to the track's last frames, or infinity if it is past either limit."""
        bound = 1 - self.bundle.limits.track
        step = 1 - self.bundle.similarity(np.stack(track.recent_embeddings), embedding).max()
        to_mean = 1 - self.bundle.similarity(track.embedding_sum, embedding)
        return step if step <= bound and to_mean <= self.drift_ratio * bound else np.inf

    def _is_jump(self, track: Track, step: float) -> bool:
        if len(track.steps) < _MIN_STEPS:
            return False
        min_jump = self.min_jump_ratio * (1 - self.bundle.limits.track)
        return step > max(self.jump_ratio * max(track.steps), min_jump)

    def _follows_a_gap(self, detections: Detections) -> bool:
        if not self.tracks:
            return False
        gap_s = abs(detections.seconds - self.tracks[0].last.seconds)
        allowed_s = (self.max_missed_frames + 1) * max(self._intervals_s, default=gap_s)
        self._intervals_s.append(gap_s)
        return gap_s > min(max(self.min_gap_s, allowed_s), self.max_gap_s)
