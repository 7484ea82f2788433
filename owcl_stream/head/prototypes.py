"""Pseudo-samples drawn around the class prototypes. They set the threshold, and train nothing."""

import numpy as np

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.head.projection import normal, uniform

_MAX_NOISE = 4096  # rows; further pseudo-samples reuse this noise around other centres


def pseudo_samples(
    prototypes: Floats, spread: Floats, known: int, unknown: int
) -> tuple[Floats, Floats]:
    """Knowns from N(pₖ, δ²), and unknowns from N((pₖ + pₗ) / 2, δ²) for k ≠ l.

    With one class, random directions of the same length take the place of pₗ.
    """
    count, size = prototypes.shape
    noise = normal("pseudo-samples", min(known + unknown, _MAX_NOISE), size) * spread
    turns = np.arange(known + unknown) % len(noise)
    if count == 1:
        others = unit(normal("strangers", unknown, size)) * np.linalg.norm(prototypes)
        between = (prototypes + others) / 2
    else:
        pairs = count * (count - 1)
        # Every ordered pair in turn if there are draws enough, else pairs at random.
        pair = np.arange(unknown) if pairs <= unknown else uniform("pairs", unknown) * pairs
        first, step = np.divmod(pair.astype(int) % pairs, count - 1)
        between = (prototypes[first] + prototypes[(first + step + 1) % count]) / 2
    between += noise[turns[known:]]
    return prototypes[np.arange(known) % count] + noise[turns[:known]], between
