"""The parts of the latest receipts that the log does not give, kept for answering retries."""

import msgspec

from owcl_stream.protocol.replies import Cleared, TaughtObject
from owcl_stream.storage.store import Store, as_json

_MAX_RECEIPTS = 256


class BatchOutcome(msgspec.Struct, frozen=True, omit_defaults=True):
    """See `replies.Learned`."""

    skipped: list[str] = []
    objects: list[TaughtObject] = []
    copies: int = 0
    cleared: list[Cleared] = []


def put(store: Store, lesson: str, outcome: BatchOutcome) -> None:
    """Call it within a transaction."""
    if outcome != BatchOutcome():
        store.run("REPLACE INTO receipts VALUES (?, ?)", lesson, as_json(outcome))
        oldest = "SELECT rowid FROM receipts ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        store.run(f"DELETE FROM receipts WHERE rowid IN ({oldest})", _MAX_RECEIPTS)


def get(store: Store, lesson: str) -> BatchOutcome:
    found = store.decoded(BatchOutcome, "SELECT json FROM receipts WHERE lesson = ?", lesson)
    return found[0] if found else BatchOutcome()


def erase(store: Store) -> None:
    """Delete them all, as they name files. Call it within a purge's transaction."""
    store.run("DELETE FROM receipts")
