"""Cutting the model's input from a frame. Normalisation is part of the ONNX graph."""

import hashlib
from collections.abc import Collection, Iterable

import cv2
import numpy as np

from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError

Region = tuple[float, float, float, float]  # left, top, width, height, as fractions of the frame
WHOLE_FRAME: Region = (0.0, 0.0, 1.0, 1.0)
MAX_ZONES = 64  # of one source
MARGIN = 0.05  # around an object's box
PADDING = 128
MAX_KEPT_SIDE = 384  # of a stored crop: more than the encoder needs, for a later model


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


def region_box(image: Image, region: Region) -> Box:
    """The region in whole pixels."""
    rows, columns = image.shape[:2]
    left, top = int(region[0] * columns), int(region[1] * rows)
    width, height = max(1, round(region[2] * columns)), max(1, round(region[3] * rows))
    return left, top, min(left + width, columns), min(top + height, rows)


def cut(image: Image, box: Box, margin: float = 0.0) -> Image:
    """The pixels in a box, and in a margin around it that is a fraction of its size."""
    x, y = margin * (box[2] - box[0]), margin * (box[3] - box[1])
    rows, columns = image.shape[:2]
    left, top = (
        min(max(round(box[0] - x), 0), columns - 1),
        min(max(round(box[1] - y), 0), rows - 1),
    )
    return image[top : max(round(box[3] + y), top + 1), left : max(round(box[2] + x), left + 1)]


def centre_square(image: Image) -> Image:
    side = min(image.shape[:2])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    return image[top : top + side, left : left + side]


def picture_id(pixels: Image) -> str:
    """A hash of a crop's pixels before resizing, so it is the same for every bundle."""
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:24]


def crop(image: Image, size: int) -> Image:
    """The image's centre square, resized to (size, size, 3)."""
    return resized(centre_square(image), size, size)


def padded(image: Image, size: int) -> Image:
    """The whole image in a grey square: of its own size, but from `size` to `MAX_KEPT_SIDE`."""
    longest = max(image.shape[:2])
    side = max(min(longest, MAX_KEPT_SIDE), size)
    rows, columns = (max(round(length * side / longest), 1) for length in image.shape[:2])
    top, left = (side - rows) // 2, (side - columns) // 2
    square = np.full((side, side, 3), PADDING, np.uint8)
    square[top : top + rows, left : left + columns] = resized(image, columns, rows)
    return square


def resized(image: Image, width: int, height: int) -> Image:
    """The image at this size, without aliasing."""
    # INTER_AREA is many times faster when it exactly halves the size, so it does nothing else.
    if 1 < max(image.shape[1] / width, image.shape[0] / height) < 2:
        image = _resize(image, 2 * width, 2 * height, cv2.INTER_LINEAR)
    while (rows := image.shape[0] // 2) >= height and (columns := image.shape[1] // 2) >= width:
        image = _resize(image[: 2 * rows, : 2 * columns], columns, rows, cv2.INTER_AREA)
    return _resize(image, width, height, cv2.INTER_LINEAR)


def _resize(image: Image, width: int, height: int, interpolation: int) -> Image:
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)


def parse_zones(texts: Iterable[str]) -> dict[str, Region]:
    """Parse `NAME=LEFT,TOP,WIDTH,HEIGHT` options."""
    parts = [text.rpartition("=") for text in texts]
    for name, _, region in parts:
        if not name:
            raise OwclError(f"the zone {region!r} has no name", "write NAME=LEFT,TOP,WIDTH,HEIGHT")
    return check_zones([(name, region) for name, _, region in parts])


def check_zones(zones: Collection[tuple[str, str | Region]]) -> dict[str, Region]:
    if len(zones) > MAX_ZONES:
        raise OwclError(f"there are over {MAX_ZONES} zones", "give fewer", "over_limit")
    checked = {}
    for name, region in zones:
        try:
            if (clean := labels.clean(name)) in checked:
                raise OwclError("it is given twice", "give each zone a name of its own")
            checked[clean] = (
                parse_region(region) if isinstance(region, str) else check_region(region)
            )
        except OwclError as error:
            raise OwclError(f"the zone {name[:40]!r}: {error.cause}", error.hint) from None
    return checked


def parse_region(text: str | None) -> Region:
    """Parse `LEFT,TOP,WIDTH,HEIGHT`. None means the whole frame."""
    if text is None:
        return WHOLE_FRAME
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        raise OwclError(f"{text!r} is not a region", "give 4 numbers separated by commas") from None
    return check_region((left, top, width, height))
