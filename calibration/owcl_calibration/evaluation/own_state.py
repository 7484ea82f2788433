"""A user's state against their test images. The state is only read."""

import logging
from contextlib import closing

import numpy as np

from owcl_calibration.evaluation import methods
from owcl_calibration.evaluation.embedded import Embedded
from owcl_calibration.evaluation.experiments import Result, sizes
from owcl_calibration.evaluation.metrics import Outcome
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.words import count
from owcl_stream.head.neighbours import Sketches, nearest, sketch
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Store

_SAME_PICTURE = 0.9999  # the cosine of two embeddings

log = logging.getLogger(__name__)


class OwnState:
    def __init__(self, state: State) -> None:
        with closing(Store(state.store)) as store:
            setup = store.setup()
            classes = LabelState(store.lessons(), store.set_aside()).classes()
            self._named = [one for one in classes if one.role == "named"]
            samples = [sample for one in self._named for sample in one.samples]
            self._sketches = Sketches(store.embeddings).of(samples)
        if not setup or not self._named:
            raise OwclError(f"nothing has been taught in {state.folder}; teach first")
        head = head_file.read(state.head)
        if not head or head.version < setup.head_version:
            raise OwclError(f"{state.head} is damaged or out of date; `owcl classes` mends it")
        self._head = head

    def run(self, data: Embedded) -> Result:
        if not len(data.test):
            raise OwclError(f"no test image of {data.name} can be read; check the files")
        names = {labels.key(one.name) for one in self._named}
        taught = np.flatnonzero([labels.key(name) in names for name in data.names])
        _, cosines = nearest(sketch(data.embeddings[data.test]), self._sketches)
        if repeats := int(np.sum(cosines >= _SAME_PICTURE)):
            log.warning("the state was taught %s, which flatters it", count(repeats, "test image"))
        if not len(taught):
            log.warning(
                "no class of %s is named as one of the state's, so all are unknown", data.name
            )
        truth = data.labels[data.test]
        known = np.isin(truth, taught)
        outcome = Outcome(methods.ask(self._head, data, data.test), data.test, truth, known, taught)
        tasks = [sizes(len(names), len(self._sketches), known)]
        return Result(data, "state", 1, tasks, {self._head.kind: [[outcome]]})
