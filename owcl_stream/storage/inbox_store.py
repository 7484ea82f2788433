"""The inbox's tables. Changes to a sighting that is still in view are buffered in memory."""

import time
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from owcl_stream.domain.lessons import Sample
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.storage.store import Store, as_json, row

# A thing in view is reported each second, and its views keep being replaced by better ones.
_SAVE_EVERY_S = 600
_MAX_GROUP_IDS = 20_000


class Answer(msgspec.Struct, frozen=True):
    """The record that a lesson answered a sighting."""

    lesson: str
    left_out: list[str]  # views, which wait for an answer of their own


class InboxStore:
    """Writes a sighting when it begins, gains a view or ends, and otherwise every 10 minutes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[str, tuple[SightingInfo, float]] = {}  # each with when it is due

    def sightings(self) -> list[SightingInfo]:
        """The sightings, in the order in which they were first seen."""
        saved = self._store.decoded(SightingInfo, "SELECT json FROM sightings ORDER BY rowid")
        return [self._unsaved.get(sighting.id, (sighting,))[0] for sighting in saved]

    def answers(self) -> dict[str, list[Answer]]:
        """The answers to each sighting, the earliest first."""
        found = defaultdict(list)
        for id, text in self._store.run("SELECT sighting, json FROM answers ORDER BY rowid"):
            found[id].append(msgspec.json.decode(text, type=Answer))
        return found

    def evicted(self) -> int:
        return self._store.run("SELECT evicted FROM inbox")[0][0]

    def put(self, sighting: SightingInfo, views: dict[str, Sample]) -> None:
        """Add or update a sighting. `views` must hold all of its views that are not stored."""
        self._store.unsaved_views |= views
        try:
            saved = self._saved_views(sighting.id)
            if sighting.ended or len(sighting.views) > len(saved):
                with self._store.transaction():
                    self._write(sighting)
                self._unsaved.pop(sighting.id, None)
            else:
                due = self._unsaved.get(sighting.id, (None, time.monotonic() + _SAVE_EVERY_S))[1]
                self._unsaved[sighting.id] = sighting, due
        finally:
            self._release_views()

    def scene(self, sighting: str) -> bytes | None:
        """A JPEG of a frame that the sighting was in."""
        found = self._store.run("SELECT image FROM scenes WHERE sighting = ?", sighting)
        return found[0][0] if found else None

    def has_scene(self, sighting: str) -> bool:
        return bool(self._store.run("SELECT 1 FROM scenes WHERE sighting = ?", sighting))

    def put_scene(self, sighting: SightingInfo, image: bytes) -> None:
        with self._store.transaction():
            self._write(sighting)
            self._store.run("REPLACE INTO scenes VALUES (?, ?)", sighting.id, image)

    def save(self, only_due: bool = False) -> None:
        now = time.monotonic()
        for sighting, due in list(self._unsaved.values()):
            if now >= due or not only_due:
                with self._store.transaction():
                    self._write(sighting)
                self.release([sighting.id])

    def add_answer(self, sighting: SightingInfo, answer: Answer) -> None:
        """Store a sighting with an answer to it. Call it within a transaction."""
        self._write(sighting)
        self._store.run("INSERT INTO answers VALUES (?, ?)", sighting.id, as_json(answer))

    def delete(self, sightings: Iterable[str], unanswered: int = 0) -> None:
        """Delete sightings. Call it within a transaction, and call `release` after that."""
        for id in sightings:
            self._store.run("DELETE FROM sightings WHERE id = ?", id)
        if unanswered:
            self._store.run("UPDATE inbox SET evicted = evicted + ?", unanswered)

    def erase(self, sightings: Iterable[SightingInfo]) -> None:
        """Like `delete`, but a sighting in view keeps its row, so that it is not stored again.

        Every scene is deleted, as any may show what is erased.
        """
        self._store.run("DELETE FROM scenes")
        for sighting in sightings:
            if sighting.ended:
                self.delete([sighting.id])
            else:
                self._write(msgspec.structs.replace(sighting, views=[]))
        self._store.prune_other_embeddings()

    def release(self, sightings: Iterable[str]) -> None:
        """Free the buffered copies of sightings that have been saved, deleted or erased."""
        for id in sightings:
            self._unsaved.pop(id, None)
        self._release_views()

    def remember_groups(self, groups: dict[str, list[str]]) -> None:
        """Store each group's sightings, so that its id keeps its meaning when it grows."""
        with self._store.transaction():
            for id, sightings in groups.items():
                self._store.run(
                    "INSERT OR IGNORE INTO groups VALUES (?, ?)", id, as_json(sightings)
                )
            oldest = "SELECT rowid FROM groups ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            self._store.run(f"DELETE FROM groups WHERE rowid IN ({oldest})", _MAX_GROUP_IDS)

    def group(self, id: str) -> list[str] | None:
        found = self._store.decoded(list[str], "SELECT json FROM groups WHERE id = ?", id)
        return found[0] if found else None

    def _saved_views(self, sighting: str) -> set[str]:
        return {
            id for (id,) in self._store.run("SELECT id FROM views WHERE sighting = ?", sighting)
        }

    def _write(self, sighting: SightingInfo) -> None:
        run, saved = self._store.run, self._saved_views(sighting.id)
        upsert = "INSERT INTO sightings VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET json = ?"
        run(upsert, sighting.id, text := as_json(sighting), text)
        for id in saved.difference(sighting.views):
            run("DELETE FROM views WHERE sighting = ? AND id = ?", sighting.id, id)
        for id in sighting.views:
            if id not in saved and (view := self._store.sample(id)):
                run("INSERT INTO views VALUES (?, ?, ?, ?, ?, ?)", id, sighting.id, *row(view))

    def _release_views(self) -> None:
        held = self._store.unsaved_views
        wanted = (id for sighting, _ in self._unsaved.values() for id in sighting.views)
        self._store.unsaved_views = {id: held[id] for id in wanted if id in held}
