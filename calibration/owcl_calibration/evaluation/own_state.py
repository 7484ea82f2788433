"""Evaluating a user's state on their test images. The state is only read."""

import logging
from contextlib import closing

import numpy as np

from owcl_calibration.evaluation import methods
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

log = logging.getLogger(__name__)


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
        self.head = head

    def run(self, data: EmbeddedDataset) -> ExperimentResult:
        if not len(data.test):
            raise OwclError(f"{data.name} has no readable test image", "check the files", "damaged")
        names = set(map(labels.key, self.classes))
        taught = np.flatnonzero([labels.key(name) in names for name in data.names])
        _, cosines = nearest(sketch(data.embeddings[data.test]), self._sketches)
        if repeats := int(np.sum(cosines >= _SAME_PICTURE_COSINE)):
            shown = count(repeats, "test image")
            log.warning("the state was taught %s, so the results are optimistic", shown)
        if not len(taught):
            log.warning("the state knows no class of %s, so all are unknown", data.name)
        truth = data.labels[data.test]
        known = np.isin(truth, taught)
        outcome = Outcome(methods.ask(self.head, data, data.test), data.test, truth, known, taught)
        tasks = [sizes(len(names), len(self._sketches), known)]
        return ExperimentResult(data, "state", 1, tasks, {self.head.kind: [[outcome]]})
