"""The metrics. One that has no data to be measured on is NaN, and null in JSON."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import auc, roc_curve

from owcl_calibration.evaluation.trial import Answers
from owcl_stream.domain.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Outcome:
    """One method's answers in one task, with the ground truth."""

    answers: Answers
    asked: Ints  # (N,) pictures
    truth: Ints  # (N,) their classes
    known: Flags  # (N,) whether those have been taught
    lesson: Ints  # the classes that this task taught
    unlabelled: Ints | None = None  # the classes among the unlabelled pictures

    @property
    def right(self) -> Flags:
        return self.known & (self.answers.nearest == self.truth)

    @property
    def margins(self) -> Floats:
        return self.answers.scores - self.answers.threshold

    def roc(self) -> tuple[Floats, Floats] | None:
        """The fractions of unknowns and of knowns that are accepted, as the threshold falls."""
        if self.known.all() or not self.known.any():
            return None
        return roc_curve(self.known, self.answers.scores, drop_intermediate=False)[:2]


def figures(so_far: Sequence[Outcome]) -> dict[str, float]:
    """The metrics of the last of these tasks."""
    now = so_far[-1]
    known, accepted, roc = now.known, now.answers.accepted, now.roc()
    recall, rejected = _fraction((accepted & now.right)[known]), _fraction(~accepted[~known])
    returns = np.isin(now.truth, () if now.unlabelled is None else now.unlabelled)
    return {
        "open_set_accuracy": (recall + rejected) / 2,
        "known_named_rightly": recall,
        "unknown_flagged": rejected,
        "returning_unknowns_rejected": _fraction(~accepted[~known & returns]),
        "new_unknowns_rejected": _fraction(~accepted[~known & ~returns]),
        "hindsight_accuracy": _hindsight(now) if roc else math.nan,
        "auroc": float(auc(*roc)) if roc else math.nan,
        "unknowns_accepted": 1 - rejected,
        "fpr_at_95_tpr": float(roc[0][np.argmax(roc[1] >= 0.95)]) if roc else math.nan,
        "calibration_error": _calibration_error(now) if roc else math.nan,
        "closed_set_accuracy": _fraction(now.right[known]),
        "final_accuracy": mean(_closed_set(now, task) for task in so_far),
        "forgetting": _forgetting(so_far),
        "detection_accuracy": _fraction(accepted == known),  # the paper's ACC
        "balanced_detection_accuracy": (_fraction(accepted[known]) + rejected) / 2,  # its AUC
    }


def overall(tasks: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean over the tasks. Metrics that already cover all tasks come from the last one."""
    means = {name: mean(task[name] for task in tasks) for name in tasks[0]}
    last = tasks[-1]
    return means | {"forgetting": last["forgetting"], "final_accuracy": last["final_accuracy"]}


def spread(draws: Sequence[dict[str, float]]) -> dict[str, dict[str, float]]:
    """Each figure's mean and standard deviation over the draws."""
    summary = {}
    for name in draws[0]:
        values = _without_nan(draw[name] for draw in draws)
        sd = float(np.std(values, ddof=1)) if len(values) > 1 else math.nan
        summary[name] = {"mean": mean(values), "sd": sd}
    return summary


def mean(values: Iterable[float]) -> float:
    numbers = _without_nan(values)
    return sum(numbers) / len(numbers) if numbers else math.nan


def _hindsight(outcome: Outcome) -> float:
    """Open-set accuracy at the threshold that is best for these test images."""
    gains = outcome.right / outcome.known.sum() - ~outcome.known / (~outcome.known).sum()
    _, level = np.unique(-outcome.answers.scores, return_inverse=True)
    return (1 + max(float(np.cumsum(np.bincount(level, gains)).max()), 0)) / 2


def _calibration_error(outcome: Outcome) -> float:
    if (confidences := outcome.answers.confidences) is None:
        return math.nan
    return calibration_error(confidences, outcome.right, balancing_weights(outcome.known))


def balancing_weights(known: Flags) -> Floats:
    """Weights with which the knowns and the unknowns each sum to a half."""
    return np.where(known, 0.5 / max(known.sum(), 1), 0.5 / max((~known).sum(), 1))


def calibration_error(confidences: Floats, right: Flags, weights: Floats) -> float:
    """The expected calibration error, over ten bins of equal width."""
    bins = np.minimum(confidences * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, weights * (confidences - right))).sum() / weights.sum())


def _forgetting(so_far: Sequence[Outcome]) -> float:
    """How far closed-set accuracy on each earlier task's classes now lies below its best."""
    drops = []
    for index, task in enumerate(so_far[:-1]):
        *before, now = (_closed_set(outcome, task) for outcome in so_far[index:])
        drops.append(max(before) - now)
    return mean(drops)


def _closed_set(outcome: Outcome, task: Outcome) -> float:
    """Closed-set accuracy on the classes that `task` taught."""
    return _fraction(outcome.right[np.isin(outcome.truth, task.lesson)])


def _fraction(flags: Flags) -> float:
    return float(flags.mean()) if len(flags) else math.nan


def _without_nan(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]
