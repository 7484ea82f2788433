"""Detecting that a live scene has not changed, so that the encoder can skip the frame."""

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image

_CELL_PIXELS = 4  # the side of a cell; averaging over it removes most sensor noise
_MAX_CELL_CHANGE, _MAX_MEAN_CHANGE = 10, 2  # in levels out of 255
_REFRESH_S = 15.0  # so that a change below those limits is still seen eventually


class MotionGate:
    """Compares with the last image that the encoder saw, so that a slow change adds up."""

    def __init__(self) -> None:
        self._cells: Image = np.zeros(0, np.uint8)
        self._since_s = 0.0

    def is_still(self, image: Image, seconds: float) -> bool:
        """If this returns False, the caller must embed the image: it is the new reference."""
        size = [max(side // _CELL_PIXELS, 1) for side in image.shape[1::-1]]
        cells = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
        if cells.shape == self._cells.shape and 0 <= seconds - self._since_s < _REFRESH_S:
            change = cv2.absdiff(cells, self._cells)
            if change.max() <= _MAX_CELL_CHANGE and change.mean() <= _MAX_MEAN_CHANGE:
                return True
        self._cells, self._since_s = cells, seconds
        return False
