"""A box that is followed from frame to frame, with its last embedded view."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.perception.detections import Detection
from owcl_stream.perception.tracker import Track

_THUMBNAIL, _SEARCH = 32, 3  # pixels on a side, and how far a box may have drifted at that scale
_MIN_CONTRAST = 12  # levels of 255, so that the noise on a plain surface is a small change
# A change below the first is sensor noise. One above the second is another view or object.
SAME_VIEW, OTHER_VIEW = 0.08, 0.45
MIN_OVERLAP = 0.3  # IoU, for a box to continue another


def thumbnail(image: Image, box: Floats) -> Floats:
    return _window(image, box)[_SEARCH:-_SEARCH, _SEARCH:-_SEARCH]


def _window(image: Image, box: Floats) -> Floats:
    """The box and a margin at a fixed size, blurred. Beyond the image, its edge is repeated."""
    steps, side = (box[2:] - box[:2]) / _THUMBNAIL, _THUMBNAIL + 2 * _SEARCH
    start = box[:2] - _SEARCH * steps + steps / 4 - 0.5
    matrix = np.column_stack([np.diag(steps / 2), start])  # at twice the size, against aliasing
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    large = cv2.warpAffine(
        image, matrix, (2 * side,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(
        cv2.resize(cv2.blur(large, (5, 5)), (side, side), interpolation=cv2.INTER_AREA), np.float32
    )


@dataclass(eq=False)
class PendingView:
    """A crop that waits for the encoder."""

    detection: Detection
    is_same_object: bool  # only the box has changed since the last crop, or how much is in view
    job: "Future[Any] | None" = None


@dataclass(eq=False)
class FollowedBox:
    box: Floats  # (4,) from the finder, and moved by optical flow since
    anchor: Floats  # (4,) the box of the last crop, moved by optical flow alone
    found: Floats  # (4,) where the finder last saw it, moved with the camera alone
    thumbnail: Floats  # of that crop
    cropped_s: float
    pending: PendingView | None
    view: Detection | None = None
    track: Track | None = None  # while it is reported
    is_whole: bool = False  # whether it is reported even if it has no name
    is_region: bool = False  # the whole region, in which the finder saw no object
    is_cut_off: bool = False  # it touched the edge of the region when it was found
    was_cut_off: bool = False  # and when it was cropped
    is_drawn: bool = False
    rank: float = np.inf  # its place among the last candidates
    salience: float = 0.0
    change: float = 0.0  # from the thumbnail to the last searched frame
    misses: int = 0  # searches in a row that have not found it
    voted_s: float = -np.inf

    @property
    def is_shown(self) -> bool:
        return self.track is not None

    def change_in(self, image: Image) -> float:
        """The difference from its last crop, relative to that crop's contrast.

        The anchor is moved to where the crop fits best, which removes the flow's drift.
        """
        window = _window(image, self.anchor)
        error, _, best, _ = cv2.minMaxLoc(cv2.matchTemplate(window, self.thumbnail, cv2.TM_SQDIFF))
        contrast = max(np.sqrt(self.thumbnail.var(axis=(0, 1)).mean()), _MIN_CONTRAST)
        if (change := np.sqrt(max(error, 0) / self.thumbnail.size) / contrast) <= OTHER_VIEW:
            steps = (self.anchor[2:] - self.anchor[:2]) / _THUMBNAIL
            shift = np.tile((np.array(best) - _SEARCH) * steps, 2)
            self.anchor, self.box = self.anchor + shift, self.box + shift * (not self.is_region)
        return float(change)
