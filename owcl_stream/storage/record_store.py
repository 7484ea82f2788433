"""The record of sightings: a buffer in memory, which is written to its file in batches."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.retention import Retention
from owcl_stream.storage.record_file import RecordFile, in_steps
from owcl_stream.storage.record_reader import RecordReader
from owcl_stream.storage.record_tables import RecordPictures, RecordRow, RecordTables
from owcl_stream.storage.state import State

_SAVE_EVERY_S = 60  # for sightings that have ended, and once for each that stays in view
_REFRESH_EVERY_S = 600  # for the last-seen times of those in view, and for deleting old ones
_MAX_SILENCE_S = 120  # after which a sighting counts as ended, as inference may have been killed
_MAX_BATCH_BYTES, _MAX_BATCH = 4_000_000, 1024
_SCENES_PER_STEP = 64


@dataclass
class _Buffered:
    began_at: float  # these times are monotonic
    updated_at: float = 0.0
    ended: bool = False
    is_saved: bool = False  # with its pictures
    size: int = 0  # of those


class RecordStore:
    """The caller holds the store's lock. The buffer's version of a sighting is the newer one."""

    def __init__(self, state: State) -> None:
        self.keep_alive: Callable[[], None] = lambda: None  # is called during a long erasure
        self._file = RecordFile(state)
        self._memory = RecordTables(sqlite3.connect(":memory:", check_same_thread=False))
        self._buffered: dict[str, _Buffered] = {}
        self._save_at, self._refresh_at = time.monotonic() + _SAVE_EVERY_S, 0.0
        self._is_trimming = False
        self._spent_bytes, self._spent_at = 0.0, time.monotonic()

    def put(self, row: RecordRow, pictures: RecordPictures | None, ended: bool) -> None:
        try:
            with self._memory.db:
                self._memory.put(row, pictures)
        except (sqlite3.IntegrityError, OverflowError):
            raise OwclError(f"the sighting {row.id} has a time or a count out of range") from None
        buffered = self._buffered.setdefault(row.id, _Buffered(time.monotonic()))
        buffered.updated_at, buffered.ended = time.monotonic(), ended
        buffered.size = pictures.size if pictures else buffered.size

    def is_in_view(self, id: str) -> bool:
        return id in self._buffered and not self._buffered[id].ended

    def buffered(self, id: str) -> RecordRow | None:
        return next(iter(self._memory.rows([id])), None)

    @contextmanager
    def reading(self) -> Iterator[RecordReader]:
        with ExitStack() as stack:
            on_disk = [stack.enter_context(self._file.open())] if self._file.exists() else []
            yield RecordReader([self._memory, *on_disk], self._buffered.keys())

    def maintain(self, retention: Retention) -> bool:
        """Do a step of the writing and deleting that is due. Returns whether more is due."""
        now = time.monotonic()
        if is_refresh := now >= self._refresh_at:
            self._refresh_at, self._is_trimming = now + _REFRESH_EVERY_S, True
            if not retention.is_on:
                self._file.remove()
        if self._is_trimming:
            self._is_trimming = False  # also if it fails
            self._is_trimming = self._file.exists() and self._file.trim(retention)
        ended = [each.size for each in self._buffered.values() if each.ended]
        is_full = sum(ended) >= min(_MAX_BATCH_BYTES, retention.mb * 2e4) or ended[_MAX_BATCH:]
        if is_refresh or now >= self._save_at or (ended and is_full):
            self._save_at = now + _SAVE_EVERY_S
            self._save(retention, with_times=is_refresh)
        return self._is_trimming

    def save_all(self, retention: Retention) -> None:
        """Write every sighting, as the pipeline stops."""
        for buffered in self._buffered.values():
            buffered.ended = True
        self._save(retention, with_times=False)

    def erase(self, sightings: list[str], pictures: list[str]) -> None:
        """Erase these sightings, the pictures of those, and every scene."""
        with self.reading() as reader:
            for tables in reader.tables:
                for delete, ids in ((tables.delete, sightings), (tables.delete_pictures, pictures)):
                    for part in in_steps(tables, ids):
                        delete(part)
                        self._commit(tables)
                while tables.delete_scenes(_SCENES_PER_STEP):
                    self._commit(tables)
                self._commit(tables)
        for id in sightings:
            self._buffered.pop(id, None)

    def erase_all(self) -> None:
        self._file.remove()
        self._release(list(self._buffered))

    def _commit(self, tables: RecordTables) -> None:
        tables.db.commit()
        self.keep_alive()

    def _save(self, retention: Retention, with_times: bool) -> None:
        now, batch = time.monotonic(), []
        for row in sorted(self._memory.rows(self._buffered), key=lambda row: row.last_seen):
            each = self._buffered[row.id]
            each.ended |= now - each.updated_at > _MAX_SILENCE_S
            if each.ended or (not each.is_saved and now - each.began_at >= _SAVE_EVERY_S):
                batch.append((row, self._affordable(self._memory.pictures(row.id), retention)))
                each.is_saved = True
            elif with_times and each.is_saved:
                batch.append((row, None))
        # If they cannot be written they are lost, as the buffer must not grow without bound.
        self._release([id for id, each in self._buffered.items() if each.ended])
        if batch and retention.is_on:
            self._file.write(batch, retention)

    def _affordable(
        self, pictures: RecordPictures | None, retention: Retention
    ) -> RecordPictures | None:
        """All the pictures while the writes stay within the size limit a day; then one view."""
        if not pictures:
            return None
        now, budget = time.monotonic(), retention.mb * 1e6
        repaid = budget * (now - self._spent_at) / 86400
        self._spent_bytes, self._spent_at = max(self._spent_bytes - repaid, 0), now
        if self._spent_bytes >= budget:
            return RecordPictures(pictures.fingerprint, pictures.views[:1])
        self._spent_bytes += pictures.size
        return pictures

    def _release(self, ids: list[str]) -> None:
        with self._memory.db:
            self._memory.delete(ids)
        for id in ids:
            del self._buffered[id]
