"""Finding the samples of other classes that show the same object as a correction's views.

No fixed similarity tells an object from its look-alike, so distances (1 − similarity) are compared
with the spacing of the views. `tests/test_quality.py` checks the limits on real objects.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy

from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.head.neighbours import nearest, sketch
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.services.learner.learner import Learner

# These two are fractions of the longest step between two views of a tracked object.
_MAX_MATCH = 0.4  # the greatest distance at which two views match
_MAX_STEP = 0.8  # between photographs, which may be of several objects
_MATCH_OVER_SPACING, _STEP_OVER_SPACING = 0.95, 2
_MIN_MATCH = 0.9  # two views always match within this fraction of the distance of a near copy
_MAX_SAMPLES = 2048  # only this many of a lesson's nearest samples are compared exactly


def contradicted(views: Floats, class_id: str, learner: Learner) -> list[str]:
    """The samples outside this class that show what these views (N, D) show."""
    known, bundle, found = learner.label_state, learner.bundle, list[str]()
    taught = defaultdict(list)  # by class and lesson
    for sample, owner in known.owners.items():
        if owner != class_id:
            taught[owner, known.by_id[known.sighting_of(sample)[0]].whole].append(sample)
    for _ in range(2):  # the samples found show more sides, which may match other lessons
        queries, before = sketch(views), len(found)
        for key, samples in list(taught.items()):
            cosines = nearest(learner.sketches.of(samples), queries)[1][:, 0]
            if 1 - bundle.as_similarity(cosines.max()) > 1.5 * _MAX_MATCH * (
                1 - bundle.limits.track
            ):
                continue
            samples = [samples[at] for at in sorted(np.argsort(-cosines)[:_MAX_SAMPLES])]
            sightings = [repr(known.sighting_of(sample)) for sample in samples]
            embeddings = learner.store.embeddings(samples)
            if len(same := same_object(views, embeddings, sightings, bundle)):
                found += (samples[at] for at in same)
                del taught[key]
        if len(found) == before:
            break
        views = learner.store.embeddings(found[before:][:_MAX_SAMPLES])
    return found


def same_object(views: Floats, samples: Floats, sightings: Sequence[str], bundle: Bundle) -> Ints:
    """The indices of the samples of each object that the views match.

    An object is a set of samples linked by short steps. One view can match a look-alike by chance,
    so two must match, unless one is almost identical, or there is only one view or one sample.
    """
    same_view, track_step = 1 - bundle.limits.view, 1 - bundle.limits.track
    between = 1 - bundle.similarity(samples, samples)
    spacing = _spacing(between)
    limits = np.minimum.outer(spacing, _spacing(1 - bundle.similarity(views, views)))
    limits = _MATCH_OVER_SPACING * np.where(np.isinf(limits), 0, limits)
    limits = limits.clip(_MIN_MATCH * same_view, _MAX_MATCH * track_step)
    distances = 1 - bundle.similarity(samples, views)
    evidence = (distances <= limits) * np.where(distances <= same_view / 2, 2, 1)
    numbers = np.unique(sightings, return_inverse=True)[1]
    steps = _STEP_OVER_SPACING * np.minimum.outer(spacing, spacing)
    steps = steps.clip(same_view, _MAX_STEP * track_step)
    steps[numbers[:, None] == numbers] = track_step
    count, objects = scipy.sparse.csgraph.connected_components(between <= steps, directed=False)
    by_view = np.zeros((count, len(views)), int)
    np.maximum.at(by_view, objects, evidence)
    needed = np.minimum(np.bincount(objects), min(2, len(views)))
    return np.flatnonzero((by_view.sum(axis=1) >= needed)[objects])


def _spacing(distances: Floats) -> Floats:
    """(N, N) → (N,): from each view to its nearest other."""
    return (distances + np.diag(np.full(len(distances), np.inf))).min(axis=1)
