"""The tables of the record of sightings. Its file and its buffer in memory each have a set."""

import itertools
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Floats, unit
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.embeddings import as_embedding
from owcl_stream.domain.examples import Status
from owcl_stream.domain.lessons import Sample
from owcl_stream.head import neighbours
from owcl_stream.storage.sample_scenes import scene_id
from owcl_stream.storage.store import as_json, row

FORMAT = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
-- In the order of listing, so that a filter reads one run of small rows.
CREATE TABLE sightings (
    last_seen REAL NOT NULL, id TEXT NOT NULL UNIQUE, first_seen REAL NOT NULL,
    source TEXT NOT NULL, first_frame INTEGER NOT NULL, last_frame INTEGER NOT NULL,
    frames INTEGER NOT NULL, confidence REAL NOT NULL, called TEXT NOT NULL, zones TEXT NOT NULL,
    PRIMARY KEY (last_seen, id)) WITHOUT ROWID;
CREATE TABLE namings (called TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE pictures (
    sighting TEXT PRIMARY KEY REFERENCES sightings (id) ON DELETE CASCADE,
    fingerprint TEXT NOT NULL, scene TEXT, box TEXT NOT NULL,
    mean BLOB NOT NULL, sketches BLOB NOT NULL);
CREATE INDEX pictures_by_scene ON pictures (scene);
CREATE TABLE views (
    id TEXT NOT NULL, sighting TEXT NOT NULL REFERENCES pictures ON DELETE CASCADE,
    embedding BLOB NOT NULL, file TEXT, image BLOB, token BLOB,
    UNIQUE (sighting, id), UNIQUE (id, sighting));
CREATE TABLE scenes (id TEXT PRIMARY KEY, image BLOB NOT NULL);
CREATE TRIGGER unused_scene AFTER DELETE ON pictures BEGIN
    DELETE FROM scenes WHERE id = old.scene
    AND NOT EXISTS (SELECT 1 FROM pictures WHERE scene = old.scene);
END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_AMONG = "IN (SELECT value FROM json_each(?))"


class Naming(msgspec.Struct, frozen=True, array_like=True):
    """A verdict or an answer. The class's id lets it follow a rename or a merge."""

    status: Status
    class_id: str | None = None
    label: str | None = None  # at the time


_NAMING = msgspec.json.Decoder(Naming)


class RecordRow(msgspec.Struct, frozen=True):
    """A recorded sighting without its pictures. The fields are in the order of the columns."""

    last_seen: float
    id: str
    first_seen: float
    source: str
    first_frame: int
    last_frame: int
    frames: int
    confidence: float
    called: Naming
    zones: list[str]


@dataclass(frozen=True)
class RecordPictures:
    fingerprint: str  # of the bundle that embedded the views
    views: list[Sample]  # the most typical first
    scene: bytes | None = None
    box: Box | None = None

    @property
    def size(self) -> int:
        """About the bytes that they take in the file."""
        views = sum(len(view.image or b"") + 2 * view.embedding.nbytes for view in self.views)
        return views + len(self.scene or b"")


@dataclass(frozen=True)
class PictureIds:
    views: list[str]
    scene: str | None = None
    box: Box | None = None


@dataclass(frozen=True)
class NamingFilter:
    """The sightings with one of these namings, except where an answer decides."""

    namings: Collection[Naming]
    answered: dict[str, bool]  # by sighting


@dataclass(frozen=True)
class RecordFilter:
    names: list[NamingFilter] = field(default_factory=list)  # all must match
    source: str | None = None
    zone: str | None = None
    since: float | None = None
    until: float | None = None
    before: tuple[float, str] | None = None  # the `last_seen` and id at which a page ended
    only: Collection[str] | None = None  # these two are sightings
    without: Collection[str] = ()

    def as_sql(self) -> tuple[str, list[object]]:
        terms: list[tuple[Any, ...]] = [(f"id NOT {_AMONG}", as_json(list(self.without)))]
        for names in self.names:
            namings = as_json(list(map(as_json, names.namings)))
            matching = as_json([id for id, matches in names.answered.items() if matches])
            term = f"(called {_AMONG} AND +id NOT {_AMONG} OR +id {_AMONG})"
            terms.append((term, namings, as_json(list(names.answered)), matching))
        if self.only is not None:
            terms.append((f"id {_AMONG}", as_json(list(self.only))))
        if self.source is not None:
            terms.append(("source = ?", self.source))
        if self.zone is not None:  # the first test is the quick one
            term = "instr(zones, ?) AND ? IN (SELECT value FROM json_each(zones))"
            terms.append((term, as_json(self.zone), self.zone))
        if self.since is not None:
            terms.append(("last_seen >= ?", self.since))
        if self.until is not None:
            terms.append(("first_seen <= ?", self.until))
        if self.before:
            terms.append(("(last_seen, id) < (?, ?)", *self.before))
        values = [value for term in terms for value in term[1:]]
        return " AND ".join(term[0] for term in terms), values


class RecordTables:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        for pragma in ("secure_delete = ON", "foreign_keys = ON", "temp_store = MEMORY"):
            db.execute(f"PRAGMA {pragma}")
        if not self.pragma("user_version"):
            db.executescript(_SCHEMA)

    def pragma(self, name: str) -> int:
        return self.db.execute(f"PRAGMA {name}").fetchone()[0]

    def put(self, sighting: RecordRow, pictures: RecordPictures | None) -> None:
        """Add or update a sighting. With no pictures, it keeps those that it has."""
        *values, called, zones = msgspec.structs.astuple(sighting)
        changes = (f"{name} = excluded.{name}" for name in RecordRow.__struct_fields__[2:])
        self.db.execute(
            "INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
            f"DO UPDATE SET last_seen = excluded.last_seen, {', '.join(changes)}",
            (*values, as_json(called), as_json(zones)),
        )
        self.db.execute("INSERT OR IGNORE INTO namings VALUES (?)", [as_json(called)])
        if pictures:
            self._put_pictures(sighting.id, pictures)

    def _put_pictures(self, id: str, pictures: RecordPictures) -> None:
        self.delete_pictures([id])
        embeddings = np.stack([view.embedding for view in pictures.views])
        mean, sketches = unit(unit(embeddings).mean(axis=0)), neighbours.sketch(embeddings)
        blobs = (array.astype("<f2").tobytes() for array in (mean, sketches))
        scene = scene_id(pictures.scene) if pictures.scene else None
        values = id, pictures.fingerprint, scene, as_json(pictures.box), *blobs
        self.db.execute("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)", values)
        if scene:
            self.db.execute("INSERT OR IGNORE INTO scenes VALUES (?, ?)", (scene, pictures.scene))
        views = ((view.id, id, *row(view)) for view in pictures.views)
        self.db.executemany("INSERT INTO views VALUES (?, ?, ?, ?, ?, ?)", views)

    def rows(self, ids: Iterable[str]) -> list[RecordRow]:
        return self._rows(f"id {_AMONG}", [as_json(list(ids))])

    def page(self, matching: RecordFilter, limit: int) -> list[RecordRow]:
        where, values = matching.as_sql()
        return self._rows(f"{where} ORDER BY last_seen DESC, id DESC LIMIT ?", [*values, limit])

    def ids(self, matching: RecordFilter) -> list[str]:
        where, values = matching.as_sql()
        return self._column(f"SELECT id FROM sightings WHERE {where}", values)

    def namings(self) -> list[Naming]:
        """Every verdict that a sighting has had."""
        texts = self._column("SELECT called FROM namings")
        return [msgspec.json.decode(text, type=Naming) for text in texts]

    def picture_ids(self, id: str) -> PictureIds | None:
        select = "SELECT scene, box FROM pictures WHERE sighting = ?"
        for scene, box in self.db.execute(select, [id]):
            views = self._column("SELECT id FROM views WHERE sighting = ? ORDER BY rowid", [id])
            return PictureIds(views, scene, msgspec.json.decode(box, type=Box) if scene else None)
        return None

    def pictures(self, id: str) -> RecordPictures | None:
        select = "SELECT fingerprint, box, image FROM pictures LEFT JOIN scenes ON id = scene"
        for fingerprint, box, scene in self.db.execute(f"{select} WHERE sighting = ?", [id]):
            select = "SELECT embedding, image, file, id, token FROM views WHERE sighting = ?"
            views = [
                Sample(as_embedding(embedding), image, file, view, token=token)
                for embedding, image, file, view, token in self.db.execute(
                    f"{select} ORDER BY rowid", [id]
                )
            ]
            box = msgspec.json.decode(box, type=Box) if scene else None
            return RecordPictures(fingerprint, views, scene, box)
        return None

    def image(self, id: str) -> bytes | None:
        """The JPEG of a view or a scene."""
        view, scene = (f"SELECT image FROM {table} WHERE id = ?" for table in ("views", "scenes"))
        return next(iter(self._column(f"{view} UNION ALL {scene} LIMIT 1", [id, id])), None)

    def view(self, id: str, fingerprint: str) -> Sample | None:
        """A sighting's view, if this bundle embedded it."""
        for sighting in self._column("SELECT sighting FROM views WHERE id = ? LIMIT 1", [id]):
            if (pictures := self.pictures(sighting)) and pictures.fingerprint == fingerprint:
                return next(view for view in pictures.views if view.id == id)
        return None

    def with_pictures(self, matching: RecordFilter, fingerprint: str) -> list[RecordRow]:
        """The sightings that have views by this bundle."""
        where, values = matching.as_sql()
        own = "id IN (SELECT sighting FROM pictures WHERE fingerprint = ?)"
        return self._rows(f"{own} AND {where}", [fingerprint, *values])

    def means(self, ids: Iterable[str]) -> Iterator[tuple[str, Floats]]:
        """Each sighting's mean embedding (D,), of unit length."""
        select = f"SELECT sighting, mean FROM pictures WHERE sighting {_AMONG}"
        for id, blob in self.db.execute(select, [as_json(list(ids))]):
            yield id, np.frombuffer(blob, "<f2")

    def sketches(self, ids: Iterable[str]) -> Iterator[tuple[str, Floats]]:
        """The sketches (V, S) of each sighting's views."""
        select = f"SELECT sighting, sketches FROM pictures WHERE sighting {_AMONG}"
        for id, blob in self.db.execute(select, [as_json(list(ids))]):
            yield id, np.frombuffer(blob, "<f2").reshape(-1, neighbours.SIZE)

    def holding(self, views: Iterable[str]) -> list[str]:
        """The sightings that have any of these views."""
        select = f"SELECT DISTINCT sighting FROM views WHERE id {_AMONG}"
        return self._column(select, [as_json(list(views))])

    def oldest(self, limit: int, before: float = np.inf) -> list[str]:
        select = "SELECT id FROM sightings WHERE last_seen < ? ORDER BY last_seen LIMIT ?"
        return self._column(select, [before, limit])

    def oldest_pictures(self, limit: int = -1) -> list[str]:
        """The sightings that have pictures, in the order in which those were written."""
        return self._column("SELECT sighting FROM pictures ORDER BY rowid LIMIT ?", [limit])

    def having_pictures(self, ids: Iterable[str]) -> list[str]:
        select = f"SELECT sighting FROM pictures WHERE sighting {_AMONG}"
        return self._column(select, [as_json(list(ids))])

    def count(self) -> int:
        return self._column("SELECT count(*) FROM sightings")[0]

    def delete(self, ids: Iterable[str]) -> None:
        self.db.execute(f"DELETE FROM sightings WHERE id {_AMONG}", [as_json(list(ids))])

    def delete_pictures(self, ids: Iterable[str]) -> None:
        self.db.execute(f"DELETE FROM pictures WHERE sighting {_AMONG}", [as_json(list(ids))])

    def delete_scenes(self, limit: int) -> bool:
        """Delete some scenes. Returns whether there were any."""
        ids = as_json(self._column("SELECT id FROM scenes LIMIT ?", [limit]))
        self.db.execute(f"UPDATE pictures SET scene = NULL WHERE scene {_AMONG}", [ids])
        return self.db.execute(f"DELETE FROM scenes WHERE id {_AMONG}", [ids]).rowcount > 0

    def _rows(self, where: str, values: list[object]) -> list[RecordRow]:
        rows = self.db.execute(f"SELECT * FROM sightings WHERE {where}", values)
        fields = (
            (*first, _NAMING.decode(called), msgspec.json.decode(zones))
            for *first, called, zones in rows
        )
        return list(itertools.starmap(RecordRow, fields))

    def _column(self, statement: str, values: Iterable[object] = ()) -> list[Any]:
        return [value for (value,) in self.db.execute(statement, list(values))]
