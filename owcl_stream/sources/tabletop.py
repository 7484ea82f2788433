"""A simulated table with things that are cut from photographs, under a slowly moving camera."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import Box, as_box
from owcl_stream.sources import photos

WIDTH, HEIGHT = 640, 480
_TABLE = 760, 580
_Ellipse = tuple[int, int, int, int]  # its centre and its radii
# Each thing's photograph, its outline there, and its centre and longest side on the table.
_THINGS: dict[str, tuple[str, list[_Ellipse], tuple[int, int, int]]] = {
    "cup": ("coffee", [(278, 228, 201, 160), (290, 113, 119, 95)], (380, 290, 150)),
    "coin": ("coins", [(347, 186, 31, 31)], (215, 285, 76)),
    "helmet": ("astronaut", [(388, 435, 108, 76)], (560, 300, 120)),
    "cat": ("cat", [(235, 150, 165, 148)], (190, 150, 115)),
    "wheel": ("motorcycle", [(598, 376, 78, 76)], (330, 140, 96)),
    "ball": ("retina", [(705, 705, 690, 690)], (455, 140, 84)),
    "shuttle": ("astronaut", [(414, 140, 34, 138), (414, 225, 52, 50)], (580, 155, 125)),
    "clock": ("clock", [(210, 150, 62, 54)], (190, 420, 92)),
    "colour wheel": ("colour wheel", [(185, 185, 182, 182)], (350, 440, 84)),
    "badge": ("astronaut", [(170, 386, 42, 42)], (500, 435, 80)),
}
NAMES = tuple(_THINGS)


@cache
def _cutout(name: str) -> tuple[Image, Floats]:
    """The thing at its size on the table, and its opacity."""
    source, ellipses, (_, _, side) = _THINGS[name]
    photo = photos.photo(source)
    mask = np.zeros(photo.shape[:2], np.uint8)
    for x, y, across, down in ellipses:
        cv2.ellipse(mask, (x, y), (across, down), 0, 0, 360, (255,), cv2.FILLED)
    x, y, width, height = cv2.boundingRect(mask)
    size = [round(length * side / max(width, height)) for length in (width, height)]
    pixels, opacity = (
        cv2.resize(part[y : y + height, x : x + width], size, interpolation=cv2.INTER_AREA)
        for part in (photo, mask)
    )
    return np.asarray(pixels, np.uint8), np.asarray(opacity)[..., None] / 255


@cache
def _table(names: tuple[str, ...]) -> tuple[Image, dict[str, Floats]]:
    grain = cv2.resize(np.random.default_rng(0).normal(0, 3, (200, 20)), _TABLE)
    table, placed = np.add((205, 190, 165), grain[..., None]), {}
    for name in names:
        (pixels, opacity), (x, y, _) = _cutout(name), _THINGS[name][2]
        rows, columns = opacity.shape[:2]
        left, top = x - columns // 2, y - rows // 2
        table[top + 3 : top + 3 + rows, left + 3 : left + 3 + columns] *= (
            1 - 0.3 * opacity
        )  # shadow
        place = table[top : top + rows, left : left + columns]
        place += opacity * (pixels - place)
        placed[name] = np.array([left, top, left + columns, top + rows], float)
    return table.clip(0, 255).astype(np.uint8), placed


def view(names: Sequence[str], seconds: float) -> Image:
    """The frame at this time, with these things on the table."""
    scale, shift = _camera(seconds)
    matrix = np.column_stack([scale * np.eye(2), shift])
    return np.asarray(cv2.warpAffine(_table(tuple(names))[0], matrix, (WIDTH, HEIGHT)), np.uint8)


def boxes(names: Sequence[str], seconds: float) -> dict[str, Box]:
    scale, shift = _camera(seconds)
    on_table = _table(tuple(names))[1]
    return {name: as_box(scale * box + np.tile(shift, 2)) for name, box in on_table.items()}


def _camera(seconds: float) -> tuple[float, Floats]:
    right, down, zoom = (math.sin(math.tau * seconds / period) for period in (20, 10, 20 / 3))
    scale, centre = 1 + 0.05 * zoom, np.divide(_TABLE, 2) + np.array([20 * right, 15 * down])
    return scale, np.array([WIDTH, HEIGHT]) / 2 - scale * centre
