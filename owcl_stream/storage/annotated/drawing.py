"""Drawing a prediction's objects on its frame."""

import colorsys
import zlib
from functools import lru_cache

import cv2
import numpy as np
import PIL.Image
import PIL.ImageDraw

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.events import DetectedObject, Prediction
from owcl_stream.storage.annotated import fonts

Colour = tuple[int, int, int]

_STATUS_COLOURS: dict[str, Colour] = {"unknown": (255, 176, 32), "ignored": (170, 170, 170)}
_MIN_TEXT_SIZE, _TEXT_FRACTION = 11, 1 / 48  # of the picture's longer side
_BOX_FRACTION = 1 / 10  # of the box's, at most
_ID_SCALE = 0.8  # of the name's size


def annotated(picture: Image, prediction: Prediction) -> Image:
    """A copy of the frame, at any size, with each object's box, steady name and sighting's id."""
    canvas = np.array(picture, order="C")
    height, width = canvas.shape[:2]
    scale = np.tile([width / prediction.width, height / prediction.height], 2)
    objects = prediction.objects[::-1]  # the main one is drawn last, on top
    boxes = [np.rint(found.box * scale).astype(int).tolist() for found in objects]
    sizes = [_text_size(box, max(height, width)) for box in boxes]
    for found, (x0, y0, x1, y1), size in zip(objects, boxes, sizes, strict=True):
        cv2.rectangle(canvas, (x0, y0), (x1 - 1, y1 - 1), colour_of(found), max(size // 8, 2))
    for found, (x0, _, _, y1), size in zip(objects, boxes, sizes, strict=True):
        id = _caption(found.sighting, round(size * _ID_SCALE), colour_of(found))
        _paste(canvas, id, x0, y1 - len(id))
    for found, (x0, y0, _, _), size in zip(objects, boxes, sizes, strict=True):
        name = _caption(found.steady_label or f"({found.steady_status})", size, colour_of(found))
        _paste(canvas, name, x0, y0 - len(name))
    return canvas


def _text_size(box: list[int], picture_side: int) -> int:
    """Smaller for a small box, so that the captions of a crowd do not hide it."""
    box_side = max(box[2] - box[0], box[3] - box[1])
    return max(round(min(picture_side * _TEXT_FRACTION, box_side * _BOX_FRACTION)), _MIN_TEXT_SIZE)


def colour_of(found: DetectedObject) -> Colour:
    """A light colour that depends only on the name, and is never near the amber of unknowns."""
    if found.steady_label is None:
        return _STATUS_COLOURS[found.steady_status]
    hue = 0.2 + 0.7 * zlib.crc32(found.steady_label.encode()) / 2**32
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.55, 1))
    return red, green, blue


@lru_cache(maxsize=256)  # drawing text is slow, and holds Python's lock
def _caption(text: str, size: int, colour: Colour) -> Image:
    text, font = fonts.drawable(text, size)
    margin = size // 4
    width, height = round(font.getlength(text)) + 2 * margin, size + 2 * margin
    caption = PIL.Image.new("RGB", (width, height), colour)
    PIL.ImageDraw.Draw(caption).text((margin, height / 2), text, "black", font, anchor="lm")
    return np.asarray(caption)


def _paste(canvas: Image, caption: Image, x: int, y: int) -> None:
    """Paste the caption with its top left corner here, or as near as keeps it in the picture."""
    caption = caption[: canvas.shape[0], : canvas.shape[1]]
    height, width = caption.shape[:2]
    left = min(max(x, 0), canvas.shape[1] - width)
    top = min(max(y, 0), canvas.shape[0] - height)
    canvas[top : top + height, left : left + width] = caption
