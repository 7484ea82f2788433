"""A state of any size, whose samples are drawn about random centres."""

import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from owcl_stream.domain import lessons
from owcl_stream.domain.lessons import Lesson, Sample
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.state import State

_VIEWS = 10  # of a sighting


def fill(folder: Path, bundle: Bundle, classes: int, samples: int) -> State:
    """A lesson for each class. The head is fitted once, at the end."""
    binding.bind(state := State(folder), bundle)
    learner, random = Learner(state), np.random.default_rng(0)
    size, origin = bundle.manifest.embedding_size, learner.setup.origin
    with closing(learner.store) as store:
        with store.transaction():
            for number in range(classes):
                rows = random.normal(size=size) + random.normal(0, 0.6, (samples // classes, size))
                ids = [one.id for one in map(Sample, rows)]
                sightings = [ids[at : at + _VIEWS] for at in range(0, len(ids), _VIEWS)]
                action = lessons.TeachAction(f"class{number}", f"thing {number}", sightings)
                lesson = Lesson(f"lesson{number}", origin, number + 1, time.time(), action)
                store.add([lesson], map(Sample, rows))
            store.set_setup(msgspec.structs.replace(learner.setup, head_version=classes))
        learner.catch_up()
    return state
