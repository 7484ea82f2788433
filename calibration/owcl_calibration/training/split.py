"""Which classes are trained on, and which pictures the result is measured on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.tools.jobs import FinetuneJob

_MOST_TAUGHT, _MOST_TESTED = 20, 30  # pictures of a class, when measuring


@dataclass(frozen=True)
class ClassSplit:
    tuned: list[str]
    left_out: list[str]
    training: list[Picture]
    measured: list[Picture]


def split(pictures: Sequence[Picture], job: FinetuneJob) -> ClassSplit:
    """It follows from the seed and the data, so every method gets the same."""
    halves: dict[tuple[str, bool], list[Picture]] = {}
    for one in pictures:
        halves.setdefault((one.label, one.is_test), []).append(one)
    chance, names = random.Random(job.seed), sorted(name for name, is_test in halves if not is_test)
    chance.shuffle(names)
    names.sort(key=lambda name: (name, True) in halves)  # one with no test is no use to leave out
    left_out = job.left_out
    if left_out is None:
        spare = len(names) - (job.tuned or 2 * job.tasks)
        left_out = max(spare if job.tuned else min(max(len(names) // 4, 2), spare), 0)
    tuned = job.tuned or len(names) - left_out
    if tuned < 2 * job.tasks or tuned + left_out > len(names):
        raise OwclError(
            f"{job.data} has {count(len(names), 'class')} to train on, too few to give each task "
            "two; add classes, or lower --tuned, --left-out or --tasks"
        )
    first, rest = names[:tuned], names[tuned : tuned + left_out]
    if not any((name, True) in halves for name in first):
        raise OwclError(f"{job.data} has no image to hold out; give each class three or more")
    measured = []
    for name in (*first, *rest):
        for is_test, most in ((False, _MOST_TAUGHT), (True, _MOST_TESTED)):
            own = halves.get((name, is_test), [])
            measured += chance.sample(own, min(most, len(own)))
    return ClassSplit(first, rest, [one for name in first for one in halves[name, False]], measured)
