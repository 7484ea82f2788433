"""Fitting all the settings of one encoder."""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import embedded
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.head_fitting import episodes, limits, pictures, regression, words
from owcl_calibration.head_fitting.episodes import Condition
from owcl_calibration.head_fitting.regression import Rows
from owcl_stream.domain.arrays import Floats
from owcl_stream.head.settings import Coefficients, HeadSettings, WordCoefficients
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.text_encoder import TextEncoder

_PENALTIES = (0.01, 0.003, 0.03)
_ADAPTATIONS = tuple(itertools.product((8.0, 2.0), (0.001, 0.01, 0.03)))  # shrinkage and weight
_TERMS = len(Coefficients.__struct_fields__)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    data: EmbeddedDataset
    word_rows: Rows | None  # if the encoder has a text encoder


def load(
    paths: Iterable[Path], encoder: Encoder, max_classes: int | None, max_images: int | None
) -> list[TrainingSet]:
    chosen = {
        path: episodes.training_images(str(path), layouts.load(path, 0), max_classes, max_images)
        for path in paths
    }
    bundle = encoder.bundle
    text = TextEncoder.of(bundle) if bundle.manifest.text else None
    sets = (embedded.embed(path.name, own, encoder)[0] for path, own in chosen.items())
    return [TrainingSet(data, words.rows(data, bundle, text) if text else None) for data in sets]


class HeadFit:
    """λ and the adaptation's settings are those of a small grid with the lowest logistic loss."""

    def __init__(self, sets: Sequence[TrainingSet]) -> None:
        self._sets, start = sets, sets[0].data.profile.settings
        log.info("choosing λ")
        candidates = [msgspec.structs.replace(start, penalty=penalty) for penalty in _PENALTIES]
        chosen, self._plain = self._best(candidates, "plain", _fit_plain)
        marked = [pictures.rows(own.data, chosen, "marked") for own in sets]
        self._weights = _fit_plain(regression.join([*self._plain, *marked]))[:_TERMS]
        self.without_adaptation = msgspec.structs.replace(
            chosen,
            coefficients=Coefficients(*self._weights.tolist()),
            limits=limits.fit([own.data for own in sets]),
            fitted_on=[own.data.name for own in sets],
        )

    def settings(self) -> HeadSettings:
        """All settings: this also fits those for adapting and for descriptions."""
        log.info("choosing how to adapt to a scene")
        candidates = [
            msgspec.structs.replace(self.without_adaptation, shrinkage=s, unlabelled_weight=weight)
            for s, weight in _ADAPTATIONS
        ]
        chosen, adapted = self._best(candidates, "adapted", self._fit_adapted)
        change = self._fit_adapted(regression.join(adapted))[_TERMS:]
        described = [own.word_rows for own in self._sets if own.word_rows]
        word_weights = regression.fit(regression.join(described)).tolist() if described else None
        return msgspec.structs.replace(
            chosen,
            per_adaptation=Coefficients(*change.tolist()),
            words=WordCoefficients(*word_weights) if word_weights else None,
        )

    def left_out(self, index: int) -> tuple[float, float, float]:
        """A set's recall, unknowns rejected and calibration error, by the others' coefficients."""
        others = (rows for number, rows in enumerate(self._plain) if number != index)
        return self._plain[index].figures(_fit_plain(regression.join(others)))

    def _best(
        self, candidates: list[HeadSettings], condition: Condition, fit: Callable[[Rows], Floats]
    ) -> tuple[HeadSettings, list[Rows]]:
        def tried(settings: HeadSettings) -> tuple[float, HeadSettings, list[Rows]]:
            rows = [pictures.rows(own.data, settings, condition) for own in self._sets]
            return (joined := regression.join(rows)).loss(fit(joined)), settings, rows

        return min(map(tried, candidates), key=lambda result: result[0])[1:]

    def _fit_adapted(self, rows: Rows) -> Floats:
        """Fit only the change for each unit of adaptation, so that a plain head is unaffected."""
        offsets = rows.terms[:, :_TERMS] @ self._weights
        change = regression.fit(replace(rows, terms=rows.terms[:, _TERMS:]), offsets)
        return np.concatenate([self._weights, change])


def _fit_plain(rows: Rows) -> Floats:
    return np.pad(regression.fit(replace(rows, terms=rows.terms[:, :_TERMS])), (0, _TERMS))
