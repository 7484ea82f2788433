"""What is taught and what is asked, task by task. Each protocol draws a list of tasks."""

import math
import random
from dataclasses import dataclass

import numpy as np

from owcl_calibration.evaluation.embedded import SEPARATOR, Embedded
from owcl_stream.domain.arrays import Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count

STUDY = ("2x10", "5x10", "halfx5", "halfxall")
_MOST_CLASS_TASKS, _RETURNS = 9, 4  # the paper's numbers of tasks


@dataclass(frozen=True)
class Task:
    new: Ints  # the pictures that it teaches
    taught: Ints  # by it and by the tasks before
    asked: Ints


@dataclass(frozen=True)
class Case:
    """A few-shot case: so many classes, with so many training images each, in one task."""

    classes: int
    images: int | None  # None for all

    @classmethod
    def of(cls, text: str, data: Embedded) -> "Case":
        classes, images = text.split("x")
        half = max(len(_teachable(data)) // 2, 1)
        return cls(
            half if classes == "half" else int(classes), None if images == "all" else int(images)
        )

    def __str__(self) -> str:
        return f"{self.classes}x{self.images or 'all'}"

    def fits(self, data: Embedded) -> bool:
        """Whether it leaves a class to be unknown."""
        return self.classes <= min(len(_teachable(data)), len(set(data.labels[data.test])) - 1)

    def draw(self, data: Embedded, chance: random.Random) -> list[Task]:
        taught = []
        for label in chance.sample(_teachable(data), self.classes):
            own = _of(data, data.train, [label]).tolist()
            taught += chance.sample(own, min(self.images or len(own), len(own)))
        return [Task(np.sort(taught), np.sort(taught), data.test)]


def scenario(name: str, data: Embedded, tasks: int | None, chance: random.Random) -> list[Task]:
    """HoliTrans's `cino`, `ciro`, `kino` or `kiro`; or Pro-KT's `split` or `sets`."""
    order = chance.sample(classes := _teachable(data), len(classes))
    cut = {"split": _all_classes, "sets": _sets, "kino": _new_conditions, "kiro": _new_conditions}
    lessons = cut.get(name, _new_classes)(data, order, tasks)
    taught = [np.concatenate(lessons[: at + 1]) for at in range(len(lessons))]
    if name in ("split", "sets"):  # the unknowns are the next task's classes
        asked = [
            _of(data, data.test, data.labels[one].tolist()) for one in [*taught[1:], taught[-1]]
        ]
        return list(map(Task, lessons, taught, asked))
    if name.endswith("ro"):
        return [Task(new, so_far, data.test) for new, so_far in zip(lessons, taught, strict=True)]
    never = sorted(set(data.labels[data.test].tolist()) - set(data.labels[taught[-1]].tolist()))
    if len(never) < len(lessons):
        raise OwclError(
            f"{name} needs a fresh unknown class for each of {len(lessons)} tasks, and {data.name} "
            f"leaves {len(never)}; give fewer --tasks"
        )
    chance.shuffle(never)
    return [
        Task(new, so_far, _of(data, data.test, [*data.labels[so_far], *never[at :: len(lessons)]]))
        for at, (new, so_far) in enumerate(zip(lessons, taught, strict=True))
    ]


def _new_classes(data: Embedded, order: list[int], tasks: int | None) -> list[Ints]:
    """Equal shares for the tasks, and at least one more share that is never taught."""
    tasks = tasks or max(min(math.isqrt(len(order)) - 1, _MOST_CLASS_TASKS), 1 + (len(order) > 3))
    if not (share := len(order) // (tasks + 1)):
        raise _too_few(data, count(len(order), "class"), tasks)
    return [_of(data, data.train, order[at * share : (at + 1) * share]) for at in range(tasks)]


def _all_classes(data: Embedded, order: list[int], tasks: int | None) -> list[Ints]:
    tasks = tasks or max(math.isqrt(len(order)), 2)
    if len(order) < tasks:
        raise _too_few(data, count(len(order), "class"), tasks)
    return [_of(data, data.train, share.tolist()) for share in np.array_split(order, tasks)]


def _sets(data: Embedded, order: list[int], _: int | None) -> list[Ints]:
    """A task for each of the data sets that `embedded.join` has joined."""
    sets: dict[str, list[int]] = {}
    for label in order:
        sets.setdefault(data.names[label].partition(SEPARATOR)[0], []).append(label)
    turns = random.Random(str(order)).sample(sorted(sets), len(sets))  # whatever their sizes
    return [_of(data, data.train, sets[name]) for name in turns]


def _new_conditions(data: Embedded, order: list[int], tasks: int | None) -> list[Ints]:
    """Half of the classes, in one session after another; photographs, in runs of their files."""
    if not (known := order[: len(order) // 2]):
        raise _too_few(data, "1 class", tasks or 1)
    pictures = _of(data, data.train, known)
    if takes := [take for at in pictures if (take := data.pictures[at].take)]:
        sessions = np.array(takes)[:, 0]
        turns = np.unique(sessions)
        if (tasks := tasks or len(turns)) > len(turns):
            raise _too_few(data, count(len(turns), "teaching session"), tasks)
        return [pictures[np.isin(sessions, run)] for run in np.array_split(turns, tasks)]
    classes = [_of(data, pictures, [label]) for label in known]
    most = max(map(len, classes))
    if (tasks := tasks or min(_RETURNS, most)) > most:
        raise _too_few(data, f"{count(most, 'training image')} of a class", tasks)
    runs = [np.array_split(own, tasks) for own in classes]
    return [np.concatenate(task) for task in zip(*runs, strict=True)]


def _teachable(data: Embedded) -> list[int]:
    if both := np.intersect1d(data.labels[data.train], data.labels[data.test]).tolist():
        return both
    raise OwclError(f"no class of {data.name} has both training and test images; add some")


def _of(data: Embedded, pictures: Ints, classes: list[int]) -> Ints:
    return pictures[np.isin(data.labels[pictures], classes)]


def _too_few(data: Embedded, has: str, tasks: int) -> OwclError:
    return OwclError(
        f"{data.name} has {has}, too few for {count(tasks, 'task')}; give more, or fewer --tasks"
    )
