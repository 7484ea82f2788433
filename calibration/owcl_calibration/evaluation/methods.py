"""The table of methods. Each answers a trial, or returns None if it does not apply."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from owcl_calibration.evaluation import baselines
from owcl_calibration.evaluation.baselines import FitSplit, Scored
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.openmax import OpenMax
from owcl_calibration.evaluation.trial import Answers, Trial
from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Floats, Ints
from owcl_stream.domain.errors import OwclError
from owcl_stream.head import checked, published, weighed
from owcl_stream.head.base import Head
from owcl_stream.head.ridge_head import with_samples
from owcl_stream.head.statistics import Statistics

Method = Callable[[Trial, Statistics], Answers | None]  # the statistics are only a cache

_HELD_OUT_MISS_RATE = 0.05
_BLOCK = 2048  # pictures classified at a time, to bound memory


def ask(head: Head, data: EmbeddedDataset, asked: Ints) -> Answers:
    blocks = np.array_split(asked, len(asked) // _BLOCK + 1)
    verdicts = [verdict for block in blocks for verdict in head.classify(data.embeddings[block])]
    taught = [*head.names, *(head.words.names if head.words else ())]
    names = [*data.names, *taught]
    keys = [labels.key(name) for name in names]
    indices = {name: keys.index(labels.key(name)) for name in taught}
    scores = np.array([verdict.score for verdict in verdicts])
    # An ignored picture's score is mirrored at the threshold, as a confirmed unknown's is.
    ignored = [verdict.status == "ignored" for verdict in verdicts]
    return Answers(
        np.where(ignored, 2 * head.threshold - scores, scores),
        np.array([indices[verdict.closest[0]] for verdict in verdicts]),
        np.array([verdict.status == "known" for verdict in verdicts]),
        head.threshold,
        names,
        confidences=np.array([verdict.confidence for verdict in verdicts]),
    )


def _head(fit: Callable[[Trial, Statistics], Head]) -> Method:
    def answer(trial: Trial, statistics: Statistics) -> Answers:
        data, head = trial.data, fit(trial, statistics)
        head = with_samples(head, trial.classes, data.sketches, data.profile)
        return ask(head, data, trial.task.asked)

    return answer


def _adapted(trial: Trial, statistics: Statistics) -> Head:
    data = trial.data
    return weighed.fit(trial.classes, data.lookup, statistics, data.profile, trial.scene)


def _published(**changes: Any) -> Method:
    return _head(lambda t, _: published.fit(t.classes, t.data.lookup, t.newest, **changes))


def _baseline(score: Callable[[FitSplit], Scored]) -> Method:
    return lambda trial, _: _calibrated(trial, score) if trial.folds else None


def _linear(scorer: Callable[[Trial], Callable[[Floats], Floats]]) -> Method:
    def answer(trial: Trial, _: Statistics) -> Answers | None:
        if len(trial.classes) < 2 or not trial.folds:
            return None
        score = scorer(trial)
        return _calibrated(trial, lambda split: (score(split.logits), split.logits.argmax(axis=1)))

    return answer


def _openmax(trial: Trial) -> OpenMax:
    """Fit OpenMax to held-out logits. A linear head's training logits lie so close together that
    every new image would be an outlier."""
    held_out = trial.data.labels[np.concatenate([fold.asked for fold in trial.folds])]
    logits = np.concatenate([fold.logits for fold in trial.folds])
    return OpenMax(logits, np.searchsorted(trial.whole.classes, held_out))


def _calibrated(trial: Trial, score: Callable[[FitSplit], Scored]) -> Answers:
    """The threshold accepts 95% of the taught samples, each scored while it is held out."""
    held_out = np.concatenate([score(fold)[0] for fold in trial.folds])
    threshold = float(np.quantile(held_out, _HELD_OUT_MISS_RATE))
    scores, columns = score(trial.whole)
    nearest = trial.whole.classes[columns]
    return Answers(scores, nearest, scores >= threshold, threshold, trial.data.names)


METHODS: dict[str, Method] = {
    "weighed": _head(lambda t, sums: weighed.fit(t.classes, t.data.lookup, sums, t.data.profile)),
    "adapted": _head(_adapted),
    "checked": _head(lambda t, sums: checked.fit(t.classes, t.data.lookup, sums)),
    "published": _published(),
    "nearest-mean": _baseline(baselines.nearest_mean),
    "nearest-neighbour": _baseline(baselines.nearest_neighbour),
    "mahalanobis": _baseline(baselines.mahalanobis),
    "max-softmax": _linear(lambda _: baselines.max_softmax),
    "max-logit": _linear(lambda _: baselines.max_logit),
    "entropy": _linear(lambda _: baselines.entropy),
    "energy": _linear(lambda _: baselines.energy),
    "openmax": _linear(_openmax),
}
ABLATIONS: dict[str, Method] = {
    "published-grid": _published(search=published.grid_search),
    "published-no-pseudo": _published(pseudo=False),
    **{f"published-m{width}": _published(width=width) for width in (400, 1000, 5000, 10_000)},
}
PRO_KT = ("pro-kt", "pro-kt-no-ids", "pro-kt-one-threshold", "pro-kt-no-bank")  # see `trained`


def chosen(
    names: list[str], ablations: bool, pro_kt: Mapping[str, Method] | None = None
) -> dict[str, Method]:
    table = METHODS | ABLATIONS | dict(pro_kt or {})
    if wrong := [name for name in names if name not in table]:
        known = ", ".join([*METHODS, *ABLATIONS, *PRO_KT])
        raise OwclError(f"there is no method {wrong[0]!r}", f"use one of {known}")
    extra = list(pro_kt or ()) if ablations else []
    if ablations and ("published" in names or not pro_kt):
        extra += ["published", *ABLATIONS]
    return {name: table[name] for name in [*(names or METHODS), *extra]}
