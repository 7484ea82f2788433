"""The sums that a head is solved from, updated as samples are added, moved and removed."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Lookup
from owcl_stream.head import ridge, scene
from owcl_stream.head.held_out import HeldOut
from owcl_stream.head.projection import project
from owcl_stream.head.separation import Separation

WIDTH = 2048  # M
_BLOCK = 2048  # rows projected at a time, to bound memory
_FEW = 256  # rows; up to here, a dual solve or a low-rank update is quicker than factorising G
_USUAL_RANK = 128  # of a factor's update; above this, `compact` merges it


def features(embeddings: Floats) -> Floats:
    """The NRP of unit embeddings with W ~ N(0, 2/M), so that a row's length is about 1."""
    return project(unit(embeddings) * np.sqrt(2 / WIDTH), WIDTH)


def prepare(embedding_size: int) -> None:
    """Draw the projection now, which would otherwise delay the first lesson or frame."""
    features(np.ones((1, embedding_size)))


def sample_weights(samples: Sequence[str], class_size: int) -> Floats:
    """(N,) in the regression: 1 in a small class, and about `MAX_CLASS_WEIGHT` / size in a large.

    A weight is a power of two, and each sample's halves at a class size of its own. So adding k
    samples changes about 1.4 k weights, where one exact weight would change for every sample.
    """
    phases = np.array([zlib.crc32(sample.encode()) for sample in samples]) / 2**32
    return 0.5 ** np.floor(np.log2(max(class_size / MAX_CLASS_WEIGHT, 1)) + phases)


