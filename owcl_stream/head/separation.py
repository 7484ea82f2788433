"""The distance from each class's prototype to the nearest other one."""

from collections.abc import Mapping

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.head.ridge import Key

_BLOCK = 512  # rows at a time, to bound memory


class Separation:
    """A cache, as comparing all pairs takes K² steps. A key must keep its prototype."""

    def __init__(self) -> None:
        self._nearest: dict[Key, tuple[Key, float]] = {}  # and the squared distance to it

    def squared_distances(self, prototypes: Mapping[Key, Floats]) -> Floats:
        """(K,), or infinity for a single class."""
        keys, points = list(prototypes), np.stack(list(prototypes.values()))
        places, squares = {key: at for at, key in enumerate(keys)}, np.sum(points**2, axis=1)
        known = [self._nearest.get(key, ((), np.inf)) for key in keys]
        nearest = np.array([places.get(other, -1) for other, _ in known])
        best = np.where(nearest < 0, np.inf, [distance for _, distance in known])
        changed = np.flatnonzero(nearest < 0)  # new classes, and those whose nearest has gone
        for start in range(0, len(changed), _BLOCK):
            rows = changed[start : start + _BLOCK]
            distances = squares[rows, None] + squares - 2 * points[rows] @ points.T
            distances[np.arange(len(rows)), rows] = np.inf
            is_nearer = distances.min(axis=0) < best
            nearest[is_nearer] = rows[distances.argmin(axis=0)[is_nearer]]
            best = np.minimum(best, distances.min(axis=0))
            nearest[rows], best[rows] = distances.argmin(axis=1), distances.min(axis=1)
        self._nearest = {key: (keys[nearest[at]], best[at]) for at, key in enumerate(keys)}
        return best
