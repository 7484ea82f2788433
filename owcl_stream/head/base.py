"""A head: an immutable, numbered snapshot that turns embeddings into verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Role, Status
from owcl_stream.head import neighbours, scene
from owcl_stream.head.projection import project
from owcl_stream.head.ridge import Ridge
from owcl_stream.head.statistics import features

Kind = Literal["weighed", "checked", "published", "pro-kt"]
WEIGHED_PENALTY, CHECKED_PENALTY = 0.01, 0.02  # λ
DEFAULT_STRICTNESS = 0.5
_SCALES: dict[Kind, float] = {"weighed": 1.0, "checked": 0.5, "published": 0.1, "pro-kt": 1.0}
_CLOSEST = 3
# A frame this similar to a sample is the same view, unless another class is nearly as close.
_SAME_VIEW, _CLEARLY_CLOSER = 0.97, 3
_SAME_VIEW_LOG_ODDS = 5.0
# Hundreds of ignored things would claim every new one too, so a frame must resemble one of them.
_SAME_THING = 0.75


@dataclass(frozen=True)
class Verdict:
    status: Status
    label: str | None  # None unless known
    closest: tuple[str, ...]  # a few named classes, the nearest first
    score: float
    is_question: bool  # unknown, and not something that the operator has confirmed to be so

    @property
    def nearest(self) -> str | None:
        return self.closest[0] if self.closest else None


def needs_a_label(questions: int, views: int) -> bool:
    """Whether to ask about a sighting. A majority would be too many to wait for: a look-alike of
    a taught thing passes for it from most sides, and would never get a name of its own."""
    return 5 * questions > views


@dataclass(frozen=True)
class Head:
    kind: Kind = "weighed"
    version: int = 0
    names: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()
    threshold: float = 1.0
    arrays: Mapping[str, Floats] = field(default_factory=dict)
    strictness: float = DEFAULT_STRICTNESS  # the threshold includes it

    @property
    def scale(self) -> float:
        """About how much of its score is one unit of log odds."""
        return _SCALES[self.kind]

    def at(self, strictness: float | None) -> "Head":
        """The same head, with its threshold moved to this strictness."""
        if strictness is None:
            return self
        if not self.names:  # its one score stays below the threshold
            return replace(self, strictness=strictness)
        shift = self.scale * (_log_odds(strictness) - _log_odds(self.strictness))
        return replace(self, threshold=self.threshold + shift, strictness=strictness)

    @property
    def expected_recognised(self) -> float | None:
        """The share of a class's held-out views that are named rightly, on average."""
        if not len(scores := self.arrays.get("held_out", np.zeros(0))):
            return None
        share = np.average(scores >= self.threshold, weights=self.arrays["held_out_shares"])
        return round(float(share), 4)

    def classify(self, embeddings: Floats) -> list[Verdict]:
        if not self.names:
            return [Verdict("unknown", None, (), 0.0, True)] * len(embeddings)
        embeddings, weights = embeddings.astype(np.float64), self.arrays["weights"]
        if self.kind == "published":
            outputs = project(embeddings, len(weights)) @ weights
            return self._verdicts(outputs, outputs.max(axis=1))
        if self.kind == "pro-kt":
            outputs = embeddings @ weights + self.arrays["bias"]
            return self._verdicts(outputs, outputs.max(axis=1))
        rows = self.rows(embeddings)
        return self.judge(rows @ weights, self.ridge.variance(rows), embeddings)

    # The rest is for weighed and checked heads.

    @property
    def ridge(self) -> Ridge:
        penalty = WEIGHED_PENALTY if self.kind == "weighed" else CHECKED_PENALTY
        return Ridge(self.arrays["weights"], self.arrays["factor"], penalty)

    def with_samples(
        self, classes: Sequence[Examples], sketches: neighbours.Sketches, unrelated_cosine: float
    ) -> "Head":
        """The same head, which also knows each sample of its classes by sight."""
        if "factor" not in self.arrays:
            return self
        samples = {(examples.name, examples.role): sorted(examples.samples) for examples in classes}
        columns = [samples[key] for key in zip(self.names, self.roles, strict=True)]
        is_many_things = [
            role != "named" and len(column) > MAX_CLASS_WEIGHT
            for role, column in zip(self.roles, columns, strict=True)
        ]
        arrays = {
            "sketches": sketches.of([sample for column in columns for sample in column]),
            "class_starts": np.cumsum([0, *map(len, columns[:-1])]),
            "unrelated": np.array(1 - unrelated_cosine),
            "reach": np.where(is_many_things, 1 - _SAME_THING, np.inf),
        }
        return replace(self, arrays={**self.arrays, **arrays})

    def rows(self, embeddings: Floats) -> Floats:
        """What the ridge reads: (N, D) → (N, M)."""
        whitened = scene.whiten(embeddings, self.arrays.get("directions"))
        return features(whitened, len(self.arrays["weights"]))

    def score(self, outputs: Floats, variance: Floats) -> Floats:
        """From the ridge's outputs (N, K) and variances (N,)."""
        leeway = self.arrays["leeway"][outputs.argmax(axis=1)]
        if self.kind == "checked":
            return checked_score(outputs, variance) + leeway
        ranked, classes = np.sort(outputs, axis=1), outputs.shape[1]
        rival = ranked[:, -2] if classes > 1 else np.zeros(len(outputs))
        evidence = [ranked[:, -1], rival, np.log(np.maximum(variance, 1e-5)) / classes]
        return self.arrays["gains"] @ evidence + leeway

    def judge(
        self, outputs: Floats, variance: Floats, embeddings: Floats | None = None
    ) -> list[Verdict]:
        """By the ridge; and, given the embeddings (N, D), by the nearest samples too."""
        scores = self.score(outputs, variance)
        if embeddings is None or "sketches" not in self.arrays:
            return self._verdicts(outputs, scores)
        distances, rows = self._distances(embeddings), np.arange(len(outputs))
        nearest, least = distances.argmin(axis=1), distances.min(axis=1)
        best = outputs.argmax(axis=1)
        to_best = distances[rows, best]
        doubtful = np.minimum(scores, self.threshold - self.scale)
        scores = np.where(to_best > self.arrays["reach"][best], doubtful, scores)
        is_closer = to_best > _CLEARLY_CLOSER * least + 1e-6
        decides = (least <= 1 - _SAME_VIEW) & (is_closer | (scores < self.threshold))
        outputs = outputs.copy()
        outputs[rows[decides], nearest[decides]] = np.inf
        sure = self.threshold + self.scale * (_SAME_VIEW_LOG_ODDS - _log_odds(self.strictness))
        return self._verdicts(outputs, np.where(decides, sure, scores))

    def _distances(self, embeddings: Floats) -> Floats:
        """(N, K): 1 − the similarity to each class's nearest sample."""
        blocks = neighbours.cosines(neighbours.sketch(embeddings), self._sketches)
        starts = self.arrays["class_starts"].astype(np.intp)
        best = np.concatenate([np.maximum.reduceat(block, starts, axis=1) for block in blocks])
        return np.maximum(1 - best, 0) / self.arrays["unrelated"]

    @cached_property
    def _sketches(self) -> Floats:
        return neighbours.exact(self.arrays["sketches"])

    def _verdicts(self, outputs: Floats, scores: Floats) -> list[Verdict]:
        named = np.flatnonzero([role == "named" for role in self.roles])
        ranks = named[np.argsort(-outputs[:, named], axis=1, kind="stable")[:, :_CLOSEST]]
        return [
            self._verdict(self.roles[best], tuple(self.names[at] for at in rank), score)
            for best, rank, score in zip(outputs.argmax(1), ranks, scores.tolist(), strict=True)
        ]

    def _verdict(self, role: Role, closest: tuple[str, ...], score: float) -> Verdict:
        if score < self.threshold:
            return Verdict("unknown", None, closest, score, True)
        if role == "unknown":  # mirrored, so that every unknown lies below the threshold
            return Verdict("unknown", None, closest, 2 * self.threshold - score, False)
        if role == "ignored":
            return Verdict("ignored", None, closest, score, False)
        return Verdict("known", closest[0], closest, score, False)


def check_strictness(strictness: float | None) -> float | None:
    if strictness is not None and not (isinstance(strictness, Real) and 0 <= strictness <= 1):
        raise OwclError(f"{strictness!r} is no strictness", "give a number from 0 to 1")
    return None if strictness is None else float(strictness)


def _log_odds(share: float) -> float:
    share = min(max(share, 1e-12), 1 - 1e-12)
    return math.log(share / (1 - share))


def checked_score(outputs: Floats, variance: Floats) -> Floats:
    """−log ‖outputs − nearest one-hot‖² − (4/K) log v: (N, K), (N,) → (N,).

    The first term is low for what excites two classes or none. The second is low for what is
    unlike anything taught, which matters most while there are few classes.
    """
    miss = np.sum(outputs**2, axis=1) - 2 * outputs.max(axis=1) + 1
    return -np.log(miss + 1e-4) - 4 / outputs.shape[1] * np.log(np.maximum(variance, 1e-9))
