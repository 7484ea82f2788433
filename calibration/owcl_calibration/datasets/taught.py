"""A state as a data set: the images of its named classes."""

import logging
import random
from contextlib import closing
from functools import partial

from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, canonical, subsample
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.words import count
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Store

log = logging.getLogger(__name__)


def load(state: State, seed: int | None) -> list[Picture]:
    """Up to 128 samples of each class. `seed` draws a third of the sightings for testing."""
    pictures, imageless, seen_once = [], 0, 0
    with closing(Store(state.store)) as store:
        classes = LabelState(store.lessons()).classes() if store.setup() else []
        named = [examples for examples in classes if examples.role == "named"]
        for examples in canonical([subsample(examples, MAX_CLASS_WEIGHT) for examples in named]):
            label = examples.name
            seen_once += (is_seen_once := len(examples.sightings) == 1)
            parts = [(id,) for id in examples.samples] if is_seen_once else list(examples.sightings)
            n_test = len(parts) if seed is None else round(len(parts) / 3)
            test = {id for part in random.Random(seed).sample(parts, n_test) for id in part}
            for number, sighting in enumerate(examples.sightings):
                for sample in filter(None, map(store.sample, sighting)):
                    if not sample.image:
                        imageless += 1
                        continue
                    name, read = f"the sample {sample.id}", partial(bytes, sample.image)
                    pictures.append(Picture(name, label, sample.id in test, read, (1, number)))
    if not pictures:
        raise OwclError(f"{state.folder} has been taught no pictures", "teach first", "not_found")
    if imageless:
        log.warning("%s had no image; skipped", count(imageless, "sample"))
    if seen_once:
        log.warning("%s with one sighting only: results are optimistic", count(seen_once, "class"))
    return pictures
