"""A token: what is stored about a box beside its embedding, mostly from the finder."""

import math
from dataclasses import dataclass

import numpy as np

from owcl_stream.domain.arrays import Floats, unit

MAX_BYTES = 8192
COLOUR_BINS = 6, 6, 3
COLOURS = math.prod(COLOUR_BINS)


@dataclass(frozen=True)
class Token:
    features: Floats  # (W,) at unit length
    salience: float  # its objectness, as a logit, less that of the best box in its frame
    is_close_up: bool  # whether it is the main object, and fills much of the frame
    colours: Floats  # (COLOURS,) its histogram, at unit length

    def packed(self) -> bytes:
        numbers = [self.salience, self.is_close_up, *self.colours, *self.features]
        return np.array(numbers, "<f2").tobytes()

    @classmethod
    def unpack(cls, blob: bytes | None, size: int) -> "Token | None":
        """None unless it is a valid token of a finder with this size."""
        if not blob or len(blob) != 2 * (2 + COLOURS + size):
            return None
        numbers = np.frombuffer(blob, "<f2").astype(np.float32)
        if not np.isfinite(numbers).all():
            return None
        colours, features = np.split(numbers[2:], [COLOURS])
        return cls(unit(features), float(numbers[0]), bool(numbers[1]), unit(colours))
