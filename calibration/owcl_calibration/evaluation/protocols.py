"""Which pictures each task teaches and tests. Each protocol draws a list of tasks."""

import math
import random
from dataclasses import dataclass

import numpy as np

from owcl_calibration.evaluation.embedded import SEPARATOR, EmbeddedDataset
from owcl_stream.domain.arrays import Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count

STUDY = ("2x10", "5x10", "halfx5", "halfxall")
_MAX_CLASS_TASKS, _CONDITION_TASKS = 9, 4  # the paper's numbers of tasks


@dataclass(frozen=True)
class Task:
    new: Ints  # the pictures that it teaches
    taught: Ints  # the pictures of this task and of all earlier ones
    asked: Ints  # the test pictures


@dataclass(frozen=True)
class FewShotCase:
    """A few-shot case: one task with a given number of classes and of images per class."""

    classes: int
    images: int | None  # None for all

    @classmethod
    def of(cls, text: str, data: EmbeddedDataset) -> "FewShotCase":
        classes, images = text.split("x")
        half = max(len(_teachable(data)) // 2, 1)
        return cls(
            half if classes == "half" else int(classes), None if images == "all" else int(images)
        )

    def __str__(self) -> str:
        return f"{self.classes}x{self.images or 'all'}"

    def fits(self, data: EmbeddedDataset) -> bool:
        """Whether it leaves a class to be unknown."""
        return self.classes <= min(len(_teachable(data)), len(set(data.labels[data.test])) - 1)

    def draw(self, data: EmbeddedDataset, rng: random.Random) -> list[Task]:
        taught = []
        for label in rng.sample(_teachable(data), self.classes):
            members = _select(data, data.train, [label]).tolist()
            taught += rng.sample(members, min(self.images or len(members), len(members)))
        return [Task(np.sort(taught), np.sort(taught), data.test)]


def scenario(name: str, data: EmbeddedDataset, tasks: int | None, rng: random.Random) -> list[Task]:
    """HoliTrans's `cino`, `ciro`, `kino` or `kiro`; or Pro-KT's `split` or `sets`."""
    order = rng.sample(classes := _teachable(data), len(classes))
    cut = {"split": _all_classes, "sets": _sets, "kino": _new_conditions, "kiro": _new_conditions}
    lessons = cut.get(name, _new_classes)(data, order, tasks)
    taught = [np.concatenate(lessons[: index + 1]) for index in range(len(lessons))]
    if name in ("split", "sets"):  # the unknowns are the next task's classes
        following = [*taught[1:], taught[-1]]
        asked = [_select(data, data.test, data.labels[task].tolist()) for task in following]
        return list(map(Task, lessons, taught, asked))
    if name.endswith("ro"):
        return [Task(new, so_far, data.test) for new, so_far in zip(lessons, taught, strict=True)]
    never = sorted(set(data.labels[data.test].tolist()) - set(data.labels[taught[-1]].tolist()))
    if len(never) < len(lessons):
        need = f"{name} needs a fresh unknown class for each of {len(lessons)} tasks"
        raise OwclError(f"{need}, and {data.name} leaves {len(never)}", "give fewer --tasks")
    rng.shuffle(never)
    asked = []
    for index, so_far in enumerate(taught):
        tested = [*data.labels[so_far], *never[index :: len(lessons)]]
        asked.append(_select(data, data.test, tested))
    return list(map(Task, lessons, taught, asked))


def _new_classes(data: EmbeddedDataset, order: list[int], tasks: int | None) -> list[Ints]:
    """Equal groups of classes for the tasks, and at least one more that is never taught."""
    tasks = tasks or max(min(math.isqrt(len(order)) - 1, _MAX_CLASS_TASKS), 1 + (len(order) > 3))
    if not (per_task := len(order) // (tasks + 1)):
        raise _too_few(data, count(len(order), "class"), tasks)
    starts = range(0, tasks * per_task, per_task)
    return [_select(data, data.train, order[start : start + per_task]) for start in starts]


def _all_classes(data: EmbeddedDataset, order: list[int], tasks: int | None) -> list[Ints]:
    tasks = tasks or max(math.isqrt(len(order)), 2)
    if len(order) < tasks:
        raise _too_few(data, count(len(order), "class"), tasks)
    return [_select(data, data.train, group.tolist()) for group in np.array_split(order, tasks)]


def _sets(data: EmbeddedDataset, order: list[int], _: int | None) -> list[Ints]:
    """A task for each of the data sets that `embedded.join` has joined."""
    sets: dict[str, list[int]] = {}
    for label in order:
        sets.setdefault(data.names[label].partition(SEPARATOR)[0], []).append(label)
    names = random.Random(str(order)).sample(sorted(sets), len(sets))  # not biased by their sizes
    return [_select(data, data.train, sets[name]) for name in names]


def _new_conditions(data: EmbeddedDataset, order: list[int], tasks: int | None) -> list[Ints]:
    """Half of the classes, split into tasks by session, or by file order if there are none."""
    if not (known := order[: len(order) // 2]):
        raise _too_few(data, "1 class", tasks or 1)
    pictures = _select(data, data.train, known)
    if takes := [take for index in pictures if (take := data.pictures[index].take)]:
        sessions = np.array(takes)[:, 0]
        distinct = np.unique(sessions)
        if (tasks := tasks or len(distinct)) > len(distinct):
            raise _too_few(data, count(len(distinct), "teaching session"), tasks)
        return [pictures[np.isin(sessions, run)] for run in np.array_split(distinct, tasks)]
    classes = [_select(data, pictures, [label]) for label in known]
    largest = max(map(len, classes))
    if (tasks := tasks or min(_CONDITION_TASKS, largest)) > largest:
        raise _too_few(data, f"{count(largest, 'training image')} of a class", tasks)
    runs = [np.array_split(members, tasks) for members in classes]
    return [np.concatenate(task) for task in zip(*runs, strict=True)]


def _teachable(data: EmbeddedDataset) -> list[int]:
    if both := np.intersect1d(data.labels[data.train], data.labels[data.test]).tolist():
        return both
    raise OwclError(f"no class of {data.name} has both training and test images", "add some")


def _select(data: EmbeddedDataset, pictures: Ints, classes: list[int]) -> Ints:
    return pictures[np.isin(data.labels[pictures], classes)]


def _too_few(data: EmbeddedDataset, has: str, tasks: int) -> OwclError:
    cause = f"{data.name} has {has}, too few for {count(tasks, 'task')}"
    return OwclError(cause, "add data, or give fewer --tasks")
