"""Cutting the model's input from a frame. Normalisation is part of the ONNX graph."""

import hashlib

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError

Region = tuple[float, float, float, float]  # left, top, width, height, as fractions of the frame
WHOLE_FRAME: Region = (0.0, 0.0, 1.0, 1.0)


def check_region(region: Region) -> Region:
    left, top, width, height = region
    if not all(
        0 <= at < 1 and 0 < size <= 1.000001 - at for at, size in ((left, width), (top, height))
    ):
        raise OwclError(
            f"the region {','.join(f'{number:g}' for number in region)} is not inside the frame",
            "give left,top,width,height as fractions of the frame, such as 0.25,0.25,0.5,0.5",
        )
    return region


def picture_id(image: Image, region: Region = WHOLE_FRAME) -> str:
    """A hash of the crop's pixels before resizing, so it is the same for every bundle."""
    return hashlib.sha256(_centre_square(image, region).tobytes()).hexdigest()[:24]


def _centre_square(image: Image, region: Region) -> Image:
    rows, columns = image.shape[:2]
    left, top = int(region[0] * columns), int(region[1] * rows)
    width, height = max(1, round(region[2] * columns)), max(1, round(region[3] * rows))
    inside = image[top : top + height, left : left + width]
    side = min(inside.shape[:2])
    top, left = (inside.shape[0] - side) // 2, (inside.shape[1] - side) // 2
    return inside[top : top + side, left : left + side]


def crop(image: Image, size: int, region: Region = WHOLE_FRAME) -> Image:
    """The region's centre square, resized to (size, size, 3)."""
    side = len(square := _centre_square(image, region))
    # INTER_AREA is many times faster when it exactly halves the size, so halve repeatedly.
    interpolation = cv2.INTER_AREA if size < side < 2 * size else cv2.INTER_LINEAR
    while (half := len(square) // 2) >= size:
        square = _resized(square[: 2 * half, : 2 * half], half, cv2.INTER_AREA)
    return _resized(square, size, interpolation)


def _resized(square: Image, side: int, interpolation: int) -> Image:
    return np.asarray(cv2.resize(square, (side, side), interpolation=interpolation), np.uint8)


def parse_region(text: str | None) -> Region:
    """Parse `LEFT,TOP,WIDTH,HEIGHT`. None means the whole frame."""
    if text is None:
        return WHOLE_FRAME
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        raise OwclError(f"{text!r} is not a region", "give 4 numbers separated by commas") from None
    return check_region((left, top, width, height))
