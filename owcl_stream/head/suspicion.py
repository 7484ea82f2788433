"""Choosing which of a class's named sightings to ask about. Distances are 1 − similarity.

A look-alike that passes for a taught object lies apart from the taught samples, and near its own
other sightings. One answer then covers each sighting that is nearer to it than to those samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.head.neighbours import exact, nearest
from owcl_stream.head.settings import EncoderProfile

_SAME_VIEW = 1.5  # times the distance of a near copy: within it, a sample decides the verdict
_CLUSTER_RATIO = 2.0  # a cluster is this many times further from the samples than it is wide
_MIN_DOUBT = 0.02  # however confident the head is
_MAX_SPACING_SAMPLES = 256


@dataclass(frozen=True)
class Suspicion:
    index: int  # of the sighting
    priority: float
    similar: int  # the other sightings that its answer covers
    is_apart: bool  # whether it is outside the cluster of the taught samples


def suspicions(
    sightings: Sequence[Floats], confidences: Floats, taught: Floats, profile: EncoderProfile
) -> Iterator[Suspicion]:
    """Yield sightings that do not cover one another, with falling priority.

    Args:
        sightings: the sketches (V, S) of each one's views, the most typical first.
        confidences: (N,) in their name.
        taught: the sketches (T, S) of the samples that they were named by.
    """
    scale = 1 / (1 - profile.unrelated_cosine)
    typical = exact(np.stack([views[0] for views in sightings]))
    to_taught = scale * (1 - nearest(typical, taught)[1][:, 0])  # (N,)
    starts = np.cumsum([0, *map(len, sightings[:-1])])
    cosines = exact(np.concatenate(sightings)) @ typical.T
    between = scale * (1 - np.maximum.reduceat(cosines, starts))  # (N, N): from j to i's nearest
    np.fill_diagonal(between, np.inf)
    is_open = to_taught > _SAME_VIEW * (1 - profile.settings.limits.view)
    is_apart = to_taught > np.minimum(scale * _spacing(taught), _CLUSTER_RATIO * between.min(0))
    reach = np.minimum(to_taught, 1 - profile.settings.limits.track)
    covers = (between < reach) | np.eye(len(typical), dtype=bool)
    weights = to_taught * np.maximum(1 - confidences, _MIN_DOUBT)
    while is_open.any():
        # The square root keeps a large cluster of likely names from hiding one unlikely name.
        priorities = is_open * weights * np.sqrt(covers @ is_open.astype(float))
        best = int(priorities.argmax())
        similar = int(np.sum(covers[best] & is_open)) - 1
        yield Suspicion(best, float(priorities[best]), similar, bool(is_apart[best]))
        is_open &= ~covers[best]


def _spacing(taught: Floats) -> float:
    """The median of 1 − the cosine from a sample to its nearest other."""
    if len(taught) < 2:
        return 0.0
    some = taught[:: -(-len(taught) // _MAX_SPACING_SAMPLES)]
    return float(np.median(1 - nearest(some, taught, 2)[1][:, 1]))
