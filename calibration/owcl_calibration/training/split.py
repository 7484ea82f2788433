"""Which classes are trained on, and which pictures the result is measured on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.tools.jobs import FinetuneJob

_MAX_TAUGHT, _MAX_TESTED = 20, 30  # pictures of a class, when measuring


@dataclass(frozen=True)
class ClassSplit:
    tuned: list[str]
    left_out: list[str]
    training: list[Picture]
    measured: list[Picture]


def split(pictures: Sequence[Picture], job: FinetuneJob) -> ClassSplit:
    """Split the classes. Only the seed and the data decide, so all methods get the same split."""
    subsets: dict[tuple[str, bool], list[Picture]] = {}
    for picture in pictures:
        subsets.setdefault((picture.label, picture.is_test), []).append(picture)
    rng, names = random.Random(job.seed), sorted(name for name, is_test in subsets if not is_test)
    rng.shuffle(names)
    names.sort(key=lambda name: (name, True) in subsets)  # leave out classes that have test images
    left_out = job.left_out
    if left_out is None:
        spare = len(names) - (job.tuned or 2 * job.tasks)
        left_out = max(spare if job.tuned else min(max(len(names) // 4, 2), spare), 0)
    tuned = job.tuned or len(names) - left_out
    if tuned < 2 * job.tasks or tuned + left_out > len(names):
        raise OwclError(
            f"{job.data} has {count(len(names), 'class')} to train on, too few for two per task",
            "add classes, or lower --tuned, --left-out or --tasks",
        )
    first, rest = names[:tuned], names[tuned : tuned + left_out]
    if not any((name, True) in subsets for name in first):
        raise OwclError(f"{job.data} has no image to hold out", "give each class three or more")
    measured = []
    for name in (*first, *rest):
        for is_test, limit in ((False, _MAX_TAUGHT), (True, _MAX_TESTED)):
            subset = subsets.get((name, is_test), [])
            measured += rng.sample(subset, min(limit, len(subset)))
    training = [picture for name in first for picture in subsets[name, False]]
    return ClassSplit(first, rest, training, measured)
