"""What the store holds about the record: the answers to its sightings, and the last purge.

They are committed with their lessons, and outlast the sightings.
"""

import time

import msgspec

from owcl_stream.storage.record_tables import Naming
from owcl_stream.storage.store import Store, as_json


class RecordAnswer(msgspec.Struct, frozen=True):
    sighting: str
    lesson: str
    called: Naming | None  # the robot's verdict until then, if it had been reported
    view: str | None  # one that the lesson taught; the answer follows it if it is relabelled
    is_review: bool  # whether it counts towards the day's review


def add(store: Store, answer: RecordAnswer) -> None:
    """Call it within the lesson's transaction."""
    store.run("INSERT INTO record_answers VALUES (?)", as_json(answer))


def read(store: Store) -> list[RecordAnswer]:
    """All answers, the earliest first."""
    return store.decoded(RecordAnswer, "SELECT json FROM record_answers ORDER BY rowid")


def note_purge(store: Store) -> None:
    store.run("UPDATE inbox SET purged_at = ?", time.time())


def purged_at(store: Store) -> float:
    return store.run("SELECT purged_at FROM inbox")[0][0]
