"""Giving each followed box a track: its own, one that was lost, or a new one."""

from dataclasses import dataclass, field

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.boxes import as_array, centre, containment
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.motion import Motion
from owcl_stream.perception.tracker import Track
from owcl_stream.runtime.bundle import Bundle

MAX_LOST = 64  # tracks of one source
_IN_VIEW = 0.5  # of a box


@dataclass
class _Lost:
    box: Floats | None  # (4,) where it would be if it stood still; None after a cut
    seconds: float
    frame: int
    has_left: bool = False  # the camera has turned away from it


@dataclass
class ObjectTracker:
    """Keeps the identities of one source's objects. Boxes are matched by overlap before this.

    Args:
        bundle: a view continues a nearby track if it is within its `limits.track` of a recent
            view, and a track anywhere in the frame if it is within `limits.group`.
        max_lost_s, max_lost_frames: a lost track ends when both have passed.
        max_outside_s: replaces `max_lost_s` for an object that has left the frame.
        reach: how far away a nearby track may be, in diagonals of its box.
    """

    bundle: Bundle
    max_lost_s: float = 3.0
    max_lost_frames: int = 3
    max_outside_s: float = 10.0
    reach: float = 1.0
    tracks: list[Track] = field(default_factory=list, init=False)  # lost ones too
    _lost: dict[Track, _Lost] = field(default_factory=dict, init=False)

    def update(self, frame: Detections, motion: Motion) -> None:
        """Move the lost tracks with the camera, and end those that have been lost for too long."""
        region = as_array(frame.region)
        for number, (track, lost) in enumerate(list(self._lost.items())[::-1]):
            if lost.box is not None:
                lost.has_left |= containment(as_array(lost.box), region).item() < _IN_VIEW
            limit_s = self.max_outside_s if lost.has_left else self.max_lost_s
            is_old = abs(frame.seconds - lost.seconds) > limit_s
            if number >= MAX_LOST or (is_old and frame.frame - lost.frame > self.max_lost_frames):
                del self._lost[track]
                self.tracks.remove(track)
            elif lost.box is not None:
                lost.box = None if motion.is_cut else motion.with_camera(as_array(lost.box))[0]

    def lose(self, track: Track, box: Floats | None, frame: Detections) -> None:
        self._lost[track] = _Lost(box, frame.seconds, frame.frame)

    def identify(
        self, track: Track | None, embedding: Floats, box: Floats, frame: Detections
    ) -> Track:
        """The track of a new view. `track` is the one that its box has had so far."""
        if track and self._similarity(track, embedding) < self.bundle.limits.track:
            self.lose(track, box, frame)  # something else has taken its place, or hides it
            track = None
        if not track and (scores := self._scores(embedding, box)):
            del self._lost[track := max(scores, key=scores.__getitem__)]
        if not track:
            self.tracks.append(track := Track(self.bundle, frame, is_confirmed=False))
        return track

    def _scores(self, embedding: Floats, box: Floats) -> dict[Track, float]:
        """How well each lost track fits, for those that may be continued."""
        scores, limits = {}, self.bundle.limits
        for track, lost in self._lost.items():
            distance = np.inf
            if lost.box is not None:
                diagonal = np.linalg.norm(lost.box[2:] - lost.box[:2]) + 1
                distance = float(np.linalg.norm(centre(box) - centre(lost.box)) / diagonal)
            # The similarity that is needed rises with the distance.
            needed = np.interp(distance, [0, self.reach], [limits.track, limits.group])
            if (excess := self._similarity(track, embedding) - needed) >= 0:
                scores[track] = float(excess)
        return scores

    def _similarity(self, track: Track, embedding: Floats) -> float:
        return float(self.bundle.similarity(np.stack(track.recent_embeddings), embedding).max())
