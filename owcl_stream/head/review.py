"""Assessing how well the classes are recognised, by cross-validation on their samples.

Views from one teaching session share their light and background, so holding out one of them says
little about tomorrow. A recall is therefore given only for whole sessions that are held out.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from owcl_stream.domain.arrays import Flags, Floats, unit
from owcl_stream.domain.examples import (
    MIN_VIEWS,
    Examples,
    Lookup,
    Readiness,
    canonical,
    to_hold_out,
)
from owcl_stream.head.held_out import HeldOut
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import sample_weights
from owcl_stream.head.weighed import WeighedHead

_MIN_RECOGNISED = 0.8  # of the held-out views
_MIN_CONFUSED = 0.1  # of them
# A sample is suspect if another class's output is this many times its own, and is not small.
_SUSPECT_RATIO, _MIN_RIVAL = 3.0, 0.25
_MAX_CLASS_SAMPLES, _MAX_SAMPLES = 256, 1024  # that are held out, to bound the work
_MIN_EVIDENCE = 30  # held-out views, for a figure about all classes


@dataclass(frozen=True)
class ClassAssessment:
    readiness: Readiness
    views: int  # distinct ones
    held_out: int = 0
    recognised: int = 0


@dataclass
class Rivals:
    """The other classes that a class's samples are taken for when they are held out."""

    checked: int = 0  # samples
    counts: Counter[str] = field(default_factory=Counter)
    suspects: list[tuple[str, str]] = field(default_factory=list)  # a sample, and such a class

    @property
    def confused_with(self) -> str | None:
        for name, samples in self.counts.most_common(1):
            if samples >= _MIN_CONFUSED * self.checked:
                return name
        return None


@dataclass(frozen=True)
class HeldOutScores:
    """The scores of one class's distinct views."""

    own: Floats  # with their session held out; −∞ for a view that gets another class
    as_unknown: Floats | None  # with the whole class held out; −∞ if no named class is nearest


class Reviewer:
    def __init__(self, head: WeighedHead, lookup: Lookup, profile: EncoderProfile) -> None:
        self._head, self._lookup = head, lookup
        self._copy_cosine = 1 - (1 - profile.settings.limits.view) * (1 - profile.unrelated_cosine)

    def assess(self, whole: Examples, sessions: Examples) -> ClassAssessment:
        """Assess a named class, given its samples by sighting and by session."""
        part = to_hold_out(canonical([whole])[0])
        views = int(np.sum(~np.tril(self._copies(part), -1).any(axis=1)))
        if len(part.samples) == 1:
            return ClassAssessment("few_views", views)
        scores = self.scores(sessions)
        own = scores.own if scores else np.zeros(0)
        recognised = int(np.sum(own >= self._head.threshold))
        readiness: Readiness = "enough"
        if views < MIN_VIEWS:
            readiness = "few_views"
        elif not scores:
            readiness = "one_sighting"
        elif recognised < _MIN_RECOGNISED * len(own):
            readiness = "often_missed"
        return ClassAssessment(readiness, views, len(own), recognised)

    def scores(self, sessions: Examples) -> HeldOutScores | None:
        """Hold out each session that leaves enough samples. None if that gives too few views."""
        fitting, room = [], _MAX_CLASS_SAMPLES
        for session in reversed(sessions.sightings if sessions.sightings[1:] else ()):
            if len(session) <= min(room, len(sessions.samples) - MIN_VIEWS):
                fitting.append(session)
                room -= len(session)
        if not fitting:
            return None
        part = replace(sessions, sightings=tuple(fitting))
        numbers = np.repeat(range(len(fitting)), list(map(len, fitting)))
        copies = self._copies(part)
        is_repeat = np.tril(copies, -1) | (copies & (numbers[:, None] != numbers))
        if np.sum(distinct := ~is_repeat.any(axis=1)) < MIN_VIEWS:
            return None
        head, held_out = self._head, self._hold_out(part, sessions)
        outputs, variances = held_out.by_sighting()
        is_right = outputs.argmax(axis=1) == held_out.column
        own = np.where(is_right, head.score(outputs, variances), -np.inf)[distinct]
        if len(part.samples) < len(sessions.samples) or head.roles.count("named") < 2:
            return HeldOutScores(own, None)
        outputs, variances = held_out.as_a_class()
        outputs[:, held_out.column] = -1e-9  # it is 0 but for rounding, and must not be the highest
        is_named = np.array(head.roles)[outputs.argmax(axis=1)] == "named"
        as_unknown = np.where(is_named, head.score(outputs, variances), -np.inf)
        return HeldOutScores(own, as_unknown[distinct])

    def all_scores(self, classes: list[Examples]) -> list[HeldOutScores]:
        """Scores of the named classes, given by session; or none, if too few can be tested."""
        found, work, tried = [], 0, 0
        for sessions in sorted(classes, key=lambda sessions: min(sessions.samples)):
            if work < _MAX_SAMPLES:
                tried += 1
                if scores := self.scores(sessions):
                    found.append(scores)
                    work += min(len(sessions.samples), _MAX_CLASS_SAMPLES)
        is_enough = sum(len(scores.own) for scores in found) >= _MIN_EVIDENCE
        return found if is_enough and 3 * len(found) >= 2 * tried else []

    def check(self, part: Examples, whole: Examples, rivals: Rivals) -> None:
        """Hold out this part of a class, and add its samples' rivals."""
        head, held_out = self._head, self._hold_out(part, whole)
        # A sighting that is most of its class cannot be held out whole.
        is_small = len(part.samples) <= len(whole.samples) / 2 and len(whole.sightings) > 1
        outputs, variances = held_out.by_sighting() if is_small else held_out.by_fold()
        verdicts = head.judge(outputs, variances)
        rivals.checked += len(part.samples)
        for sample, row, verdict in zip(part.samples, outputs, verdicts, strict=True):
            if (rival := verdict.closest[0]) != part.name:
                rivals.counts[rival] += 1
                limit = max(_SUSPECT_RATIO * row[held_out.column], _MIN_RIVAL)
                if row[head.names.index(rival)] > limit:
                    rivals.suspects.append((sample, rival))

    def _hold_out(self, part: Examples, whole: Examples) -> HeldOut:
        ridge, rows = self._head.ridge, self._head.rows(self._lookup(part.samples))
        column = self._head.names.index(part.name)
        weights = sample_weights(part.samples, len(whole.samples))
        return HeldOut(ridge, part, column, rows, ridge.covariance(rows), weights)

    def _copies(self, part: Examples) -> Flags:
        """(N, N) whether two samples are near copies."""
        embeddings = unit(self._lookup(part.samples))
        return embeddings @ embeddings.T >= self._copy_cosine


def fraction_accepted(classes: Iterable[Floats | None], threshold: float) -> float | None:
    """The fraction of scores that reach the threshold, averaged over the classes that have any."""
    fractions = [np.mean(scores >= threshold) for scores in classes if scores is not None]
    return round(float(np.mean(fractions)), 4) if fractions else None
