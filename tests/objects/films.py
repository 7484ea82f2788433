"""Films that pan and zoom over a photograph with known boxes, and the IDF1 of tracks in them."""

import math
from collections import Counter

import cv2
import numpy as np
import scipy

from owcl_stream.domain.boxes import as_array, containment, iou

FPS, SECONDS = 15, 8
_FRAME = as_array([0, 0, 640, 480])
_WHOLE = 0.8  # a true box with less of it in the frame is neither needed nor wrong


def film(image, boxes):
    """Yield each frame, with the boxes in it. A bar passes over it during the fifth second."""
    for number in range(FPS * SECONDS):
        phase = math.tau * number / (FPS * SECONDS)
        scale = 1.25 - 0.2 * math.cos(phase)
        slack = (scale - 1) * _FRAME[0, 2:] / 2
        shift = -slack * (1 + np.array([math.sin(phase), math.sin(2 * phase)]))
        frame = cv2.warpAffine(image, np.column_stack([scale * np.eye(2), shift]), (640, 480))
        moved = scale * as_array(boxes) + np.tile(shift, 2)
        visible = containment(moved, _FRAME)[:, 0]
        if 0 <= (passed := number / FPS - 4) < 1:
            left = round(passed * 540)
            frame[:, left : left + 100] = (70, 60, 55)
            visible -= containment(moved, as_array([left, 0, left + 100, 480]))[:, 0]
        yield frame, moved, visible >= _WHOLE


class Identities:
    """Counts for IDF1 (Ristani et al., 2016): each true object is given its best one track."""

    def __init__(self):
        self._pairs, self.true, self.reported, self.matched = Counter(), 0, 0, 0

    def add(self, boxes, is_needed, objects):
        fits = (
            iou(boxes.clip(0, np.tile(_FRAME[0, 2:], 2)), as_array([o.box for o in objects])) >= 0.5
        )
        is_excused = fits[~is_needed].any(axis=0) & ~fits[is_needed].any(axis=0)
        fits &= is_needed[:, None]
        self._pairs.update((true, objects[at].sighting) for true, at in np.argwhere(fits))
        self.true += is_needed.sum()
        self.reported += len(objects) - is_excused.sum()
        self.matched += fits.any(axis=1).sum()

    @property
    def kept(self):
        """The boxes that have their object's one id."""
        things, ids = (sorted({pair[side] for pair in self._pairs}) for side in (0, 1))
        table = np.array([[self._pairs[thing, id] for id in ids] for thing in things])
        return table[scipy.optimize.linear_sum_assignment(table, maximize=True)].sum()
