"""Computing a replay's figures from its predictions and labels."""

import bisect
import itertools
import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from owcl_stream.domain import labels
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.examples import Status
from owcl_stream.tools.replay.operator import GivenLabel

_verdict, _steady = attrgetter("status", "label"), attrgetter("steady_status", "steady_label")


ReplayFigures = dict[str, Any]  # fields of the report; None if there was nothing to count


class _Score(NamedTuple):
    known: int
    unknown: int
    recall: float | None
    rejected: float | None
    mean: float | None


def effort(given: Sequence[GivenLabel]) -> ReplayFigures:
    """The operator's work. Purity is the fraction of labelled frames whose label is correct."""
    reviewed = [label for label in given if label.called]
    spent, given = len(given), [label for label in given if not label.called]
    correct = sum(label.correct_frames for label in given)
    frames = sum(label.frames for label in given)
    learned = len({label.name for label in given})
    return {
        "labels_spent": spent,
        "reviewed": len(reviewed),
        "corrected": sum(
            labels.key(each.called or "") != labels.key(each.name) for each in reviewed
        ),
        "group_purity": round(correct / frames, 4) if given else None,
        "classes_learned": learned,
        "actions_per_class": round(len(given) / learned, 2) if given else None,
    }


def accuracy(
    predictions: Sequence[Prediction], truth: Mapping[str, str], known: Collection[str]
) -> ReplayFigures:
    """A sighting's class is that of most of its frames, and its last steady verdict is scored."""

    def expected(prediction: Prediction) -> str:
        """The key of the correct label, or "" for an unknown."""
        key = labels.key(truth[prediction.file or ""])
        return key if key in keys else ""

    keys = {labels.key(name) for name in known}
    sightings = [list(run) for _, run in itertools.groupby(predictions, lambda p: p.sighting)]
    steps = [step for run in sightings for step in itertools.pairwise(run)]
    by_frame = _score((expected(p), *_verdict(p)) for p in predictions)
    steady = _score((expected(p), *_steady(p)) for p in predictions)
    by_sighting = _score((statistics.mode(map(expected, r)), *_steady(r[-1])) for r in sightings)
    return {
        "known_frames": by_frame.known,
        "unknown_frames": by_frame.unknown,
        "known_named_rightly": by_frame.recall,
        "unknown_flagged": by_frame.rejected,
        "mean": by_frame.mean,
        "steady_known_named_rightly": steady.recall,
        "steady_unknown_flagged": steady.rejected,
        "known_sightings": by_sighting.known,
        "unknown_sightings": by_sighting.unknown,
        "known_sightings_named_rightly": by_sighting.recall,
        "unknown_sightings_flagged": by_sighting.rejected,
        "sighting_mean": by_sighting.mean,
        # From one frame to the next, within a sighting.
        "verdict_changes": sum(_verdict(before) != _verdict(after) for before, after in steps),
        "steady_verdict_changes": sum(_steady(before) != _steady(after) for before, after in steps),
    }


def _score(verdicts: Iterable[tuple[str, Status, str | None]]) -> _Score:
    """The counts of known and unknown cases, the fraction correct of each, and their mean."""
    known, unknown = list[bool](), list[bool]()
    for expected, status, label in verdicts:
        if expected:
            known.append(labels.key(label or "") == expected)
        else:
            unknown.append(status == "unknown")
    recall, rejected = (round(statistics.fmean(x), 4) if x else None for x in (known, unknown))
    mean = None if recall is None or rejected is None else round((recall + rejected) / 2, 4)
    return _Score(len(known), len(unknown), recall, rejected, mean)


def timing(predictions: Sequence[Prediction], given: Sequence[GivenLabel]) -> ReplayFigures:
    """Speed while teaching. Only labels given during playback are timed."""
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
    return {
        "fps": round(len(times) / span_s, 2) if span_s else None,
        "label_to_effect_ms": round(1000 * statistics.median(delays)) if delays else None,
        "longest_label_to_effect_ms": round(1000 * max(delays)) if delays else None,
        # Between two predictions, from a label to its effect.
        "longest_pause_ms": round(1000 * max(pauses)) if pauses else None,
    }


def headline(figures: ReplayFigures) -> str:
    recall, rejected, mean = (
        "not measured" if figures[key] is None else f"{figures[key]:.3f}"
        for key in ("known_named_rightly", "unknown_flagged", "mean")
    )
    return (
        f"{figures['head']}, by frame: recall {recall}, unknowns rejected {rejected}, mean {mean}"
    )


def table(heads: Sequence[ReplayFigures], budget: int) -> list[dict[str, str]]:
    """The rows of a table with a column for each head."""
    columns = {figures["head"]: _as_text(figures, budget) for figures in heads}
    return [
        {"": row} | {head: column[row] for head, column in columns.items()}
        for row in columns[heads[0]["head"]]
    ]


def _as_text(figures: ReplayFigures, budget: int) -> dict[str, str]:
    def text(key: str, form: str = "{:.3f}") -> str:
        return "not measured" if figures[key] is None else form.format(figures[key])

    def of(fraction: str, total: str) -> str:
        return text(fraction, f"{{:.3f}} of {figures[total]:,}")

    return {
        "labels spent": f"{figures['labels_spent']} of {budget}",
        "  on the review": f"{figures['reviewed']}, which corrected {figures['corrected']}",
        "classes learned": str(figures["classes_learned"]),
        "labels per class": text("actions_per_class", "{}"),
        "purity of the groups": text("group_purity"),
        "recall on taught classes, by frame": of("known_named_rightly", "known_frames"),
        "unknowns rejected, by frame": of("unknown_flagged", "unknown_frames"),
        "  mean (0.5 if all are rejected)": text("mean"),
        "recall, by sighting": of("known_sightings_named_rightly", "known_sightings"),
        "rejected, by sighting": of("unknown_sightings_flagged", "unknown_sightings"),
        "  mean": text("sighting_mean"),
        "changes of verdict in sightings": str(figures["verdict_changes"]),
        "  of the steady verdict": str(figures["steady_verdict_changes"]),
        "frames per second": text("fps", "{}"),
        "label to effect, median": text("label_to_effect_ms", "{:,} ms"),
        "label to effect, longest": text("longest_label_to_effect_ms", "{:,} ms"),
        "longest pause while learning": text("longest_pause_ms", "{:,} ms"),
    }
