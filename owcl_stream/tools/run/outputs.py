"""What `owcl run` writes: the predictions, and a summary at the end."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.events import Heartbeat
from owcl_stream.domain.words import count
from owcl_stream.services.supervisor.prediction_writer import PredictionWriter
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.tools import output
from owcl_stream.tools.run.event_lines import format_events

log = logging.getLogger(__name__)


@contextmanager
def opened(jsonl: Path | None, prints: bool, as_json: bool) -> Iterator[list[PredictionWriter]]:
    with jsonl.expanduser().open("ab") if jsonl else nullcontext() as file:
        writers = [PredictionWriter(file.fileno(), str(jsonl))] if file else []
        if prints and output.prints_text(as_json):
            writers.append(PredictionWriter(sys.stdout.fileno(), "the terminal", format_events))
        elif prints and (as_json or not jsonl):
            writers.append(PredictionWriter(sys.stdout.fileno(), "standard output"))
        yield writers


def report(supervisor: Supervisor, sources: list[SourceSpec]) -> None:
    """Log each source's counts, and raise if the exit status must not be 0."""
    heartbeats = supervisor.heartbeats.values()  # in the order of the sources
    failures = [beat.error or beat.source for beat in heartbeats if beat.failed]
    if (supervisor.damaged or failures) and not any(beat.frames for beat in heartbeats):
        raise Reported("no source gave a frame")
    for beat in heartbeats:
        log.info("%s", _format_counts(beat, supervisor.dropped_predictions(beat.source)))
    for writer in supervisor.writers:
        writer.check_complete()
    if failures:  # each one includes its own hint
        raise OwclError("; ".join(failures), code="unavailable")
    for spec, beat in zip(sources, heartbeats, strict=False):
        if beat.dropped_sightings and not spec.is_live:
            lost = f"{count(beat.dropped_sightings, 'sighting')} of {beat.source}"
            hint = "see the log above, and play the recording again"
            raise OwclError(f"the inbox lacks {lost}, as the learner failed", hint, "failed")
        if beat.unsaved and not spec.is_live:
            cause = f"the video lacks {count(beat.unsaved, 'frame')} of {beat.source}"
            raise OwclError(cause, "see the log above", "failed")
    output.finish(supervisor.damaged)


def _format_counts(heartbeat: Heartbeat, dropped_predictions: int) -> str:
    parts = [count(heartbeat.frames, "frame"), f"{heartbeat.dropped} dropped"]
    if heartbeat.damaged:
        parts.append(f"{heartbeat.damaged} damaged")
    if dropped_predictions:
        parts.append(f"{count(dropped_predictions, 'prediction')} not written")
    if heartbeat.dropped_sightings:
        parts.append(f"{count(heartbeat.dropped_sightings, 'sighting')} not stored")
    if heartbeat.unsaved:
        parts.append(f"{count(heartbeat.unsaved, 'frame')} not saved")
    return f"{heartbeat.source}: {', '.join(parts)}"
