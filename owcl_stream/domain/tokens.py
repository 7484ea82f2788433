"""A token: what the finder says about one box, in the form that is stored with a sample."""

from dataclasses import dataclass

import numpy as np

from owcl_stream.domain.arrays import Floats, unit

MAX_BYTES = 8192


@dataclass(frozen=True)
class Token:
    features: Floats  # (W,) at unit length
    salience: float  # its objectness, as a logit, less that of the best box in its frame
    is_close_up: bool  # whether it is the main object, and fills much of the frame

    def packed(self) -> bytes:
        return np.array([self.salience, self.is_close_up, *self.features], "<f2").tobytes()

    @classmethod
    def unpack(cls, blob: bytes | None, size: int) -> "Token | None":
        """None unless it is a valid token of a finder with this size."""
        if not blob or len(blob) != 2 * (size + 2):
            return None
        numbers = np.frombuffer(blob, "<f2").astype(np.float32)
        if not np.isfinite(numbers).all():
            return None
        return cls(unit(numbers[2:]), float(numbers[0]), bool(numbers[1]))
