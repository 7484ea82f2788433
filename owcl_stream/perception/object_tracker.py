"""Giving each reported box a track: its own, one that was lost, or a new one."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.boxes import as_array, centre, containment, iou
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.followed_box import MIN_OVERLAP, FollowedBox
from owcl_stream.perception.motion import Motion
from owcl_stream.perception.tracker import Track
from owcl_stream.runtime.bundle import Bundle

MAX_LOST = 64  # tracks of one source
_IN_VIEW = 0.5  # of a box
_OVERLAP_WEIGHT = 0.5  # in similarity, for an IoU of 1


@dataclass
class _Lost:
    # (2, 4) where it was last followed, and last found, as something that passes in front drags a
    # box along. They move with the camera, and there are none after a cut.
    boxes: Floats
    seconds: float
    frame: int
    has_left: bool = False  # the camera has turned away from it


@dataclass
class ObjectTracker:
    """Keeps the identities of one source's objects. Boxes are matched by overlap before this.

    Args:
        bundle: a view continues a nearby track if it is within its `limits.track` of one of the
            track's views, and a track anywhere in the frame if it is within `limits.group`.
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

    def move(self, frame: Detections, motion: Motion) -> None:
        """Move the lost tracks with the camera, and end those that have been lost for too long."""
        region = as_array(frame.region)
        for number, (track, lost) in enumerate(list(self._lost.items())[::-1]):
            lost.has_left |= bool((containment(lost.boxes, region) < _IN_VIEW).any())
            lost.boxes = as_array([]) if motion.is_cut else motion.with_camera(lost.boxes)
            limit_s = self.max_outside_s if lost.has_left else self.max_lost_s
            is_old = abs(frame.seconds - lost.seconds) > limit_s
            if number >= MAX_LOST or (is_old and frame.frame - lost.frame > self.max_lost_frames):
                del self._lost[track]
                self.tracks.remove(track)

    def lose(self, box: FollowedBox, frame: Detections) -> None:
        """Take the box's track from it, if it has one."""
        if box.track:
            self._lost[box.track] = _Lost(
                as_array([box.box, box.found]), frame.seconds, frame.frame
            )
            box.track = None

    def add_view(
        self, box: FollowedBox, view: Detection, is_same_object: bool, frame: Detections
    ) -> None:
        """Continue the box's track, unless something else has taken its place or hides it."""
        if not box.track:
            return
        recent = np.stack(box.track.recent_embeddings)
        similarity = self.bundle.similarity(recent, view.embedding).max()
        if is_same_object or similarity >= self.bundle.limits.track:
            box.track.add_view(view)
        else:
            self.lose(box, frame)

    def update(
        self, shown: dict[FollowedBox, Detection], hidden: list[FollowedBox], frame: Detections
    ) -> None:
        """Give a track to each box that is reported, and take it from the others."""
        displaced = [box.track for box in hidden if box.track]
        for box in hidden:
            self.lose(box, frame)
        new, lost = [box for box in shown if not box.track], list(self._lost)
        if new and lost:
            boxes = as_array([box.box for box in new])
            embeddings = np.stack([shown[box].embedding for box in new])
            columns = [self._scores(boxes, embeddings, t, t in displaced) for t in lost]
            scores = np.column_stack(columns)
            for row, column in np.transpose(scipy.optimize.linear_sum_assignment(-scores)):
                if scores[row, column]:
                    new[row].track = lost[column]
                    del self._lost[lost[column]]
        for box in new:
            if not box.track:
                box.track = Track(self.bundle, frame, is_confirmed=False)
                self.tracks.append(box.track)
            box.track.add_view(shown[box])
            box.voted_s = -np.inf

    def _scores(
        self, boxes: Floats, embeddings: Floats, track: Track, is_displaced: bool
    ) -> Floats:
        """(N,) how well a lost track fits each box; 0 if it may not be continued there."""
        own, limits = self._lost[track].boxes, self.bundle.limits
        overlap = iou(boxes, own).max(axis=1, initial=0)
        diagonals = np.linalg.norm(own[:, 2:] - own[:, :2], axis=1) + 1
        distances = np.linalg.norm(centre(own) - centre(boxes)[:, None], axis=2) / diagonals
        # The similarity that is needed rises with the distance.
        distance = distances.min(axis=1, initial=self.reach)
        needed = np.interp(distance, [0, self.reach], [limits.track, limits.group])
        similarity = track.views.similarity(embeddings)
        is_replacement = is_displaced & (overlap >= MIN_OVERLAP)  # a better box of the same object
        scores = np.maximum(similarity, 0) + _OVERLAP_WEIGHT * overlap
        return np.where((similarity >= needed) | is_replacement, scores, 0)
