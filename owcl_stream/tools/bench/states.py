"""A synthetic state of any size, whose samples are scattered around random class centres."""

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

_VIEWS = 10  # per sighting


def fill(folder: Path, bundle: Bundle, classes: int, samples: int, finds: bool = False) -> State:
    """Store one lesson per class, and fit the head. States of different sizes share no sample."""
    binding.bind(state := State(folder), bundle, whole_frame=not finds)
    learner, random = Learner(state), np.random.default_rng([classes, samples])
    size, origin = bundle.manifest.embedding_size, learner.setup.origin
    with closing(learner.store) as store:
        with store.transaction():
            for number in range(classes):
                rows = random.normal(size=size) + random.normal(0, 0.6, (samples // classes, size))
                ids = [sample.id for sample in map(Sample, rows)]
                sightings = [ids[i : i + _VIEWS] for i in range(0, len(ids), _VIEWS)]
                action = lessons.TeachAction(f"class{number}", f"thing {number}", sightings)
                lesson = Lesson(f"lesson{number}", origin, number + 1, time.time(), action)
                store.add([lesson], map(Sample, rows))
            store.set_setup(msgspec.structs.replace(learner.setup, head_version=classes))
        learner.catch_up()
    return state
