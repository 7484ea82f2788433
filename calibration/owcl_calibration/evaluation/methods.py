"""The table of methods. Each answers a trial, or returns None if it does not apply."""

import re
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
_RANPAC_WIDTH = 10_000  # M, as in its paper
_WIDTHS = 400, 800, 1250, 5000, 10_000  # HoliTrans's ablation, around its own 2,500
_ANY_WIDTH = re.compile(r"published-m([1-9][0-9]{0,3}|1[0-9]{4}|20000)")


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


def accepting_all(scores: Floats, nearest: Ints, data: EmbeddedDataset) -> Answers:
    """The answers of a closed-set method, which never says unknown."""
    return Answers(scores, nearest, np.full(len(scores), True), float(scores.min()), data.names)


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


def _ranpac(trial: Trial, _: Statistics) -> Answers:
    """RanPAC (McDonnell et al., 2023): HoliTrans's projection and ridge, with no threshold."""
    data = trial.data
    head = published.fit(
        trial.classes, data.lookup, trial.newest, width=_RANPAC_WIDTH, pseudo=False
    )
    answers = ask(head, data, trial.task.asked)
    return accepting_all(answers.scores, answers.nearest, data)


def _joint(trial: Trial, _: Statistics) -> Answers | None:
    """A linear head that is trained on all tasks at once, and chooses among the taught classes."""
    split = FitSplit(trial.data, (trial.last or trial.task).taught, trial.task.asked)
    if len(split.classes) < 2:
        return None
    taught = trial.whole.classes
    logits = split.logits[:, np.searchsorted(split.classes, taught)]
    return accepting_all(logits.max(axis=1), taught[logits.argmax(axis=1)], trial.data)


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
CLOSED_SET: dict[str, Method] = {"ranpac": _ranpac, "joint": _joint}
ABLATIONS: dict[str, Method] = {
    "published-grid": _published(search=published.grid_search),
    "published-no-pseudo": _published(pseudo=False),
    **{f"published-m{width}": _published(width=width) for width in _WIDTHS},
}
# These train in torch: see `trained`.
PRO_KT = ("pro-kt", "pro-kt-no-ids", "pro-kt-no-boundary", "pro-kt-no-bank", "pro-kt-one-threshold")


def chosen(
    names: list[str], ablations: bool, pro_kt: Mapping[str, Method] | None = None
) -> dict[str, Method]:
    table = METHODS | CLOSED_SET | ABLATIONS | dict(pro_kt or {})
    for match in filter(None, map(_ANY_WIDTH.fullmatch, names)):
        table[match[0]] = _published(width=int(match[1]))
    if wrong := [name for name in names if name not in table]:
        known = ", ".join([*METHODS, *CLOSED_SET, *ABLATIONS, *PRO_KT])
        raise OwclError(f"there is no method {wrong[0]!r}", f"use one of {known}")
    extra = list(pro_kt or ()) if ablations else []
    if ablations and ("published" in names or not pro_kt):
        extra += ["published", *ABLATIONS]
    return {name: table[name] for name in [*(names or METHODS), *extra]}
