"""Searches for the threshold that best separates knowns from unknowns."""

import numpy as np

from owcl_stream.domain.arrays import Floats

_PLATEAU = 0.0100003  # about 0.01; the odd digits keep exact fractions off the boundary
_TERNARY_STEPS = 60


def plateau_middle(known: list[Floats], unknown: list[Floats]) -> float:
    """The middle of the thresholds whose balanced accuracy is within 0.01 of the best.

    Knowns and unknowns weigh half each. Within a half, each array of scores weighs the same.
    """
    gains = [
        np.full(len(scores), half / len(side) / len(scores))
        for side, half in ((known, -0.5), (unknown, +0.5))
        for scores in side
    ]
    # Rounding makes ties of scores that differ by arithmetic noise alone.
    levels, level = np.unique(np.concatenate(known + unknown).round(7), return_inverse=True)
    # gain[i] is the accuracy won by raising the threshold from below all to just above level i.
    gain = np.cumsum(np.bincount(level, np.concatenate(gains)))
    good = np.flatnonzero(gain >= gain.max() - _PLATEAU)
    return float(levels[good[0]] + levels[min(good[-1] + 1, len(levels) - 1)]) / 2


def ternary_search(known: Floats, unknown: Floats, low: float, high: float) -> float:
    """The paper's search for the greatest plain accuracy between `low` and `high`."""

    def right(threshold: float) -> int:
        return int(np.sum(known >= threshold) + np.sum(unknown < threshold))

    for _ in range(_TERNARY_STEPS):
        third = (high - low) / 3
        if right(low + third) < right(high - third):
            low += third
        else:
            high -= third
    return float(low + high) / 2
