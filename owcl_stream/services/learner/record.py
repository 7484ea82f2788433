"""The record of every sighting: adding to it, and listing it."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from owcl_stream.domain import labels
from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.domain.errors import OwclError
from owcl_stream.head.diversity import most_unlike
from owcl_stream.protocol import replies, requests
from owcl_stream.services.learner import batches
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.namings import Namings, has_label
from owcl_stream.storage import record_answers
from owcl_stream.storage.record_reader import RecordReader
from owcl_stream.storage.record_tables import Naming, RecordFilter, RecordPictures, RecordRow

_Place = tuple[float, str]  # in a listing: a time or a score, and an id


class SightingRecord:
    def __init__(self, learner: Learner) -> None:
        self.version = requests.new_id()[:12]  # changes when a sighting begins, ends or is renamed
        self._learner, self._store = learner, learner.record
        self._namings: Namings | None = None

    @property
    def namings(self) -> Namings:
        known = self._learner.label_state
        if not (self._namings and self._namings.known is known):
            self._namings = Namings(known, record_answers.read(self._learner.store))
        return self._namings

    def put(self, sighting: requests.Sighting) -> None:
        learner, label = self._learner, sighting.label
        if not learner.setup.retention.is_on:
            return
        called = Naming(sighting.status, label and learner.label_state.class_named(label), label)
        earlier = self._store.buffered(sighting.id)
        if label and not called.class_id and earlier and earlier.called.label == label:
            called = earlier.called  # its class has been renamed or merged since it was last seen
        # A track keeps its early views, which may show what a purge has erased since.
        spans_purge = sighting.first_seen <= record_answers.purged_at(learner.store) <= time.time()
        if spans_purge and label and not called.class_id:
            return
        fields = (name for name in RecordRow.__struct_fields__ if name != "called")
        row = RecordRow(called=called, **{name: getattr(sighting, name) for name in fields})
        self._store.put(row, None if spans_purge else self._pictures(sighting), sighting.ended)
        if sighting.ended or not earlier or (earlier.called, earlier.zones) != (called, row.zones):
            self.version = requests.new_id()[:12]

    def listing(self, request: requests.ListSeen, words: Floats | None) -> replies.Seen:
        """`words` is the embedding of the request's text."""
        after = _place(request.cursor) if request.cursor else None
        with self._store.reading() as reader:
            matching = self._filter(request, reader)
            if words is None:
                rows = reader.page(replace(matching, before=after), request.limit + 1)
                found = [((row.last_seen, row.id), row) for row in rows]
            else:
                found = self._ranked(reader, matching, words)
                found = [(place, row) for place, row in found if not after or place < after]
            page = found[: request.limit]
            cursor = "{!r} {}".format(*page[-1][0]) if found[request.limit :] else None
            return self.reply([self.described(row, reader) for _, row in page], cursor)

    def reply(self, found: list[replies.SeenSighting], cursor: str | None = None) -> replies.Seen:
        setup = self._learner.setup
        return replies.Seen(found, cursor, setup.retention.is_on, bool(setup.manifest.text))

    def described(self, row: RecordRow, reader: RecordReader) -> replies.SeenSighting:
        namings, pictures = self.namings, reader.picture_ids(row.id)
        truth, answer = namings.truth(row.id, row.called), namings.answers.get(row.id)
        called = namings.called(row.id, row.called)
        return replies.SeenSighting(
            id=row.id,
            source=row.source,
            first_frame=row.first_frame,
            last_frame=row.last_frame,
            frames=row.frames,
            first_seen=row.first_seen,
            last_seen=row.last_seen,
            ended=not self._store.is_in_view(row.id),
            views=pictures.views,
            scene=pictures.scene,
            box=pictures.box,
            status=truth.status,
            label=truth.label,
            called=called.label,
            confidence=row.confidence if called.label else 0.0,
            zones=row.zones,
            answer=answer.kind if answer else None,
            lesson=answer.lesson if answer else None,
        )

    def images(self, ids: Iterable[str]) -> dict[str, bytes]:
        with self._store.reading() as reader:
            return {id: image for id in ids if (image := reader.image(id))}

    def oldest_time(self) -> float:
        """Sightings before this are not listed, even if no pipeline has run to delete them."""
        return time.time() - self._learner.setup.retention.days * 86400

    def _pictures(self, sighting: requests.Sighting) -> RecordPictures | None:
        setup = self._learner.setup
        views = list({view.id: view for view in batches.samples(sighting.views, setup)}.values())
        if not views:
            return None
        embeddings = np.stack([view.embedding for view in views])
        best = [views[at] for at in most_unlike(embeddings, requests.MAX_RECORDED_VIEWS)]
        scene = sighting.scene if sighting.box else None
        return RecordPictures(setup.manifest.fingerprint, best, scene, sighting.box)

    def _filter(self, request: requests.ListSeen, reader: RecordReader) -> RecordFilter:
        namings, recorded, names = self.namings, reader.namings(), []
        if request.label is not None:
            names.append(namings.filter(recorded, has_label(request.label), as_called=False))
        if request.called is not None:
            names.append(namings.filter(recorded, has_label(request.called), as_called=True))
        if request.status:
            names.append(namings.filter(recorded, lambda n: n.status == request.status, False))
        since = max(request.since or 0, self.oldest_time())
        zone = request.zone and labels.clean(request.zone)
        return RecordFilter(names, request.source, zone, since, request.until, only=request.ids)

    def _ranked(
        self, reader: RecordReader, matching: RecordFilter, words: Floats
    ) -> list[tuple[_Place, RecordRow]]:
        """The sightings that have pictures, by the cosine of their mean embedding with words."""
        rows = reader.with_pictures(matching, self._learner.setup.manifest.fingerprint)
        means, direction = reader.means([row.id for row in rows]), unit(words).astype(np.float32)
        found = [((float(means[row.id] @ direction), row.id), row) for row in rows]
        return sorted(found, key=lambda each: each[0], reverse=True)


def _place(cursor: str) -> _Place:
    try:
        number, id = cursor.split(" ")
        return float(number), id
    except ValueError:
        raise OwclError("the cursor is malformed", "send the one from the page before") from None
