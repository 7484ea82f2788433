"""Reading the record's buffer and its file as one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.lessons import Sample
from owcl_stream.storage.record_tables import (
    Naming,
    PictureIds,
    RecordFilter,
    RecordPictures,
    RecordRow,
    RecordTables,
)


@dataclass(frozen=True)
class RecordReader:
    """See `RecordTables`. What the buffer has of a sighting hides what the file has."""

    tables: list[RecordTables]  # the buffer's, and then the file's if it exists
    buffered: Collection[str]

    def rows(self, ids: Collection[str]) -> dict[str, RecordRow]:
        return {row.id: row for tables in reversed(self.tables) for row in tables.rows(ids)}

    def page(self, matching: RecordFilter, limit: int) -> list[RecordRow]:
        rows = [row for tables, own in self._each(matching) for row in tables.page(own, limit)]
        return sorted(rows, key=lambda row: (row.last_seen, row.id), reverse=True)[:limit]

    def with_pictures(self, matching: RecordFilter, fingerprint: str) -> list[RecordRow]:
        found = (tables.with_pictures(own, fingerprint) for tables, own in self._each(matching))
        return [row for rows in found for row in rows]

    def namings(self) -> set[Naming]:
        return {naming for tables in self.tables for naming in tables.namings()}

    def picture_ids(self, id: str) -> PictureIds:
        found = (tables.picture_ids(id) for tables in self.tables)
        return next(filter(None, found), PictureIds([]))

    def pictures(self, id: str) -> RecordPictures | None:
        return next(filter(None, (tables.pictures(id) for tables in self.tables)), None)

    def image(self, id: str) -> bytes | None:
        return next(filter(None, (tables.image(id) for tables in self.tables)), None)

    def view(self, id: str, fingerprint: str) -> Sample | None:
        return next(filter(None, (tables.view(id, fingerprint) for tables in self.tables)), None)

    def means(self, ids: Collection[str]) -> dict[str, Floats]:
        return {id: mean for tables in reversed(self.tables) for id, mean in tables.means(ids)}

    def sketches(self, ids: Collection[str]) -> dict[str, Floats]:
        return {id: own for tables in reversed(self.tables) for id, own in tables.sketches(ids)}

    def _each(self, matching: RecordFilter) -> Iterator[tuple[RecordTables, RecordFilter]]:
        memory, *files = self.tables
        yield memory, matching
        for tables in files:
            yield tables, replace(matching, without=[*matching.without, *self.buffered])
