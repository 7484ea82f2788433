"""The similarity limits, from the distances within and between the classes of several sets."""

from collections.abc import Sequence

import numpy as np

from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_stream.domain.arrays import Floats, Ints, unit
from owcl_stream.head.settings import SimilarityLimits

_MAX_IMAGES = 20  # of a class, so that a limit does not depend on a set's size
_COPY_PERCENTILE, _GROUP_PERCENTILE, _TRACK_PERCENTILE = 1, 33, 80
_RANGES = (0.005, 0.02, 0.1), (0.03, 0.15, 0.4)  # the least and greatest distance of each limit


def fit(sets: Sequence[EmbeddedDataset]) -> SimilarityLimits:
    """A distance is 1 − the similarity. `docs/head.md` gives the rule for each limit."""
    copies, steps, groups = [], [], []
    for data in sets:
        classes = [np.flatnonzero(data.labels == label) for label in range(len(data.names))]
        classes = [own[:: -(-len(own) // _MAX_IMAGES)] for own in classes]
        points, scale = unit(data.embeddings), 1 - data.profile.unrelated_cosine
        kept = np.concatenate(classes)
        own, other = _nearest(points[kept], data.labels[kept], scale)
        copies.append(np.percentile(other, _COPY_PERCENTILE))
        steps.append(np.percentile(own, _TRACK_PERCENTILE))
        means = [points[half].mean(axis=0) for own in classes for half in np.array_split(own, 2)]
        _, other = _nearest(unit(np.stack(means)), np.arange(len(means)) // 2, scale)
        groups.append(np.percentile(other, _GROUP_PERCENTILE))
    distances = np.clip([min(copies), min(groups), np.median(steps)], *_RANGES)
    return SimilarityLimits(*(1 - distances).round(3).tolist())


def _nearest(points: Floats, labels: Ints, scale: float) -> tuple[Floats, Floats]:
    """The distance from each point to the nearest of its own class, and of any other."""
    distances, is_same = (1 - points @ points.T) / scale, labels[:, None] == labels
    np.fill_diagonal(distances, 2)
    return np.where(is_same, distances, 2).min(axis=1), np.where(is_same, 2, distances).min(axis=1)
