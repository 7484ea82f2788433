"""A box that is followed from frame to frame, with its last embedded view."""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import as_box
from owcl_stream.perception.crops import cut, resized
from owcl_stream.perception.detections import Detection
from owcl_stream.perception.tracker import Track

_THUMBNAIL = 12  # pixels on a side
_MIN_CONTRAST = 12  # levels of 255, so that the noise on a plain surface is a small change
# A change below the first is sensor noise. One above the second is another view or object.
SAME_VIEW, OTHER_VIEW = 0.08, 0.45


def thumbnail(image: Image, box: Floats) -> Floats:
    return resized(cut(image, as_box(box)), _THUMBNAIL, _THUMBNAIL).astype(np.float32)


@dataclass(eq=False)
class PendingView:
    """A crop that waits for the encoder."""

    detection: Detection
    job: "Future[None] | None" = None


@dataclass(eq=False)
class FollowedBox:
    box: Floats  # (4,) from the finder, and moved by optical flow since
    anchor: Floats  # (4,) the box of the last crop, moved by optical flow alone
    thumbnail: Floats  # of that crop
    cropped_s: float
    pending: PendingView | None
    view: Detection | None = None
    track: Track | None = None
    is_whole: bool = False  # whether it is reported even if it has no name
    is_region: bool = False  # the whole region, in which the finder saw no object
    is_drawn: bool = False
    is_shown: bool = False
    salience: float = 0.0
    change: float = 0.0  # from the thumbnail to the last searched frame
    misses: int = 0  # searches in a row that have not found it
    voted_s: float = -np.inf

    def change_in(self, image: Image) -> float:
        """The difference from its last crop, relative to that crop's contrast."""
        difference = thumbnail(image, self.anchor) - self.thumbnail
        contrast = np.sqrt(self.thumbnail.var(axis=(0, 1)).mean())
        return float(np.sqrt(np.mean(difference**2)) / max(contrast, _MIN_CONTRAST))
