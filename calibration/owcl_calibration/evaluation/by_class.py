"""Each class's precision and recall, and the confusion matrix."""

from collections.abc import Collection
from typing import Any

import numpy as np

from owcl_calibration.evaluation.metrics import Outcome
from owcl_stream.domain import labels

MIN_IMAGES = 10  # of a class: with fewer, one image moves its recall by over 0.1


def figures(outcome: Outcome, taught: Collection[str]) -> dict[str, Any]:
    """`confusion` has a row for each true class, and a column for each of `taught`, then for none.

    The last row sums the images of all the classes that were not taught.
    """
    answers, names = outcome.answers, sorted(taught, key=labels.key)
    places = {labels.key(name): at for at, name in enumerate(names)}
    place_of = np.array([places.get(labels.key(name), len(names)) for name in answers.names])
    predicted = np.where(answers.accepted, place_of[answers.nearest], len(names))
    confusion = np.zeros((len(names) + 1,) * 2, int)
    np.add.at(confusion, (place_of[outcome.truth], predicted), 1)
    images, named, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    classes = [
        {
            "label": name,
            "images": int(images[at]),
            "named": int(named[at]),
            "precision": float(right[at] / named[at]) if named[at] else None,
            "recall": float(right[at] / images[at]) if images[at] else None,
        }
        for at, name in enumerate(names)
    ]
    return {"classes": classes, "confusion": confusion.tolist()}
