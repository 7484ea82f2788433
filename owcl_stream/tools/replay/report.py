"""The figures of a replay, from its predictions and labels."""

import bisect
import itertools
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

from owcl_stream.domain import labels
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.examples import Status
from owcl_stream.tools.replay.operator import Label


@dataclass(frozen=True)
class Accuracy:
    """Shares of frames, and of sightings. Each is None if there was no such one."""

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
    """Labels count if they were given while frames flowed."""

    fps: float | None
    label_to_effect_ms: float | None  # the median
    longest_label_to_effect_ms: float | None
    longest_pause_ms: float | None  # between two predictions, from a label to its effect


@dataclass(frozen=True)
class Effort:
    """What the operator had to do. One action labels one group."""

    labels_spent: int
    group_purity: float | None  # the share of the labelled frames that show their group's name
    classes_learned: int
    actions_per_class: float | None


@dataclass(frozen=True)
class Figures:
    head: str
    work: Effort
    scores: Accuracy
    times: Timing

    def as_fields(self) -> dict[str, object]:
        return {"head": self.head} | asdict(self.work) | asdict(self.scores) | asdict(self.times)


def effort(given: Sequence[Label]) -> Effort:
    if not given:
        return Effort(0, None, 0, None)
    purity = sum(one.right_frames for one in given) / sum(one.frames for one in given)
    learned = len({one.name for one in given})
    return Effort(len(given), round(purity, 4), learned, round(len(given) / learned, 2))


def accuracy(
    predictions: Sequence[Prediction], truth: Mapping[str, str], known: Collection[str]
) -> Accuracy:
    """A sighting is what most of its frames show, and is judged by its last steady verdict."""

    def due(one: Prediction) -> str:
        """The key of the right label; empty for an unknown."""
        key = labels.key(truth[one.file or ""])
        return key if key in keys else ""

    keys = {labels.key(name) for name in known}
    sightings = [list(run) for _, run in itertools.groupby(predictions, lambda one: one.sighting)]
    frames = _ReplayCounts((due(one), one.status, one.label) for one in predictions)
    steady = _ReplayCounts((due(one), one.steady_status, one.steady_label) for one in predictions)
    wholes = _ReplayCounts(
        (statistics.mode(map(due, run)), run[-1].steady_status, run[-1].steady_label)
        for run in sightings
    )
    steps = [step for run in sightings for step in itertools.pairwise(run)]
    shares = (*frames.figures(), *steady.figures()[2:4], *wholes.figures())
    return Accuracy(
        *shares,
        sum((a.status, a.label) != (b.status, b.label) for a, b in steps),
        sum(
            (a.steady_status, a.steady_label) != (b.steady_status, b.steady_label) for a, b in steps
        ),
    )


class _ReplayCounts:
    def __init__(self, verdicts: Iterable[tuple[str, Status, str | None]]) -> None:
        self._named, self._flagged = list[bool](), list[bool]()
        for due, status, label in verdicts:
            if due:
                self._named.append(labels.key(label or "") == due)
            else:
                self._flagged.append(status == "unknown")

    def figures(self) -> tuple[int, int, float | None, float | None, float | None]:
        named, flagged = _share(self._named), _share(self._flagged)
        mean = None if named is None or flagged is None else round((named + flagged) / 2, 4)
        return len(self._named), len(self._flagged), named, flagged, mean


def timing(predictions: Sequence[Prediction], given: Sequence[Label]) -> Timing:
    times = [one.published_at for one in predictions]
    versions = [one.head_version for one in predictions]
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


def side_by_side(heads: Sequence[Figures], budget: int) -> list[dict[str, str]]:
    """The rows of a table with a column for each head."""
    columns = {one.head: _as_text(one, budget) for one in heads}
    return [
        {"": row} | {head: column[row] for head, column in columns.items()}
        for row in columns[heads[0].head]
    ]


def _as_text(figures: Figures, budget: int) -> dict[str, str]:
    def text(value: float | None, form: str = "{:.3f}") -> str:
        return "not measured" if value is None else form.format(value)

    def of(share: float | None, total: int) -> str:
        return text(share, f"{{:.3f}} of {total:,}")

    work, scores, times = figures.work, figures.scores, figures.times
    return {
        "labels spent": f"{work.labels_spent} of {budget}",
        "classes learned": str(work.classes_learned),
        "actions for each": text(work.actions_per_class, "{}"),
        "purity of the groups": text(work.group_purity),
        "known frames named rightly": of(scores.known_named_rightly, scores.known_frames),
        "unknown frames flagged": of(scores.unknown_flagged, scores.unknown_frames),
        "  mean (0.5 if all are flagged)": text(scores.mean),
        "known sightings named rightly": of(
            scores.known_sightings_named_rightly, scores.known_sightings
        ),
        "unknown sightings flagged": of(scores.unknown_sightings_flagged, scores.unknown_sightings),
        "  mean": text(scores.sighting_mean),
        "changes of verdict in sightings": str(scores.verdict_changes),
        "  of the steady verdict": str(scores.steady_verdict_changes),
        "frames a second": text(times.fps, "{}"),
        "label to effect, median": text(times.label_to_effect_ms, "{:,} ms"),
        "label to effect, longest": text(times.longest_label_to_effect_ms, "{:,} ms"),
        "longest pause while learning": text(times.longest_pause_ms, "{:,} ms"),
    }


def _share(outcomes: list[bool]) -> float | None:
    return round(statistics.fmean(outcomes), 4) if outcomes else None
