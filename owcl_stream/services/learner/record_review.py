"""The review: the recorded sightings whose names are most likely wrong."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from owcl_stream.domain.lessons import is_description
from owcl_stream.head.base import needs_a_label
from owcl_stream.head.suspicion import Suspicion, suspicions
from owcl_stream.protocol import replies
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.record import SightingRecord
from owcl_stream.storage.record_reader import RecordReader
from owcl_stream.storage.record_tables import RecordFilter, RecordRow

PER_DAY = 5
_DOUBTFUL = 0.8  # a confidence
_MAX_PER_CLASS = 512  # sightings: half the least confident, and half the latest
_MAX_PASSED_OVER = 32  # candidates that the present head has no doubt about


def listing(limit: int | None, learner: Learner, record: SightingRecord) -> replies.Seen:
    """One sighting of each cluster, the most suspect first."""
    namings, found = record.namings, list[replies.SeenSighting]()
    limit = PER_DAY - namings.reviewed_today() if limit is None else limit
    if limit <= 0:
        return record.reply([])
    matching = RecordFilter(since=record.oldest_time(), without=namings.answers)
    with learner.record.reading() as reader:
        by_class = defaultdict(list)
        for row in reader.with_pictures(matching, learner.setup.manifest.fingerprint):
            if (class_id := namings.present(row.called).class_id) in namings.known.names:
                by_class[class_id].append(row)
        ranked = heapq.merge(
            *(_candidates(id, rows, learner, record, reader) for id, rows in by_class.items()),
            key=lambda candidate: -candidate[0].priority,
        )
        for suspicion, row in itertools.islice(ranked, limit + _MAX_PASSED_OVER):
            if len(found) < limit and (entry := _checked(row, suspicion, learner, record, reader)):
                found.append(entry)
    return record.reply(found)


def _candidates(
    class_id: str,
    rows: list[RecordRow],
    learner: Learner,
    record: SightingRecord,
    reader: RecordReader,
) -> Iterator[tuple[Suspicion, RecordRow]]:
    rows.sort(key=lambda row: (row.confidence, row.id))
    half = _MAX_PER_CLASS // 2
    rows = rows[:half] + sorted(rows[half:], key=lambda row: -row.last_seen)[:half]
    sketches = reader.sketches([row.id for row in rows])
    confidences = np.array([row.confidence for row in rows])
    if not (taught := _evidence(class_id, record)):  # it is named from words alone
        yield from ((Suspicion(0, 1 - row.confidence, 0, False), row) for row in rows[:1])
        return
    views = [sketches[row.id] for row in rows]
    for found in suspicions(
        views, confidences, learner.sketches.of(taught), learner.bundle.profile
    ):
        yield found, rows[found.index]


def _evidence(class_id: str, record: SightingRecord) -> list[str]:
    """A class's pictures, and the corrections that have been taught against it."""
    known = record.namings.known
    samples = [sample for sample in known.members[class_id] if not is_description(sample)]
    for answer in record.namings.answers.values():
        if answer.called and answer.called.class_id == class_id and answer.view in known.owners:
            sighting, members = (
                known.sighting_of(answer.view),
                known.members[known.owners[answer.view]],
            )
            samples += (sample for sample, place in members.items() if place == sighting)
    return list(dict.fromkeys(samples))


def _checked(
    row: RecordRow,
    suspicion: Suspicion,
    learner: Learner,
    record: SightingRecord,
    reader: RecordReader,
) -> replies.SeenSighting | None:
    """The sighting as it is listed, unless later lessons have settled its name."""
    pictures, entry = reader.pictures(row.id), record.described(row, reader)
    assert pictures
    embeddings = np.stack([view.embedding for view in pictures.views])
    tokens = [learner.token(view.token) for view in pictures.views]
    verdicts = learner.head.classify(embeddings, tokens)
    settled = sum(v.label != entry.label and not v.is_question for v in verdicts)
    if 2 * settled > len(verdicts):
        return None
    doubts = sum(v.label != entry.label or v.confidence < _DOUBTFUL for v in verdicts)
    if needs_a_label(doubts, len(verdicts)):
        return replace(entry, reason="doubtful", similar=suspicion.similar)
    if suspicion.is_apart:
        return replace(entry, reason="own_cluster", similar=suspicion.similar)
    return None
