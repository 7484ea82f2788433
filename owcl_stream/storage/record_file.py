"""The record's file: opening it, and keeping it within its limits.

The work comes in small transactions, because deleting overwrites, and an SD card writes slowly.
"""

import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import msgspec

from owcl_stream.domain.errors import DiskFull, OwclError, check_format, reason
from owcl_stream.domain.retention import Retention
from owcl_stream.storage.record_tables import FORMAT, RecordPictures, RecordRow, RecordTables
from owcl_stream.storage.state import State, private

_FILLED = 0.9  # of the size limit; the rest is for the journal of a transaction
_BYTES_PER_ROW = 1000  # of the size limit; a row takes about a quarter of that
_SPARE_BYTES = 64 * 2**20  # that the file does not grow into, so that lessons still have room
_PICTURES_PER_STEP, _ROWS_PER_STEP, _PAGES_PER_STEP = 16, 1024, 1024


class RecordFile:
    def __init__(self, state: State) -> None:
        self._state = state

    def exists(self) -> bool:
        return self._state.record.exists() and self._state.record.stat().st_size > 0

    def remove(self) -> None:
        for path in (self._state.record, self._state.record_journal):
            path.unlink(missing_ok=True)

    @contextmanager
    def open(self) -> Iterator[RecordTables]:
        """The tables, in one transaction. A damaged file is removed, as it holds no lessons."""
        path = self._state.record
        try:
            with closing(sqlite3.connect(private(path))) as db, db:
                tables = RecordTables(db)
                check_format(path, tables.pragma("user_version"), FORMAT)
                db.execute("BEGIN")
                yield tables
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if "is full" in str(error):
                raise DiskFull(path.parent) from None
            if isinstance(error, sqlite3.OperationalError):
                cause = f"{path} cannot be used: {reason(error)}"
                raise OwclError(cause, "check the disk, or delete that file", "failed") from None
            self.remove()
            cause = f"{path} was damaged ({reason(error)}), so the record starts anew"
            raise OwclError(cause, "check the disk", "damaged") from None

    def write(
        self, batch: Sequence[tuple[RecordRow, RecordPictures | None]], retention: Retention
    ) -> None:
        """Add sightings. Room is made first, so that they reuse the pages of the oldest."""
        incoming = sum(pictures.size for _, pictures in batch if pictures)
        with self.open() as tables:
            limit = self._max_bytes(retention)
            while _used_bytes(tables) + incoming > limit and _drop_oldest_pictures(tables):
                pass
            for sighting, pictures in batch:
                tables.put(sighting, pictures)
            while _shrink(tables, limit, retention):
                pass

    def trim(self, retention: Retention) -> bool:
        """Delete some of what is too old or too much. Returns whether there may be more."""
        with self.open() as tables:
            limit = self._max_bytes(retention)
            if expired := tables.oldest(_ROWS_PER_STEP, time.time() - retention.days * 86400):
                tables.delete(next(in_steps(tables, expired)))
                return True
            return _shrink(tables, limit, retention)

    def _max_bytes(self, retention: Retention) -> float:
        size, free = self._state.record.stat().st_size, shutil.disk_usage(self._state.folder).free
        return min(_FILLED * retention.mb * 1e6, size + max(free - _SPARE_BYTES, 0))


def in_steps(tables: RecordTables, ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """These sightings, in parts that are quick to delete."""
    pictured = tables.having_pictures(ids)
    for part, size in (
        (pictured, _PICTURES_PER_STEP),
        (list({*ids} - {*pictured}), _ROWS_PER_STEP),
    ):
        yield from (part[start : start + size] for start in range(0, len(part), size))


def _shrink(tables: RecordTables, limit: float, retention: Retention) -> bool:
    """One step towards the size limit. Pictures go before rows, which are far smaller."""
    if (excess := tables.count() - int(retention.mb * 1e6 / _BYTES_PER_ROW)) > 0:
        tables.delete(next(in_steps(tables, tables.oldest(min(excess, _ROWS_PER_STEP)))))
        return True
    if _used_bytes(tables) > limit:
        if _drop_oldest_pictures(tables):
            return True
        tables.delete(oldest := tables.oldest(_PICTURES_PER_STEP))
        return bool(oldest)
    pages = tables.pragma("page_count") - int(limit) // tables.pragma("page_size")
    for _ in range(min(pages, _PAGES_PER_STEP)):
        tables.db.execute("PRAGMA incremental_vacuum(1)").fetchall()
    return pages > _PAGES_PER_STEP


def _drop_oldest_pictures(tables: RecordTables) -> bool:
    tables.delete_pictures(oldest := tables.oldest_pictures(_PICTURES_PER_STEP // 4))
    return bool(oldest)


def _used_bytes(tables: RecordTables) -> int:
    pages = tables.pragma("page_count") - tables.pragma("freelist_count")
    return pages * tables.pragma("page_size")
