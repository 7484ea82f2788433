"""The base of the weighed and the checked head: a ridge regression, and a nearest-sample rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.examples import MAX_CLASS_WEIGHT, Examples, Mode
from owcl_stream.head import scene
from owcl_stream.head.base import Head, Verdict
from owcl_stream.head.context import SAME_OBJECT
from owcl_stream.head.neighbours import SampleIndex, Sketches
from owcl_stream.head.ridge import Ridge
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import features

# A frame is the same view as a sample within this many times the distance of a near copy, unless
# another class is nearly as close.
_SAME_VIEW, _CLEARLY_CLOSER = 1.5, 3
_SAME_VIEW_LOG_ODDS = 5.0


@dataclass(frozen=True, eq=False, kw_only=True)
class RidgeHead(Head):
    penalty: Floats  # () λ
    factor: Floats  # see `Ridge`
    update: Floats | None = None  # of the factor
    directions: Floats | None = None  # (R, D) that the scene's whitening shrinks
    index: SampleIndex | None = None

    @property
    def ridge(self) -> Ridge:
        return Ridge(self.weights, self.factor, float(self.penalty), self.update)

    def rows(self, embeddings: Floats) -> Floats:
        """The regression's input: (N, D) → (N, M)."""
        return features(scene.whiten(embeddings, self.directions))

    def score(self, outputs: Floats, variance: Floats, embeddings: Floats | None = None) -> Floats:
        """The scores (N,), from the outputs (N, K) and variances (N,) of these embeddings."""
        raise NotImplementedError

    def classify_by_pictures(self, embeddings: Floats) -> list[Verdict]:
        rows = self.rows(embeddings)
        outputs = (rows.astype(self.weights.dtype) @ self.weights).astype(np.float64)
        return self.judge(outputs, self.ridge.variance(rows), embeddings)

    def judge(
        self, outputs: Floats, variance: Floats, embeddings: Floats | None = None
    ) -> list[Verdict]:
        """The regression's verdicts. With embeddings (N, D), a near sample may override them."""
        scores = self.score(outputs, variance, embeddings)
        if embeddings is None or not self.index:
            return self._verdicts(outputs, scores)
        distances, rows = self.index.distances(embeddings), np.arange(len(outputs))
        nearest, to_nearest, best = distances.argmin(1), distances.min(1), outputs.argmax(1)
        to_best = distances[rows, best]
        rejected = np.minimum(scores, self.threshold - self.scale)
        scores = np.where(to_best > self.index.reach[best], rejected, scores)
        is_closer = to_best > _CLEARLY_CLOSER * to_nearest + 1e-6
        is_unsure = scores < self.threshold + self.doubt * (nearest == best)
        decides = (to_nearest <= self.index.same_view) & (is_closer | is_unsure)
        outputs = outputs.copy()
        outputs[rows[decides], nearest[decides]] = np.inf
        scores = np.where(decides, self.score_at(_SAME_VIEW_LOG_ODDS), scores)
        return self._verdicts(outputs, scores)


def with_samples(
    head: Head,
    classes: Sequence[Examples],
    sketches: Sketches,
    profile: EncoderProfile,
    mode: Mode = "centre",
) -> Head:
    """The head with an index of all its samples, if it is of a kind that uses one."""
    if not isinstance(head, RidgeHead):
        return head
    samples = {(examples.name, examples.role): sorted(examples.samples) for examples in classes}
    columns = [samples[key] for key in zip(head.names, head.roles, strict=True)]
    sizes = np.array(list(map(len, columns)))
    limits = profile.settings.limits
    # Hundreds of ignored objects would match every new one too, so a frame must resemble one.
    reach = np.where(sizes > MAX_CLASS_WEIGHT, 1 - limits.track, np.inf)
    if mode == "objects":  # crops share their surface and their padding, so even a few would
        reach[:] = 1 - SAME_OBJECT
    index = SampleIndex(
        sketches.of([sample for column in columns for sample in column]),
        np.cumsum(sizes) - sizes,
        np.array(1 - profile.unrelated_cosine),
        np.array(_SAME_VIEW * (1 - limits.view)),
        np.where(np.array(head.roles) == "named", np.inf, reach),
    )
    return replace(head, index=index)
