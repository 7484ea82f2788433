"""The store: one SQLite database with the log of lessons, their samples and the inbox."""

import shutil
import socket
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import DiskFull, OwclError, reason
from owcl_stream.domain.lessons import Lesson, Sample, as_blob
from owcl_stream.head.base import DEFAULT_STRICTNESS, Kind
from owcl_stream.runtime.bundle import Bundle, Manifest
from owcl_stream.sources.logins import without_secrets

FORMAT = 2
_LEAST_ROOM = 2**16  # bytes, that SQLite needs to open a store at all
_SAMPLE = "embedding BLOB NOT NULL, file TEXT, image BLOB"
_TABLES = (
    "setup (json TEXT NOT NULL)",
    "lessons (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    f"samples (id TEXT PRIMARY KEY, {_SAMPLE})",
    "sightings (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    "views (id TEXT NOT NULL, sighting TEXT NOT NULL REFERENCES sightings ON DELETE CASCADE, "
    f"{_SAMPLE}, UNIQUE (sighting, id), UNIQUE (id, sighting))",
    "groups (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    # Embeddings by other bundles than the one in use; see `migration`.
    "shelf (id TEXT, fingerprint TEXT, embedding BLOB NOT NULL, PRIMARY KEY (id, fingerprint))",
)
# A new store is made in format 1 and then upgraded, so that there is one way to each format.
_TO_FORMAT_2 = (
    # The bundle of a sample's first embedding; NULL for the one in use.
    "ALTER TABLE samples ADD COLUMN taught_by TEXT",
    "UPDATE samples SET taught_by = (SELECT fingerprint FROM shelf WHERE shelf.id = samples.id "
    "AND embedding_id(shelf.embedding) = samples.id)",
    "UPDATE sightings SET json = without_secrets(json)",  # a source's name held its address's path
    "CREATE TABLE answers (sighting TEXT NOT NULL REFERENCES sightings ON DELETE CASCADE, "
    "json TEXT NOT NULL)",
    "CREATE INDEX answers_by_sighting ON answers (sighting)",
    # The ids under which another robot's copy of a stored picture has come.
    "CREATE TABLE copies (id TEXT PRIMARY KEY, sample TEXT NOT NULL)",
    "CREATE TABLE inbox (evicted INTEGER NOT NULL)",
    "INSERT INTO inbox VALUES (0)",
    "PRAGMA user_version = 2",
)
_ADD_SAMPLE = (
    "INSERT INTO samples VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET embedding = "
    "excluded.embedding, file = coalesce(file, excluded.file), image = coalesce(image, "
    "excluded.image), taught_by = coalesce(taught_by, excluded.taught_by) "
    "WHERE NOT length(embedding)"
)
_BUSY_TIMEOUT_MS = 5000


class Setup(msgspec.Struct, frozen=True):
    """What a state remembers of itself."""

    origin: str
    bundle_folder: str
    manifest: Manifest
    head: Kind
    head_version: int
    strictness: float = DEFAULT_STRICTNESS
    name: str | None = None  # the robot's
    fleet_images: bool = True  # whether pictures go to a fleet, or embeddings alone

    @property
    def robot(self) -> str:
        return self.name or socket.gethostname()

    @property
    def bundle(self) -> Bundle:
        return Bundle(Path(self.bundle_folder), self.manifest)

    def check_bundle(self, opened: Bundle) -> None:
        """For a program that outlives a migration, whose embeddings would mean nothing."""
        if opened.manifest.fingerprint != self.manifest.fingerprint:
            raise OwclError(
                f"the state has moved to {self.bundle_folder}", "open it again", "conflict"
            )


class Store:
    def __init__(self, path: Path, as_it_lies: bool = False) -> None:
        """`as_it_lies` only reads, and leaves out the write-ahead log, so it needs no room."""
        self._path = path
        self.unsaved_views: dict[str, Sample] = {}  # see `InboxStore`
        self.foreign_samples: dict[str, Sample] = {}  # another state's, which a purge compares with
        if (
            not path.stat().st_size and path.with_name("head.npz").exists()
        ):  # SQLite would start anew
            raise self._damaged("it is empty")
        address = path.absolute().as_uri() + "?immutable=1" * as_it_lies
        with self._explained():
            self._db = sqlite3.connect(
                address, uri=True, isolation_level=None, check_same_thread=False
            )
        if (found := self._format()) > FORMAT:
            raise OwclError(f"{path} has the newer format {found}", "upgrade owcl", "newer_format")
        for pragma in ("synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            self.run(f"PRAGMA {pragma}")

    def close(self) -> None:
        self._db.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._explained():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on the disk when it ends."""
        self.run("BEGIN IMMEDIATE")
        with self._explained(), self._db:
            yield

    def create(self, setup: Setup) -> None:
        if self.run("SELECT 1 FROM sqlite_master"):
            raise self._damaged("it has no format number")
        self.run("PRAGMA journal_mode = WAL")
        with self.transaction():
            for table in _TABLES:
                self.run(f"CREATE TABLE {table}")
            self.run("INSERT INTO setup VALUES (?)", as_json(setup))
            self._to_format_2()

    def upgrade(self) -> None:
        """Bring an older store to this format. Lessons and the setup can be read without."""
        if self._format() == 1 and (setup := self.setup()):
            with self.transaction():
                self._to_format_2()
                # The head's file was fitted to only some of each class, and is out of date.
                self.set_setup(msgspec.structs.replace(setup, head_version=setup.head_version + 1))

    def _to_format_2(self) -> None:
        self._db.create_function("embedding_id", 1, _embedding_id)
        self._db.create_function("without_secrets", 1, _without_secrets)
        for statement in _TO_FORMAT_2:
            self.run(statement)

    def setup(self) -> Setup | None:
        return self.decoded(Setup, "SELECT json FROM setup")[0] if self._format() else None

    def set_setup(self, setup: Setup) -> None:
        self.run("UPDATE setup SET json = ?", as_json(setup))

    def is_empty(self) -> bool:
        return not self.run("SELECT 1 FROM lessons UNION ALL SELECT 1 FROM sightings LIMIT 1")

    def lessons(self) -> list[Lesson]:
        return self.decoded(Lesson, "SELECT json FROM lessons")

    def add(self, lessons: Iterable[Lesson], samples: Iterable[Sample]) -> None:
        """A sample that is there already stays as it is, unless it has no embedding."""
        for lesson in lessons:
            self.run("INSERT INTO lessons VALUES (?, ?)", lesson.id, as_json(lesson))
        for sample in samples:
            self.run(_ADD_SAMPLE, sample.id, *row(sample), sample.foreign and sample.foreign[0])
            if sample.foreign:
                self.run("INSERT OR IGNORE INTO shelf VALUES (?, ?, ?)", sample.id, *sample.foreign)

    def is_embedded(self, sample: str) -> bool:
        return bool(self.run("SELECT 1 FROM samples WHERE id = ? AND length(embedding)", sample))

    def add_copies(self, copies: dict[str, str]) -> None:
        for id, sample in copies.items():
            self.run("REPLACE INTO copies VALUES (?, ?)", id, sample)

    def copies(self) -> dict[str, str]:
        """The stored sample, by the id of each copy of it."""
        return dict(self.run("SELECT id, sample FROM copies"))

    def erase(self, samples: Iterable[str]) -> None:
        for sample in samples:
            self.run("DELETE FROM samples WHERE id = ?", sample)
            self.run("DELETE FROM shelf WHERE id = ?", sample)

    def set_aside(self) -> list[str]:
        """The samples that have no embedding by the bundle in use."""
        return [id for (id,) in self.run("SELECT id FROM samples WHERE NOT length(embedding)")]

    def prune_shelf(self) -> None:
        """Delete the embeddings of views that an interrupted migration has left."""
        self.run("DELETE FROM shelf WHERE id NOT IN (SELECT id FROM samples)")

    def truncate_log(self, may_wait: bool = False) -> bool:
        """Clear the write-ahead log, which holds what was erased. False if a reader prevents it."""
        self.run(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS * may_wait}")
        try:
            return not self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        finally:
            self.run(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_MS}")

    def embeddings(self, samples: Sequence[str]) -> Floats:
        """Of samples, or of views in the inbox."""
        return np.stack([as_embedding(self._find("embedding", id)[0][0]) for id in samples])

    def sample(self, id: str) -> Sample | None:
        """A sample, or a view in the inbox."""
        for found in self._find("embedding, image, file", id):
            return Sample(as_embedding(found[0]), found[1], found[2], id)
        return None

    def outside_writes(self) -> int:
        """A number that changes when another connection has written."""
        return self.run("PRAGMA data_version")[0][0]

    def decoded(self, kind: Any, statement: str, *values: object) -> list[Any]:
        with self._explained():
            return [
                msgspec.json.decode(text, type=kind) for (text,) in self.run(statement, *values)
            ]

    def _find(self, columns: str, id: str) -> list[Any]:
        both = (f"SELECT {columns} FROM {table} WHERE id = ?" for table in ("views", "samples"))
        found = self.run(" UNION ALL ".join(both) + " LIMIT 1", id, id)
        view = None if found else self.unsaved_views.get(id) or self.foreign_samples.get(id)
        return [(as_blob(view.embedding), view.image, view.file)] if view else found

    def _format(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if type(error) is sqlite3.DatabaseError:  # it is damaged, and writing would add to that
                with suppress(sqlite3.Error):
                    self._db.execute("PRAGMA query_only = ON")
            elif "is full" in str(error) or shutil.disk_usage(self._path).free < _LEAST_ROOM:
                raise DiskFull(self._path.parent) from None
            raise self._damaged(reason(error)) from None

    def _damaged(self, cause: str) -> OwclError:
        return OwclError(
            f"{self._path} cannot be used: {cause}",
            "check the disk, or use `owcl restore` with a backup",
            "damaged",
        )


def read_setup(path: Path) -> Setup | None:
    """None if there is no store yet. Safe beside a running learner."""
    if not path.exists():
        return None
    try:
        with closing(Store(path)) as store:
            return store.setup()
    except DiskFull:
        with closing(Store(path, as_it_lies=True)) as store:
            return store.setup()


def _embedding_id(blob: bytes) -> str:
    return Sample(as_embedding(blob)).id


def _without_secrets(sighting: str) -> str:
    fields = msgspec.json.decode(sighting)
    return as_json(fields | {"source": without_secrets(fields["source"])})


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def as_embedding(blob: bytes) -> Floats:
    return np.frombuffer(blob, "<f4")


def row(sample: Sample) -> tuple[bytes, str | None, bytes | None]:
    return as_blob(sample.embedding), sample.file, sample.image
