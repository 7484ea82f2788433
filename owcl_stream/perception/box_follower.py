"""Following boxes between the finder's runs, and matching them with its next boxes by overlap."""

from dataclasses import dataclass, field

import numpy as np
import scipy

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import Box, as_array, containment, iou
from owcl_stream.domain.tokens import Token
from owcl_stream.perception.cropper import crop_object, crop_region
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.followed_box import (
    MIN_OVERLAP,
    OTHER_VIEW,
    SAME_VIEW,
    FollowedBox,
    PendingView,
    thumbnail,
)
from owcl_stream.perception.motion import Motion
from owcl_stream.perception.proposals import MAX_OBJECTS, to_edges

_SAME_CROP = {"full": 0.9, "video": 0.7, "live": 0.7}  # IoU, for it to keep its embedding
_MIN_IN_VIEW, _AT_EDGE = 0.25, 0.01  # of a box, and of the region
_MAX_HIDDEN_MISSES = 3  # a box that is not reported is kept so long, to save embedding it again
_UNANSWERED_S = 120  # a drawn box that gets no name is kept so long
_STALE_S, _REFRESHES = 2.0, 2  # a slightly changed view is embedded again; so many for each search


@dataclass(frozen=True)
class Candidate:
    box: Box
    token: Token | None = None
    is_whole: bool = True
    is_region: bool = False


@dataclass
class Keyframe:
    """A frame that boxes are found in, and the motion from it to the newest frame."""

    frame: Detections
    image: Image
    motions: list[Motion] = field(default_factory=list)

    def carry(self, boxes: Floats) -> Floats:
        for motion in self.motions:
            boxes = motion.with_objects(boxes)
        return boxes


@dataclass
class BoxFollower:
    size: int  # of the encoder's input
    boxes: list[FollowedBox] = field(default_factory=list)

    def move(self, motion: Motion, region: Box) -> list[FollowedBox]:
        """Move the boxes to a new frame. Returns those that have left it."""
        moving = [box for box in self.boxes if not box.is_region]
        moved = motion.with_objects(as_array([(box.box, box.anchor) for box in moving]))
        in_view = containment(moved[::2], as_array(region))[:, 0] >= _MIN_IN_VIEW
        found = motion.with_camera(as_array([box.found for box in moving]))
        for at, box in enumerate(moving):
            box.box, box.anchor, box.found = moved[2 * at], moved[2 * at + 1], found[at]
        return self.remove([box for box, stays in zip(moving, in_view, strict=True) if not stays])

    def has_come_into_view(self, region: Box) -> bool:
        """Whether a box that the edge had cut off has moved inward, so that more of it is seen."""
        return any(_has_entered(box, region) for box in self.boxes)

    def remove(self, gone: list[FollowedBox]) -> list[FollowedBox]:
        self.boxes = [box for box in self.boxes if box not in gone]
        return gone

    def add(self, candidate: Candidate, key: Keyframe) -> FollowedBox:
        box = key.carry(as_array(candidate.box))[0]
        self.boxes.append(new := FollowedBox(box, box, box, np.zeros(0), 0.0, None))
        self._update(new, candidate, box, key)
        self._crop(new, candidate, key)
        return new

    def match(self, candidates: list[Candidate], key: Keyframe) -> list[FollowedBox]:
        """Take a keyframe's boxes, and crop the new and changed ones. Returns the lost ones."""
        found, pace = key.carry(as_array([each.box for each in candidates])), key.frame.pace
        overlaps = iou(found, as_array([box.box for box in self.boxes]))
        overlaps *= np.equal.outer(
            [c.is_region for c in candidates], [b.is_region for b in self.boxes]
        )
        if pace != "full":  # another box on an unchanged picture competes with it, by its verdict
            is_kept = np.array(
                [b.change <= OTHER_VIEW and b.is_shown and not b.is_cut_off for b in self.boxes],
                bool,
            )
            overlaps[(overlaps < _SAME_CROP[pace]) & is_kept] = 0
        pairs = zip(*scipy.optimize.linear_sum_assignment(overlaps, maximize=True), strict=True)
        matches = {row: self.boxes[at] for row, at in pairs if overlaps[row, at] >= MIN_OVERLAP}
        missed, stale = [box for box in self.boxes if box not in matches.values()], []
        for row, candidate in enumerate(candidates):
            if not (box := matches.get(row)):
                self.add(candidate, key).rank = row
                continue
            box.rank = row
            self._update(box, candidate, found[row], key)
            is_same_crop = iou(found[[row]], as_array(box.anchor)).item() >= _SAME_CROP[pace]
            if box.change > (SAME_VIEW if pace == "full" else OTHER_VIEW) or not is_same_crop:
                self._crop(box, candidate, key)
            elif box.change > 2 * SAME_VIEW and key.frame.seconds - box.cropped_s > _STALE_S:
                stale += [(box, candidate)] * (box.is_shown and not box.pending)
        for box, candidate in sorted(stale, key=lambda pair: pair[0].cropped_s)[:_REFRESHES]:
            self._crop(box, candidate, key)
        kept = [box for box in missed if _is_still_there(box, key.frame)]
        for box in kept:
            box.misses += 1
        kept.sort(key=lambda box: (not box.is_drawn, not box.is_shown, box.misses))
        return self.remove([box for box in missed if box not in kept[: MAX_OBJECTS // 2]])

    def _update(self, box: FollowedBox, found: Candidate, now: Floats, key: Keyframe) -> None:
        # An unchanged object stays whole, or one near the limit would come and go.
        stays_whole = box.is_shown and box.is_whole and box.change <= OTHER_VIEW
        box.is_whole = found.is_whole or box.is_drawn or (stays_whole and key.frame.pace != "full")
        box.box = box.found = as_array(found.box)[0] if found.is_region else now
        box.is_cut_off = to_edges(as_array(found.box), key.frame.region).min() < _AT_EDGE
        box.is_region, box.misses = found.is_region, 0
        box.salience = found.token.salience if found.token else 0.0

    def _crop(self, box: FollowedBox, found: Candidate, key: Keyframe) -> None:
        if box.pending and box.pending.job:  # the next search compares with that crop
            return
        if found.is_region:
            detection = crop_region(key.image, found.box, self.size, "objects")
        else:
            detection = crop_object(key.image, found.box, self.size, found.token)
        detection.file = key.frame.file
        is_same_object = box.change <= OTHER_VIEW or box.is_cut_off != box.was_cut_off
        is_same_object &= not box.pending or box.pending.is_same_object
        box.was_cut_off = box.is_cut_off
        box.pending = PendingView(detection, is_same_object)
        box.anchor, box.cropped_s = box.box, key.frame.seconds
        box.thumbnail = thumbnail(key.image, as_array(found.box)[0])


def _has_entered(box: FollowedBox, region: Box) -> bool:
    is_inside = to_edges(box.box, region).min() > 3 * _AT_EDGE
    return box.is_cut_off and not box.is_drawn and is_inside


def _is_still_there(box: FollowedBox, frame: Detections) -> bool:
    """Whether to keep a box that the finder has missed."""
    if box.change > OTHER_VIEW or box.is_region or _has_entered(box, frame.region):
        return False
    if box.is_drawn:
        is_unknown = not box.view or box.view.verdict.status == "unknown"
        return not is_unknown or abs(frame.seconds - box.cropped_s) < _UNANSWERED_S
    if frame.pace == "full" or frame.boxes is not None:
        return False
    return box.is_shown or box.misses < _MAX_HIDDEN_MISSES