class ClassSums:
    """Sums over one class's samples, whose whitened unit embeddings are called points."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.projected = np.zeros(WIDTH)  # (M,) its column of C
        self.points, self.squares = np.zeros(size), np.zeros(size)  # (D,)
        self.total_adaptation = 0.0

    @property
    def prototype(self) -> Floats:
        """(D,) the mean point."""
        return self.points / self.count

    @property
    def scatter(self) -> Floats:
        """(D,) the squared deviations from the prototype, summed."""
        return np.maximum(self.squares - self.points**2 / self.count, 0)

    @property
    def adaptation(self) -> float:
        """The mean of `scene.adaptation` over the samples."""
        return self.total_adaptation / self.count

    def add(self, whitened: Floats, rows: Floats, weights: Floats, counts: Floats) -> None:
        """Add samples (N, D) and their rows (N, M), by a signed weight and count for each."""
        points = unit(whitened)
        self.count += round(counts.sum())
        self.projected += weights @ rows
        self.points += counts @ points
        self.squares += counts @ points**2
        self.total_adaptation += float(counts @ scene.adaptation(whitened))


@dataclass(frozen=True)
class SceneViews:
    """Unlabelled views. They whiten the embeddings, and are weak examples of no class."""

    samples: tuple[str, ...]
    shrinkage: float
    weight: float


@dataclass(frozen=True)
class _Term:
    """How one sample enters the sums."""

    sums: ClassSums
    weight: float


class Statistics:
    """A cache: `update` gives the same sums whatever it was given before."""

    def __init__(self) -> None:
        self._scene: SceneViews | None = None
        self._scene_rows = np.zeros((0, WIDTH))  # scaled by the root of their weight
        self.directions: Floats | None = None  # those that whitening shrinks
        self._clear()

    def _clear(self) -> None:
        self.classes: dict[ridge.Key, ClassSums] = {}  # by their samples
        self._terms: dict[str, _Term] = {}
        self._embeddings: dict[str, Floats] = {}  # kept, as a purged one can no longer be looked up
        self._roots: dict[float, ridge.Root] = {}  # by λ
        self._separation = Separation()
        self._rows: dict[ridge.Key, Floats] = {}  # of the samples that were last held out
        self._gram: Floats | None = None  # its lower half; None until there are many samples

    def update(
        self, classes: Sequence[Examples], lookup: Lookup, views: SceneViews | None = None
    ) -> None:
        keys = dict.fromkeys(examples.samples for examples in classes)
        total = sum(map(len, keys))
        if views != self._scene:  # every row changes
            self._set_scene(views, lookup)
        elif len(self._terms) > 2 * total:  # adding the rest is less work than removing so many
            self._clear()
        if total > _FEW and self._gram is None:
            self._clear()
            self._gram = np.asfortranarray(self._scene_rows.T @ self._scene_rows)
        try:
            self._update(list(keys), lookup, total)
        except BaseException:  # the sums are half changed
            self._clear()
            raise

    def _set_scene(self, views: SceneViews | None, lookup: Lookup) -> None:
        if views:
            embeddings = lookup(views.samples)
            self.directions = scene.directions(embeddings, views.shrinkage)
            self._scene_rows = self.rows(embeddings) * np.sqrt(views.weight)
        else:
            self.directions, self._scene_rows = None, self._scene_rows[:0]
        self._scene = views
        self._clear()

    def _update(self, keys: list[ridge.Key], lookup: Lookup, total: int) -> None:
        outdated = {key: self.classes[key] for key in self.classes.keys() - keys}
        before = {sample: self._terms[sample] for key in outdated for sample in key}
        reusable, after = set(outdated.values()), dict[str, _Term]()
        for key in (key for key in keys if key not in self.classes):
            self._load([sample for sample in key if sample not in self._embeddings], lookup)
            shared = Counter(before[sample].sums for sample in key if sample in before)
            sums = next((sums for sums, _ in shared.most_common() if sums in reusable), None)
            sums = sums or ClassSums(len(self._embeddings[key[0]]))
            reusable.discard(sums)
            self.classes[key] = sums
            weights = sample_weights(key, len(key)).tolist()
            after |= {s: _Term(sums, weight) for s, weight in zip(key, weights, strict=True)}
        self.classes = {key: self.classes[key] for key in keys}
        # Additions come first, as subtracting from a small sum loses precision.
        changed = [s for s in after | before if before.get(s) != after.get(s)]
        if len(changed) > _FEW or total <= _FEW:
            self._roots = {}
        for start in range(0, len(changed), _BLOCK):
            self._change(changed[start : start + _BLOCK], before, after)
        self._terms |= after
        for sample in before.keys() - after.keys():
            del self._terms[sample], self._embeddings[sample]
        self._rows = {key: rows for key, rows in self._rows.items() if self._holds(key)}

    def solve(self, penalty: float) -> ridge.Ridge:
        if self._gram is None or len(self._terms) <= _FEW:
            rows = np.concatenate(list(self._keep_rows(list(self.classes)).values()))
            targets = np.repeat(np.eye(len(self.classes)), list(map(len, self.classes)), axis=0)
            scale = np.sqrt(self._weights([s for key in self.classes for s in key]))[:, None]
            targets = np.pad(scale * targets, ((0, len(self._scene_rows)), (0, 0)))
            return ridge.solve_few(np.vstack([scale * rows, self._scene_rows]), targets, penalty)
        if penalty not in self._roots:
            self._roots[penalty] = ridge.Root(self._gram, penalty)
        return self._roots[penalty].solve({key: own.projected for key, own in self.classes.items()})

    def separations(self) -> Floats:
        """(K,) the squared distance from each prototype to the nearest other."""
        prototypes = {key: sums.prototype for key, sums in self.classes.items()}
        return self._separation.squared_distances(prototypes)

    def compact(self) -> bool:
        """Merge long updates into their factors. Returns whether `solve` has new arrays to give."""
        long = [root for root in self._roots.values() if root.rank > _USUAL_RANK]
        for root in long:
            root.compact()
        return bool(long)

    def drop_factors(self) -> None:
        """Factorise anew at the next `solve`. An update shows the rows that it has removed."""
        self._roots = {}

    def held_out(self, solved: ridge.Ridge, parts: dict[int, Examples]) -> list[HeldOut]:
        """Hold out these samples of each class, by column. `solved` is the last solution."""
        rows = self._keep_rows([examples.samples for examples in parts.values()])
        root = self._roots.get(solved.penalty)
        covariances = root.covariances(rows) if root else map(solved.covariance, rows.values())
        return [
            HeldOut(solved, part, column, rows[part.samples], matrix, self._weights(part.samples))
            for (column, part), matrix in zip(parts.items(), covariances, strict=True)
        ]

    def rows(self, embeddings: Floats) -> Floats:
        return features(scene.whiten(embeddings, self.directions))

    def _load(self, samples: list[str], lookup: Lookup) -> None:
        for start in range(0, len(samples), _BLOCK):
            block = samples[start : start + _BLOCK]
            halved = unit(lookup(block)).astype(np.float16)  # half the memory; int8 is coarser
            self._embeddings.update(zip(block, map(np.copy, halved), strict=True))

    def _stack(self, samples: Sequence[str]) -> Floats:
        return np.stack([self._embeddings[sample] for sample in samples])

    def _weights(self, samples: Sequence[str]) -> Floats:
        return np.array([self._terms[sample].weight for sample in samples])

    def _holds(self, samples: ridge.Key) -> bool:
        return all(sample in self._terms for sample in samples)

    def _keep_rows(self, keys: list[ridge.Key]) -> dict[ridge.Key, Floats]:
        self._rows = {
            key: self._rows[key] if key in self._rows else self.rows(self._stack(key))
            for key in keys
        }
        return self._rows

    def _change(self, samples: list[str], old: dict[str, _Term], new: dict[str, _Term]) -> None:
        """Replace these samples' old terms with their new ones, in G and in the classes' sums."""
        whitened = scene.whiten(self._stack(samples), self.directions)
        rows, changes = features(whitened), dict[ClassSums, Floats]()
        for sign, terms in ((-1, old), (+1, new)):
            for at, sample in enumerate(samples):
                if term := terms.get(sample):
                    if term.sums not in changes:
                        changes[term.sums] = np.zeros((2, len(samples)))
                    changes[term.sums][:, at] += sign * term.weight, sign
        for sums, (weights, counts) in changes.items():
            own = weights != 0
            sums.add(whitened[own], rows[own], weights[own], counts[own])
        net = np.sum([weights for weights, _ in changes.values()], axis=0)
        for sign in (+1, -1):
            if self._gram is not None and (chosen := sign * net > 0).any():
                scaled = rows[chosen] * np.sqrt(sign * net[chosen])[:, None]
                scipy.linalg.blas.dsyrk(sign, scaled.T, 1, self._gram, lower=True, overwrite_c=True)
                for root in self._roots.values():
                    root.change(scaled, sign)
