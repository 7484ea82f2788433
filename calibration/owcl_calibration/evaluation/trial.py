"""A method's input for one task, and its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from owcl_calibration.evaluation.baselines import FitSplit
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.protocols import Task
from owcl_stream.domain.arrays import Flags, Floats, Ints
from owcl_stream.domain.examples import Examples

_FOLDS = 5


@dataclass(frozen=True)
class Answers:
    scores: Floats  # (N,) higher is more familiar
    nearest: Ints  # (N,) the closest class, even if it is not accepted, as its index in `names`
    accepted: Flags  # (N,)
    threshold: float
    names: Sequence[str]  # the data's classes, and then any others that the method knows
    keys: Floats | None = None  # (tasks, prompts, D) of a method that has a prompt bank
    confidences: Floats | None = None  # (N,) of a method that gives them


@dataclass(frozen=True, eq=False)
class Trial:
    data: EmbeddedDataset
    task: Task
    unlabelled: Sequence[int] = ()  # training pictures that may be seen without their labels
    before: "Trial | None" = None  # the draw's previous task
    last: Task | None = None  # the draw's last task

    @property
    def scene(self) -> set[str]:
        return {self.data.ids[index] for index in self.unlabelled}

    @cached_property
    def classes(self) -> list[Examples]:
        ids, classes = self.data.ids, []
        for label, groups in self._sightings.items():
            sightings = tuple(tuple(ids[index] for index in sighting) for sighting in groups)
            classes.append(Examples(self.data.names[label], "named", sightings))
        return classes

    @cached_property
    def known(self) -> Flags:
        """For each test picture, whether its class has been taught."""
        return np.isin(self.data.labels[self.task.asked], self.data.labels[self.task.taught])

    @property
    def newest(self) -> set[str]:
        return {self.data.ids[index] for index in self.task.new}

    @cached_property
    def whole(self) -> FitSplit:
        sightings = [sighting for groups in self._sightings.values() for sighting in groups]
        return FitSplit(self.data, np.concatenate(sightings), self.task.asked)

    @cached_property
    def folds(self) -> list[FitSplit]:
        """Folds that hold out whole sightings, or single views if a class has one sighting."""
        held: list[list[int]] = [[] for _ in range(_FOLDS)]
        for groups in self._sightings.values():
            parts = groups if len(groups) > 1 else [[index] for index in groups[0]]
            for number, part in enumerate(parts if len(parts) > 1 else []):
                held[number % _FOLDS] += part
        return [
            FitSplit(self.data, np.setdiff1d(self.whole.taught, fold), np.array(fold))
            for fold in held
            if fold
        ]

    @cached_property
    def _sightings(self) -> dict[int, list[list[int]]]:
        """Sightings by class. As on the robot, a repeated picture has only its last label."""
        classes: dict[int, dict[object, list[int]]] = {}
        for index in {self.data.ids[index]: index for index in self.task.taught.tolist()}.values():
            groups = classes.setdefault(int(self.data.labels[index]), {})
            groups.setdefault(self.data.pictures[index].take or index, []).append(index)
        return {label: list(groups.values()) for label, groups in classes.items()}
