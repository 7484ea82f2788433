"""Automatic gain control: 8-bit pictures from pixels of more than 8 bits.

A 16-bit file or message does not say which values its camera uses. A 10-bit camera fills the
lowest 1,024, and a thermal camera a narrow band anywhere.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from owcl_stream.domain.arrays import Image

_Window = tuple[float, float]  # the values that are shown as black and as white

_BIT_DEPTHS = (8, 10, 12, 14, 16)
_OUTLIER_PERCENT = 1  # at each end, so that dead pixels do not set the window
# A picture that spans less of its bit depth is stretched. No thermal camera gives colour.
_MIN_GREY_FILL, _MIN_COLOUR_FILL = 1 / 3, 1 / 16
_MIN_SPAN = 32  # in integer values; limits the amplification of noise
_SAMPLED_SIDE = 256
_SMOOTHING, _MAX_STEP = 0.1, 0.01  # for each frame; the latter is a fraction of the window
_MIN_VISIBLE = 0.1  # with a smaller fraction of the pixels in the window, it is set again


class AutoGain:
    """Converts one picture, or the consecutive frames of one stream."""

    def __init__(self) -> None:
        self._window: _Window | None = None

    def follow(self, pixels: NDArray[Any]) -> _Window:
        """The window for this frame. It changes slowly, so that a stream does not flicker."""
        step = max(pixels.shape) // _SAMPLED_SIDE | 1  # odd, to meet each colour of a Bayer mosaic
        sample = pixels[::step, ::step]
        sample = sample[np.isfinite(sample)]
        if not sample.size:
            return self._window or (0.0, 1.0)
        is_colour = pixels.ndim == 3 and pixels.shape[2] > 1
        window = _best_window(sample, _MIN_COLOUR_FILL if is_colour else _MIN_GREY_FILL)
        if self._window:
            black, white = self._window
            if np.mean((sample >= black) & (sample <= white)) >= _MIN_VISIBLE:
                limit = _MAX_STEP * (white - black)
                moves = np.clip(_SMOOTHING * np.subtract(window, self._window), -limit, limit)
                window = black + float(moves[0]), white + float(moves[1])
        self._window = window
        return window

    def to_8_bits(self, pixels: NDArray[Any]) -> Image:
        return in_window(pixels, self.follow(pixels))


def in_window(pixels: NDArray[Any], window: _Window) -> Image:
    """The pixels in 256 equal steps from black to white. One that is not a number is black."""
    black, white = window
    steps = (pixels.astype(np.float32) - black) * (256 / (white - black))
    return np.nan_to_num(steps, copy=False).clip(0, 255).astype(np.uint8)


def _best_window(sample: NDArray[Any], min_fill: float) -> _Window:
    """The whole range of the pixels' bit depth if they use enough of it, or else their own."""
    if _is_widened(sample):
        return 0.0, 2.0**16
    lowest, highest = float(sample.min()), float(sample.max())
    is_float = sample.dtype.kind == "f"
    ranges = [2.0**bits for bits in _BIT_DEPTHS if highest < 2**bits]
    full = 1.0 if is_float and highest <= 1 else min(ranges, default=None)
    min_span = 0 if is_float else _MIN_SPAN
    black, white = np.percentile(sample, [_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT]).tolist()
    if white - black <= min_span:  # a small object on a plain background
        black, white = lowest, highest
    if full and lowest >= 0 and (white == black or white - black >= min_fill * full):
        return 0.0, full
    middle, span = (black + white) / 2, max(white - black, min_span) or 1.0
    return middle - span / 2, middle + span / 2


def _is_widened(sample: NDArray[Any]) -> bool:
    """Whether these are 8-bit pixels saved in 16, with the byte repeated or followed by zeros."""
    if sample.dtype.kind != "u" or sample.itemsize != 2:
        return False
    step = int(np.gcd.reduce(sample))
    return step == 256 or (step > 0 and step % 257 == 0)
