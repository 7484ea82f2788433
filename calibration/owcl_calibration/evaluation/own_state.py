"""Evaluating a user's state on their test images. The state is only read."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from owcl_calibration.evaluation import by_class, methods
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.experiments import ExperimentResult, sizes
from owcl_calibration.evaluation.metrics import Outcome
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.words import count
from owcl_stream.head.neighbours import Sketches, nearest, sketch
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Store

_SAME_PICTURE_COSINE = 0.9999  # the cosine of two embeddings
_MAX_NEAR_COPIES = 0.1  # of the taught classes' test images, without a warning
_MAX_NAMES = 5  # in a warning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StateResult(ExperimentResult):
    by_class: dict[str, Any]


class StateEvaluation:
    def __init__(self, state: State) -> None:
        with closing(Store(state.store)) as store:
            setup = store.setup()
            known = LabelState(store.lessons(), store.set_aside())
            self.classes = [name for name in known.names.values() if name]
            samples = [sample for sample in known.owners if known.name_of(sample)]
            self._sketches = Sketches(store.embeddings).of(samples)
        if not setup or not self.classes:
            raise OwclError(f"{state.folder} has been taught nothing", "teach first", "not_found")
        head = head_file.read(state.head)
        if not head or head.version < setup.head_version:
            hint = "run `owcl classes` to rebuild it"
            raise OwclError(f"{state.head} is damaged or out of date", hint, "damaged")
        self.head, bundle = head, setup.bundle
        self._copy_cosine = 1 - (1 - bundle.limits.view) * (1 - bundle.manifest.unrelated_cosine)

    def run(self, data: EmbeddedDataset) -> ExperimentResult:
        if not len(data.test):
            raise OwclError(f"{data.name} has no readable test image", "check the files", "damaged")
        names = set(map(labels.key, self.classes))
        taught = np.flatnonzero([labels.key(name) in names for name in data.names])
        truth = data.labels[data.test]
        known = np.isin(truth, taught)
        outcome = Outcome(methods.ask(self.head, data, data.test), data.test, truth, known, taught)
        tasks = [sizes(len(names), len(self._sketches), known)]
        figures = self._by_class(data, outcome)
        return StateResult(data, "state", 1, tasks, {self.head.kind: [[outcome]]}, figures)

    def _by_class(self, data: EmbeddedDataset, outcome: Outcome) -> dict[str, Any]:
        """The figures of each class, with the reasons not to trust them, which are also logged."""
        found = by_class.figures(outcome, self.classes)
        cosines = nearest(sketch(data.embeddings[data.test]), self._sketches)[1][:, 0]
        repeats = int(np.sum(cosines >= _SAME_PICTURE_COSINE))
        copies = int(np.sum(cosines >= self._copy_cosine)) - repeats
        warnings = list(_warnings(data.name, outcome, found["classes"], repeats, copies))
        for warning in warnings:
            log.warning("%s", warning)
        return found | {"taught_images": repeats, "near_copies": copies, "warnings": warnings}


def _warnings(
    data: str, outcome: Outcome, classes: list[dict[str, Any]], repeats: int, copies: int
) -> Iterator[str]:
    if repeats:
        yield f"the state was taught {count(repeats, 'test image')}, so the results are optimistic"
    if copies > _MAX_NEAR_COPIES * outcome.known.sum():
        yield (
            f"a taught picture is almost the same as {count(copies, 'test image')}, so the results "
            "are optimistic; test on pictures from another day"
        )
    if not outcome.known.any():
        yield f"the state knows no class of {data}, so all are unknown"
    elif few := [own["label"] for own in classes if own["images"] < by_class.MIN_IMAGES]:
        names = ", ".join(few[:_MAX_NAMES]) + ", …" * (len(few) > _MAX_NAMES)
        yield (
            f"there are too few test images to judge {count(len(few), 'class')} ({names}); give "
            f"at least {by_class.MIN_IMAGES} of each"
        )
    if (others := int(np.sum(~outcome.known))) < by_class.MIN_IMAGES:
        yield (
            f"with {count(others, 'test image')} of untaught things, precision is optimistic; add "
            "a folder of things that it should call unknown"
        )
