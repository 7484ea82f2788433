"""Assessing how well one class is recognised, by cross-validation on its samples."""

from collections import Counter
from dataclasses import dataclass

from owcl_stream.domain.examples import Examples, Lookup, Readiness, canonical, to_hold_out
from owcl_stream.head.held_out import HeldOut
from owcl_stream.head.statistics import sample_weights
from owcl_stream.head.weighed import WeighedHead

_MIN_VIEWS = 5
_MIN_RECOGNISED = 0.8  # of the held-out views
_MIN_CONFUSED = 0.1  # of them
# A sample is suspect if another class's output is this many times its own, and is not small.
_SUSPECT_RATIO, _MIN_RIVAL = 3.0, 0.25


@dataclass(frozen=True)
class ClassAssessment:
    readiness: Readiness
    held_out: int = 0
    recognised: int = 0
    confused_with: str | None = None
    suspects: tuple[tuple[str, str], ...] = ()  # a sample, and the class that it looks like


def review(head: WeighedHead, whole: Examples, lookup: Lookup) -> ClassAssessment:
    """Assess a named class by cross-validation."""
    examples = to_hold_out(canonical([whole])[0])
    if len(examples.samples) == 1:
        return ClassAssessment("few_views")
    column, rows = head.names.index(examples.name), head.rows(lookup(examples.samples))
    weights = sample_weights(examples.samples, len(whole.samples))
    held_out = HeldOut(head.ridge, examples, column, rows, head.ridge.covariance(rows), weights)
    outputs, variances = held_out.by_fold()
    verdicts = head.judge(outputs, variances)
    recognised = sum(verdict.label == examples.name for verdict in verdicts)
    rivals, suspects = Counter[str](), []
    for sample, row, verdict in zip(examples.samples, outputs, verdicts, strict=True):
        rival = verdict.closest[0]
        if rival != examples.name:
            rivals[rival] += 1
            if row[head.names.index(rival)] > max(_SUSPECT_RATIO * row[column], _MIN_RIVAL):
                suspects.append((sample, rival))
    often = (name for name, views in rivals.most_common(1) if views >= _MIN_CONFUSED * len(rows))
    readiness = _readiness(whole, recognised / len(rows))
    return ClassAssessment(readiness, len(rows), recognised, next(often, None), tuple(suspects))


def _readiness(examples: Examples, recognised: float) -> Readiness:
    if len(examples.samples) < _MIN_VIEWS:
        return "few_views"
    if len(examples.sightings) == 1:  # its views are near copies, so holding one out proves little
        return "one_sighting"
    return "enough" if recognised >= _MIN_RECOGNISED else "often_missed"
