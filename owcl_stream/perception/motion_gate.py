"""Telling that a live scene has not changed, so that the model can rest."""

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image

_CELL = 4  # pixels of the crop on a side; their mean is free of most of a sensor's noise
_MOST_IN_A_CELL, _MOST_OVERALL = 10, 2  # levels of 255, by which a still scene may differ
_REFRESH_S = 15.0  # so that a change too faint for those limits is not missed for ever


class MotionGate:
    """Compares with the last frame that the model saw, so that a slow change adds up."""

    def __init__(self) -> None:
        self._cells: Image | None = None
        self._since_s = 0.0

    def is_still(self, crop: Image, seconds: float) -> bool:
        """If it is not, the model is taken to see this crop next."""
        side = max(len(crop) // _CELL, 1)
        cells = np.asarray(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
        if self._cells is not None and 0 <= seconds - self._since_s < _REFRESH_S:
            change = cv2.absdiff(cells, self._cells)
            if change.max() <= _MOST_IN_A_CELL and change.mean() <= _MOST_OVERALL:
                return True
        self._cells, self._since_s = cells, seconds
        return False
