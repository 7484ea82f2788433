"""Choosing a few embeddings that cover the variety of many."""

import numpy as np

from owcl_stream.domain.arrays import Floats, unit


def most_unlike(embeddings: Floats, limit: int) -> list[int]:
    """Farthest-point sampling of rows (N, D), from the one that is nearest to their mean."""
    units = unit(embeddings)
    chosen = [int(np.argmax(units @ units.mean(axis=0)))]
    nearest = np.full(len(units), -np.inf)  # each row's highest cosine with a chosen one
    while len(chosen) < min(limit, len(units)):
        nearest = np.maximum(nearest, units @ units[chosen[-1]])
        nearest[chosen[-1]] = np.inf
        chosen.append(int(np.argmin(nearest)))
    return chosen
