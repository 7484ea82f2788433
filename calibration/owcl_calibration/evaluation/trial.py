"""One task as it is put to a method, and what the method answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owcl_calibration.evaluation.baselines import Split
from owcl_calibration.evaluation.embedded import Embedded
from owcl_calibration.evaluation.protocols import Task
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.examples import Examples

Flags = NDArray[np.bool_]

_FOLDS = 5


@dataclass(frozen=True)
class Answers:
    scores: Floats  # (N,) higher is more familiar
    nearest: Ints  # (N,) the closest class, even if it is not accepted, as its place in `names`
    accepted: Flags  # (N,)
    threshold: float
    names: Sequence[str]  # the data's classes, and then any others that the method knows
    keys: Floats | None = None  # (tasks, prompts, D) of a method that has a prompt bank


@dataclass(frozen=True, eq=False)
class Trial:
    data: Embedded
    task: Task
    unlabelled: Sequence[int] = ()  # training pictures that may be seen without their labels
    before: "Trial | None" = None  # the draw's previous task

    @property
    def scene(self) -> set[str]:
        return {self.data.ids[at] for at in self.unlabelled}

    @cached_property
    def classes(self) -> list[Examples]:
        ids = self.data.ids
        return [
            Examples(
                self.data.names[label], "named", tuple(tuple(ids[at] for at in one) for one in own)
            )
            for label, own in self._sightings.items()
        ]

    @cached_property
    def known(self) -> Flags:
        """Of each asked picture, whether its class has been taught."""
        return np.isin(self.data.labels[self.task.asked], self.data.labels[self.task.taught])

    @property
    def newest(self) -> set[str]:
        return {self.data.ids[at] for at in self.task.new}

    @cached_property
    def whole(self) -> Split:
        taught = [at for own in self._sightings.values() for one in own for at in one]
        return Split(self.data, np.array(taught), self.task.asked)

    @cached_property
    def folds(self) -> list[Split]:
        """Whole sightings are held out, or single views of a class that has but one sighting."""
        held: list[list[int]] = [[] for _ in range(_FOLDS)]
        for own in self._sightings.values():
            parts = own if len(own) > 1 else [[at] for at in own[0]]
            for turn, part in enumerate(parts if len(parts) > 1 else []):
                held[turn % _FOLDS] += part
        return [
            Split(self.data, np.setdiff1d(self.whole.taught, fold), np.array(fold))
            for fold in held
            if fold
        ]

    @cached_property
    def _sightings(self) -> dict[int, list[list[int]]]:
        """By class. As on the robot, a picture taught twice counts once, under its later label."""
        classes: dict[int, dict[object, list[int]]] = {}
        for at in {self.data.ids[at]: at for at in self.task.taught.tolist()}.values():
            own = classes.setdefault(int(self.data.labels[at]), {})
            own.setdefault(self.data.pictures[at].take or at, []).append(at)
        return {label: list(own.values()) for label, own in classes.items()}
