"""Finding stored samples that are the same picture as a given one, but have another id.

That happens when a picture was saved again, exported, cropped by the pipeline, or stored in format
1, whose ids are hashes of embeddings.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import Sample
from owcl_stream.head.neighbours import Sketches, exact, nearest, sketch
from owcl_stream.services.learner.learner import Learner
from owcl_stream.sources import images

_CANDIDATES, _MIN_SIMILARITY = 4, 0.8  # by their embeddings; the pixels then decide
_CELL, _RESIZED_CELL = 4, 10  # pixels of the smaller crop on a side; resizing aliases fine detail
_MIN_CELLS = 4  # on a side
# Levels of 255 by which a cell may differ, and all cells on average. JPEG keeps less of colour.
_MAX_LUMA, _MAX_CHROMA, _MAX_MEAN = 8, 16, 1.0


def find_copies(
    samples: Sequence[Sample], among: Sequence[str], learner: Learner, sketches: Sketches
) -> dict[str, list[str]]:
    """The copies among these stored samples or views, by the id of each sample that has any."""
    samples = [sample for sample in samples if sample.image and len(sample.embedding)]
    if not (samples and among):
        return {}

    @lru_cache(maxsize=256)
    def stored(id: str) -> Image | None:
        return _decode(sample) if (sample := learner.store.sample(id)) else None

    def same_pictures(sample: Sample, ids: list[str]) -> list[str]:
        if not ids or (image := _decode(sample)) is None:
            return []
        return [id for id in ids if (other := stored(id)) is not None and is_same(image, other)]

    found = defaultdict[str, list[str]](list)
    stored_sketches, count = exact(sketches.of(among)), _CANDIDATES
    skip = 0  # for a sample with a copy, the search goes on with the next nearest
    while samples and skip < len(among):
        queries = sketch(np.stack([sample.embedding for sample in samples]))
        places, cosines = nearest(queries, stored_sketches, count)
        places, cosines = places[:, skip:], cosines[:, skip:]
        is_near, again = learner.setup.bundle.as_similarity(cosines) >= _MIN_SIMILARITY, []
        for sample, row, near in zip(samples, places, is_near, strict=True):
            candidates = [among[at] for at in row[near] if among[at] != sample.id]
            if copies := same_pictures(sample, candidates):
                found[sample.id] += copies
                again.append(sample)
        samples, skip, count = again, count, 4 * count
    return {id: list(dict.fromkeys(copies)) for id, copies in found.items()}


def is_same(first: Image, second: Image) -> bool:
    """Whether two square crops differ by no more than resizing and JPEG make them."""
    cell = _CELL if len(first) == len(second) else _RESIZED_CELL
    side = max(min(len(first), len(second)) // cell, _MIN_CELLS)
    cells = (
        cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA) for crop in (first, second)
    )
    change = cv2.absdiff(*(cv2.cvtColor(grid, cv2.COLOR_RGB2YCrCb) for grid in cells))
    luma, chroma = change[..., 0], change[..., 1:]
    return bool(
        luma.max() <= _MAX_LUMA and chroma.max() <= _MAX_CHROMA and luma.mean() <= _MAX_MEAN
    )


def _decode(sample: Sample) -> Image | None:
    try:
        return images.decode(io.BytesIO(sample.image or b""), sample.id)
    except OwclError:  # a client may send anything as a view's image
        return None
