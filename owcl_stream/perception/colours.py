"""The colour histogram of a box. An embedding says little about an object's exact colour."""

import numpy as np

from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.tokens import COLOUR_BINS
from owcl_stream.perception.crops import cut, resized

_SIDE = 24  # pixels
_BLACK_LEVEL = 12  # added to each channel, so that the noise of dark pixels has no hue
_WHITE = 3 * (255 + _BLACK_LEVEL)
_RANGES = (-0.6, 0.6), (-0.6, 0.6), (-2.0, 0.0)  # of red − green, yellow − blue, and brightness
_GAUSSIAN = np.exp(-2.5 * np.linspace(-1, 1, _SIDE) ** 2)
_WEIGHTS = np.outer(_GAUSSIAN, _GAUSSIAN).ravel()  # the edge of a box is mostly background


def histogram(image: Image, box: Box) -> Floats:
    """Its square root, so that the product of two is their Bhattacharyya coefficient."""
    red, green, blue = resized(cut(image, box), _SIDE, _SIDE).reshape(-1, 3).T + float(_BLACK_LEVEL)
    total = red + green + blue
    opponents = np.array([red - green, (red + green - 2 * blue) / np.sqrt(3)]) / total
    channels = *(np.sign(opponents) * np.sqrt(np.abs(opponents))), np.log(total / _WHITE)
    first, second, third = map(_in_bins, channels, _RANGES, COLOUR_BINS)
    counts = np.einsum("p,pa,pb,pc->abc", _WEIGHTS, first, second, third)
    return unit(np.sqrt(counts.ravel())).astype(np.float32)


def _in_bins(values: Floats, bounds: tuple[float, float], bins: int) -> Floats:
    """(pixels, bins): each value is shared between its two nearest bins."""
    positions = np.interp(values, bounds, (0, bins - 1))
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(bins)), 0)
