import pytest

from owcl_stream import Recognizer
from tests.things import box_at, scene

PLACES = {"red": (150, 110), "green": (20, 30)}


@pytest.fixture(scope="session")
def teach_two(object_bundle):
    """Makes a state that finds objects, and knows the red thing as `mug` and the green `bottle`."""

    def teach(state):
        recognizer = Recognizer(state, model=object_bundle.folder)
        pictures = [scene(PLACES, seed=seed) for seed in range(1, 7)]
        for label, corner in zip(("mug", "bottle"), PLACES.values(), strict=True):
            recognizer.teach(label, pictures, boxes=[box_at(*corner)] * len(pictures))
        return state

    return teach
