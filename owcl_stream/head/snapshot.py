"""A head: an immutable, numbered snapshot that turns embeddings into verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from owcl_stream.arrays import Floats
from owcl_stream.head.examples import Role
from owcl_stream.head.projection import project
from owcl_stream.head.ridge import Ridge
from owcl_stream.head.statistics import features

Kind = Literal["checked", "published"]
Status = Literal["known", "unknown", "ignored"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    label: str | None  # None unless known
    nearest: str | None  # None while no class has a name
    score: float
    is_question: bool  # unknown, and not something that the operator has confirmed to be so


def needs_a_label(questions: int, views: int) -> bool:
    """Whether to ask about a sighting. A majority would be too many to wait for: a look-alike of
    a taught thing passes for it from most sides, and would never get a name of its own."""
    return 5 * questions > views


@dataclass(frozen=True)
class Head:
    kind: Kind = "checked"
    version: int = 0
    names: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()
    threshold: float = 1.0
    arrays: Mapping[str, Floats] = field(default_factory=dict)

    def classify(self, embeddings: Floats) -> list[Verdict]:
        if not self.names:
            return [Verdict("unknown", None, None, 0.0, True)] * len(embeddings)
        outputs, scores = self._outputs_and_scores(embeddings.astype(np.float64))
        named = np.flatnonzero([role == "named" for role in self.roles])
        verdicts = []
        for row, score in zip(outputs, scores.tolist(), strict=True):
            nearest = self.names[named[row[named].argmax()]] if len(named) else None
            verdicts.append(self._verdict(self.roles[row.argmax()], nearest, score))
        return verdicts

    def _outputs_and_scores(self, embeddings: Floats) -> tuple[Floats, Floats]:
        weights = self.arrays["weights"]
        if self.kind == "published":
            outputs = project(embeddings, len(weights)) @ weights
            return outputs, outputs.max(axis=1)
        rows = features(embeddings, len(weights))
        outputs = rows @ weights
        scores = checked_score(outputs, Ridge(weights, self.arrays["factor"]).variance(rows))
        return outputs, scores + self.arrays["leeway"][outputs.argmax(axis=1)]

    def _verdict(self, role: Role, nearest: str | None, score: float) -> Verdict:
        if score < self.threshold:
            return Verdict("unknown", None, nearest, score, True)
        if role == "unknown":  # mirrored, so that every unknown lies below the threshold
            return Verdict("unknown", None, nearest, 2 * self.threshold - score, False)
        if role == "ignored":
            return Verdict("ignored", None, nearest, score, False)
        return Verdict("known", nearest, nearest, score, False)


def checked_score(outputs: Floats, variance: Floats) -> Floats:
    """−log ‖outputs − nearest one-hot‖² − (4/K) log v: (N, K), (N,) → (N,).

    The first term is low for what excites two classes or none. The second is low for what is
    unlike anything taught, which matters most while there are few classes.
    """
    miss = np.sum(outputs**2, axis=1) - 2 * outputs.max(axis=1) + 1
    return -np.log(miss + 1e-4) - 4 / outputs.shape[1] * np.log(np.maximum(variance, 1e-9))
