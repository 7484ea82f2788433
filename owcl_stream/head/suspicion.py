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
    scale, limits = 1 / (1 - profile.unrelated_cosine), profile.settings.limits
    same_view = _SAME_VIEW * (1 - limits.view)
    views, sizes = exact(np.concatenate(sightings)), np.array(list(map(len, sightings)))
    starts = np.cumsum(sizes) - sizes
    distances = scale * (1 - nearest(views, taught)[1][:, 0])
    to_taught = np.add.reduceat(distances, starts) / sizes  # (N,) the mean over the views
    # (N, N): from sighting j's most typical view to the nearest view of sighting i
    between = scale * (1 - np.maximum.reduceat(views @ views[starts].T, starts))
    np.fill_diagonal(between, np.inf)
    # A class that looks the same from every side makes a small distance suspect.
    spacing = max(scale * _spacing(taught), same_view)
    is_apart = to_taught > np.minimum(spacing, _CLUSTER_RATIO * between.min(axis=0))
    covers = between < np.minimum(distances[starts], 1 - limits.track)
    priorities = to_taught / spacing * np.sqrt(np.maximum(1 - confidences, _MIN_DOUBT))
    is_open = to_taught > same_view
    for index in np.argsort(-priorities, kind="stable").tolist():
        if is_open[index]:
            is_open[index] = False
            similar = int(np.sum(covers[index] & is_open))
            yield Suspicion(index, float(priorities[index]), similar, bool(is_apart[index]))
            is_open &= ~covers[index]


def _spacing(taught: Floats) -> float:
    """The median of 1 − the cosine from a sample to its nearest other."""
    if len(taught) < 2:
        return 0.0
    some = taught[:: -(-len(taught) // _MAX_SPACING_SAMPLES)]
    return float(np.median(1 - nearest(some, taught, 2)[1][:, 1]))
