"""Boxes (x0, y0, x1, y1), and how they overlap."""

import math
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError

Box = tuple[float, float, float, float]  # in pixels, unless it is said to be in fractions


def as_array(boxes: ArrayLike) -> Floats:
    """(N, 4), also for one box or none."""
    return np.array(boxes, np.float64).reshape(-1, 4)


def as_box(row: Floats, digits: int = 1) -> Box:
    x0, y0, x1, y1 = np.round(row, digits).tolist()
    return x0, y0, x1, y1


def area(boxes: Floats) -> Floats:
    return np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1)


def centre(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def intersection(these: Floats, those: Floats) -> Floats:
    """(A, 4), (B, 4) → (A, B) areas."""
    width, height = (
        np.minimum.outer(these[:, axis + 2], those[:, axis + 2])
        - np.maximum.outer(these[:, axis], those[:, axis])
        for axis in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(these: Floats, those: Floats) -> Floats:
    """(A, 4), (B, 4) → (A, B): intersection over union."""
    shared = intersection(these, those)
    return shared / np.maximum(area(these)[:, None] + area(those) - shared, 1e-12)


def containment(inner: Floats, outer: Floats) -> Floats:
    """(A, 4), (B, 4) → (A, B): the fraction of each inner box that lies in each outer one."""
    return intersection(inner, outer) / np.maximum(area(inner)[:, None], 1e-12)


def checked_box(box: Any, size: tuple[float, float] | None = None) -> Box:
    """A user's box, cut to an image of this width and height."""
    hint = "give x0, y0, x1, y1 in pixels, with x0 < x1 and y0 < y1"
    try:
        x0, y0, x1, y1 = map(float, box)
    except (TypeError, ValueError):
        raise OwclError(f"{reprlib.repr(box)} is not a box", hint) from None
    text = f"{x0:g}, {y0:g}, {x1:g}, {y1:g}"
    if not (math.isfinite(x0 + y0 + x1 + y1) and x0 < x1 and y0 < y1):
        raise OwclError(f"{text} is not a box", hint)
    if size:
        x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, size[0]), min(y1, size[1])
        if min(x1 - x0, y1 - y0) <= 1:
            image = f"{size[0]:g} × {size[1]:g} image"
            raise OwclError(f"the box {text} has no more than a pixel of the {image}", hint)
    return x0, y0, x1, y1
