"""What a robot has been taught: the pictures of a state's named classes."""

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
    pictures, bare, shown_once = [], 0, 0
    with closing(Store(state.store)) as store:
        classes = LabelState(store.lessons()).classes() if store.setup() else []
        named = (subsample(one, MAX_CLASS_WEIGHT) for one in classes if one.role == "named")
        for one in canonical(list(named)):
            shown_once += (is_alone := len(one.sightings) == 1)
            parts = [(id,) for id in one.samples] if is_alone else list(one.sightings)
            share = len(parts) if seed is None else round(len(parts) / 3)
            test = {id for part in random.Random(seed).sample(parts, share) for id in part}
            for number, sighting in enumerate(one.sightings):
                for sample in filter(None, map(store.sample, sighting)):
                    if not sample.image:
                        bare += 1
                        continue
                    name, read = f"the sample {sample.id}", partial(bytes, sample.image)
                    pictures.append(Picture(name, one.name, sample.id in test, read, (1, number)))
    if not pictures:
        raise OwclError(f"{state.folder} has been taught no pictures; teach first")
    if bare:
        log.warning("%s came with no image; passed over", count(bare, "sample"))
    if shown_once:
        log.warning("only one sighting shows %s, which flatters a test", count(shown_once, "class"))
    return pictures
