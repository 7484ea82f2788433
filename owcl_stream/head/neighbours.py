"""Nearest-neighbour search over all samples, on short sketches of their embeddings.

The ridge weighs a sample against all the others, so one among thousands cannot set its own verdict.
The nearest sample can: it decides the verdict on a frame that is almost the same view.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from owcl_stream.domain.arrays import Floats, Ints, unit
from owcl_stream.domain.examples import Lookup
from owcl_stream.head.projection import normal

SIZE = 128  # S; a distance between two sketches is then within about 12% of the true one
_BLOCK = 256  # rows at a time, to bound memory


def sketch(embeddings: Floats) -> Floats:
    """A random projection to unit length, which keeps cosines: (N, D) → (N, S)."""
    sketches = unit(embeddings @ normal("sketch", embeddings.shape[1], SIZE))
    return sketches.astype(np.float16)


def exact(sketches: Floats) -> Floats:
    """Convert stored sketches to single precision and unit length, for multiplication."""
    return sketches if sketches.dtype == np.float32 else unit(sketches.astype(np.float32))


def nearest(queries: Floats, sketches: Floats, count: int = 1) -> tuple[Ints, Floats]:
    """The rows of `sketches` nearest to each query, the nearest first, and their cosines.

    (Q, S), (N, S) → (Q, count), (Q, count); or N of them, if that is less.
    """
    count, places, found = min(count, len(sketches)), [], []
    for block in cosines(queries, sketches):
        best = np.argpartition(-block, count - 1, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(block, best, axis=1), axis=1, kind="stable")
        places.append(np.take_along_axis(best, order, axis=1))
        found.append(np.take_along_axis(block, places[-1], axis=1))
    return np.concatenate(places), np.concatenate(found)


def cosines(queries: Floats, sketches: Floats) -> Iterator[Floats]:
    """(Q, S), (N, S) → (Q, N), some rows at a time."""
    queries, sketches = map(exact, (queries, sketches))
    for start in range(0, len(queries), _BLOCK):
        yield queries[start : start + _BLOCK] @ sketches.T


@dataclass(frozen=True, eq=False)
class SampleIndex:
    sketches: Floats  # (samples, S), one class after another
    class_starts: Ints  # (K,)
    unrelated: Floats  # () 1 − the cosine of unrelated pictures
    same_view: Floats  # () the distance within which a sample decides the verdict
    reach: Floats  # (K,) the distance beyond which a frame cannot be of the class

    def distances(self, embeddings: Floats) -> Floats:
        """(N, D) → (N, K): 1 − the similarity to each class's nearest sample."""
        blocks = cosines(sketch(embeddings), self._exact)
        best = [np.maximum.reduceat(block, self.class_starts, axis=1) for block in blocks]
        return np.maximum(1 - np.concatenate(best), 0) / self.unrelated

    @cached_property
    def _exact(self) -> Floats:
        return exact(self.sketches)


class Sketches:
    """A cache of the sketches of samples."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._places: dict[str, int] = {}
        self._rows: Floats = np.zeros((0, SIZE), np.float16)

    def of(self, samples: Sequence[str]) -> Floats:
        """The sketches (N, S) of these samples."""
        if new := [sample for sample in dict.fromkeys(samples) if sample not in self._places]:
            blocks = (new[start : start + _BLOCK] for start in range(0, len(new), _BLOCK))
            rows = np.concatenate([self._rows, *(sketch(self._lookup(ids)) for ids in blocks)])
            self._places |= {sample: at for at, sample in enumerate(new, len(self._rows))}
            self._rows = rows
        return self._rows[[self._places[sample] for sample in samples]]

    def remove(self, samples: Collection[str]) -> None:
        for sample in samples:
            if (place := self._places.pop(sample, None)) is not None:
                self._rows[place] = 0
