"""Computing a replay's figures from its predictions and labels."""

import bisect
import itertools
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter

from owcl_stream.domain import labels
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.examples import Status
from owcl_stream.tools.replay.operator import GivenLabel

_verdict, _steady = attrgetter("status", "label"), attrgetter("steady_status", "steady_label")


@dataclass(frozen=True)
class Accuracy:
    """Results by frame and by sighting. A fraction is None if there was nothing to count."""

    known_frames: int
    unknown_frames: int
    known_named_rightly: float | None
    unknown_flagged: float | None
    mean: float | None
    steady_known_named_rightly: float | None
    steady_unknown_flagged: float | None
    known_sightings: int
    unknown_sightings: int
    known_sightings_named_rightly: float | None
    unknown_sightings_flagged: float | None
    sighting_mean: float | None
    verdict_changes: int  # from one frame to the next, within a sighting
    steady_verdict_changes: int


@dataclass(frozen=True)
class Timing:
    """Speed while teaching. Only labels given during playback are timed."""

    fps: float | None
    label_to_effect_ms: float | None  # the median
    longest_label_to_effect_ms: float | None
    longest_pause_ms: float | None  # between two predictions, from a label to its effect


@dataclass(frozen=True)
class Effort:
    """The operator's work. One action labels one group."""

    labels_spent: int
    group_purity: float | None  # the fraction of labelled frames whose label is correct
    classes_learned: int
    actions_per_class: float | None


@dataclass(frozen=True)
class ReplayFigures:
    head: str
    work: Effort
    scores: Accuracy
    times: Timing

    def as_fields(self) -> dict[str, object]:
        return {"head": self.head} | asdict(self.work) | asdict(self.scores) | asdict(self.times)


def effort(given: Sequence[GivenLabel]) -> Effort:
    if not given:
        return Effort(0, None, 0, None)
    purity = sum(label.correct_frames for label in given) / sum(label.frames for label in given)
    learned = len({label.name for label in given})
    return Effort(len(given), round(purity, 4), learned, round(len(given) / learned, 2))


def accuracy(
    predictions: Sequence[Prediction], truth: Mapping[str, str], known: Collection[str]
) -> Accuracy:
    """A sighting's class is that of most of its frames, and its last steady verdict is scored."""

    def expected(prediction: Prediction) -> str:
        """The key of the correct label, or "" for an unknown."""
        key = labels.key(truth[prediction.file or ""])
        return key if key in keys else ""

    keys = {labels.key(name) for name in known}
    sightings = [list(run) for _, run in itertools.groupby(predictions, lambda p: p.sighting)]
    steps = [step for run in sightings for step in itertools.pairwise(run)]
    scores = (
        *_score((expected(p), *_verdict(p)) for p in predictions),
        *_score((expected(p), *_steady(p)) for p in predictions)[2:4],
        *_score((statistics.mode(map(expected, run)), *_steady(run[-1])) for run in sightings),
    )
    changes = sum(_verdict(before) != _verdict(after) for before, after in steps)
    steady_changes = sum(_steady(before) != _steady(after) for before, after in steps)
    return Accuracy(*scores, changes, steady_changes)


def _score(
    verdicts: Iterable[tuple[str, Status, str | None]],
) -> tuple[int, int, float | None, float | None, float | None]:
    """The counts of known and unknown cases, the fraction correct of each, and their mean."""
    known, unknown = list[bool](), list[bool]()
    for expected, status, label in verdicts:
        if expected:
            known.append(labels.key(label or "") == expected)
        else:
            unknown.append(status == "unknown")
    recall, rejected = (round(statistics.fmean(x), 4) if x else None for x in (known, unknown))
    mean = None if recall is None or rejected is None else round((recall + rejected) / 2, 4)
    return len(known), len(unknown), recall, rejected, mean


def timing(predictions: Sequence[Prediction], given: Sequence[GivenLabel]) -> Timing:
    times = [prediction.published_at for prediction in predictions]
    versions = [prediction.head_version for prediction in predictions]
    delays, pauses = [], list[float]()
    for label in given:
        effect = bisect.bisect_left(versions, label.head_version)
        if effect < len(times):
            delays.append(times[effect] - label.sent_at)
            before = max(bisect.bisect_left(times, label.sent_at) - 1, 0)
            pauses += [b - a for a, b in itertools.pairwise(times[before : effect + 1])]
    span_s = times[-1] - predictions[0].captured_at if times else 0
    return Timing(
        round(len(times) / span_s, 2) if span_s else None,
        round(1000 * statistics.median(delays)) if delays else None,
        round(1000 * max(delays)) if delays else None,
        round(1000 * max(pauses)) if pauses else None,
    )


def table(heads: Sequence[ReplayFigures], budget: int) -> list[dict[str, str]]:
    """The rows of a table with a column for each head."""
    columns = {figures.head: _as_text(figures, budget) for figures in heads}
    return [
        {"": row} | {head: column[row] for head, column in columns.items()}
        for row in columns[heads[0].head]
    ]


def _as_text(figures: ReplayFigures, budget: int) -> dict[str, str]:
    def text(value: float | None, form: str = "{:.3f}") -> str:
        return "not measured" if value is None else form.format(value)

    def of(fraction: float | None, total: int) -> str:
        return text(fraction, f"{{:.3f}} of {total:,}")

    work, scores, times = figures.work, figures.scores, figures.times
    return {
        "labels spent": f"{work.labels_spent} of {budget}",
        "classes learned": str(work.classes_learned),
        "labels per class": text(work.actions_per_class, "{}"),
        "purity of the groups": text(work.group_purity),
        "recall on taught classes, by frame": of(scores.known_named_rightly, scores.known_frames),
        "unknowns rejected, by frame": of(scores.unknown_flagged, scores.unknown_frames),
        "  mean (0.5 if all are rejected)": text(scores.mean),
        "recall, by sighting": of(scores.known_sightings_named_rightly, scores.known_sightings),
        "rejected, by sighting": of(scores.unknown_sightings_flagged, scores.unknown_sightings),
        "  mean": text(scores.sighting_mean),
        "changes of verdict in sightings": str(scores.verdict_changes),
        "  of the steady verdict": str(scores.steady_verdict_changes),
        "frames per second": text(times.fps, "{}"),
        "label to effect, median": text(times.label_to_effect_ms, "{:,} ms"),
        "label to effect, longest": text(times.longest_label_to_effect_ms, "{:,} ms"),
        "longest pause while learning": text(times.longest_pause_ms, "{:,} ms"),
    }
