"""Checking a store without changing it, whether or not a learner is writing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from owcl_stream.domain.errors import OwclError, check_format, reason
from owcl_stream.domain.lessons import Lesson
from owcl_stream.storage.schema import FORMAT
from owcl_stream.storage.store import Setup

Row = TypeVar("Row")


class DamagedStore(OwclError):
    """A damaged store. The caller adds the hint, which differs for a state and a backup."""


@dataclass(frozen=True)
class StoreSummary:
    format: int
    setup: Setup
    lessons: int
    sightings: int


@contextmanager
def reading(store: Path) -> Iterator[sqlite3.Connection]:
    # A writable connection would merge a crash's write-ahead log into the store. A read-only one
    # would create a log where there is none, and leave it behind.
    mode = "ro" if Path(f"{store}-wal").exists() else "rw"
    try:
        with closing(sqlite3.connect(f"{store.as_uri()}?mode={mode}", uri=True)) as db:
            yield db
    except sqlite3.OperationalError as error:
        if not str(error).startswith(("no such", "Could not decode", "unsupported file")):
            raise OwclError(
                f"{store} cannot be read: {reason(error)}",
                "check the disk and the permissions",
                "failed",
            ) from None
        raise DamagedStore(reason(error)) from None
    except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedStore(reason(error)) from None


def check(store: Path) -> StoreSummary | None:
    """Read every page and every lesson. Returns None if the store has not been set up."""
    if not store.stat().st_size:
        return None
    with reading(store) as db:
        db.execute("BEGIN")
        ((version,),) = db.execute("PRAGMA user_version")
        check_format("the store", version, FORMAT)
        ((verdict,),) = db.execute("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise DamagedStore(verdict.splitlines()[-1])
        if not version:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise DamagedStore("it has no format number")
            return None
        setups, lessons = _decoded(db, "setup", Setup), _decoded(db, "lessons", Lesson)
        ((sightings,),) = db.execute("SELECT count(*) FROM sightings")
    if not setups:
        raise DamagedStore("it names no bundle")
    return StoreSummary(version, setups[0], len(lessons), sightings)


def lessons(store: Path) -> list[Lesson]:
    with reading(store) as db:
        return _decoded(db, "lessons", Lesson)


def _decoded(db: sqlite3.Connection, table: str, kind: type[Row]) -> list[Row]:
    rows = db.execute(f"SELECT json FROM {table}")
    return [msgspec.json.decode(text, type=kind) for (text,) in rows]
