"""The store: one SQLite database with the log of lessons, their samples and the inbox."""

import itertools
import shutil
import socket
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.embeddings import as_blob, as_embedding
from owcl_stream.domain.errors import DiskFull, OwclError, check_format, reason
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.lessons import Lesson, Sample, is_description
from owcl_stream.domain.retention import DEFAULT_DAYS, DEFAULT_MB, Retention
from owcl_stream.head.base import DEFAULT_STRICTNESS, Kind
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.runtime.bundle import Bundle, Manifest
from owcl_stream.storage import schema

_MIN_FREE_BYTES = 2**16  # SQLite needs this much free space to open a store
_ADD_SAMPLE = (
    "INSERT INTO samples (id, embedding, file, image, token, taught_by) VALUES (?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (id) DO UPDATE SET token = coalesce(token, excluded.token), embedding = "
    "excluded.embedding, file = coalesce(file, excluded.file), image = coalesce(image, "
    "excluded.image), taught_by = coalesce(taught_by, excluded.taught_by) "
    "WHERE NOT length(embedding)"
)
_BUSY_TIMEOUT_MS = 5000


class Setup(msgspec.Struct, frozen=True):
    """A state's settings."""

    origin: str
    bundle_folder: str
    manifest: Manifest
    head: Kind
    head_version: int
    strictness: float = DEFAULT_STRICTNESS
    name: str | None = None  # the robot's
    fleet_images: bool = True  # whether pictures go to a fleet, or embeddings alone
    mode: Mode = "centre"
    keep_days: float = DEFAULT_DAYS  # these two bound the record of past sightings
    keep_mb: float = DEFAULT_MB

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_days, self.keep_mb)

    @property
    def robot(self) -> str:
        return self.name or socket.gethostname()

    @property
    def bundle(self) -> Bundle:
        return Bundle(Path(self.bundle_folder), self.manifest)

    def changed(self, bundle: Bundle, **choices: Any) -> "Setup":
        """The setup with this bundle and these settings; its head version rises if they differ."""
        chosen = replace(self, **choices)
        if chosen.head == "pro-kt" and not bundle.manifest.has_classifier:
            chosen = replace(chosen, head="weighed")
        if chosen.mode == "objects" and not bundle.finder:
            cause = f"the state finds objects, but the bundle {bundle.folder} has no finder"
            raise OwclError(cause, "export it with --finder", "conflict")
        old, new = (m.finder and m.finder.fingerprint for m in (self.manifest, bundle.manifest))
        if self.mode == chosen.mode == "objects" and old != new and self.head_version:
            cause = f"the state was taught with another finder than that of {bundle.folder}"
            raise OwclError(cause, "export the bundle with the same --finder", "conflict")
        is_new = chosen != self or _head_inputs(bundle) != _head_inputs(self.bundle)
        folder, version = str(bundle.folder), self.head_version + is_new
        return replace(chosen, bundle_folder=folder, manifest=bundle.manifest, head_version=version)

    def check_bundle(self, opened: Bundle) -> None:
        """Refuse a program that was opened before a migration, as its embeddings are invalid."""
        if opened.manifest.fingerprint != self.manifest.fingerprint:
            raise OwclError(
                f"the state has moved to {self.bundle_folder}", "open it again", "conflict"
            )


def _head_inputs(bundle: Bundle) -> tuple[object, ...]:
    return bundle.manifest.fingerprint, bundle.settings, bundle.manifest.text


class Store:
    def __init__(self, path: Path, immutable: bool = False) -> None:
        """With `immutable`, it only reads and skips the write-ahead log, so a full disk is fine."""
        self._path = path
        self.unsaved_views: dict[str, Sample] = {}  # see `InboxStore`
        self.foreign_samples: dict[str, Sample] = {}  # another state's, for a purge to compare
        if not path.stat().st_size and path.with_name("head.npz").exists():
            raise self._damaged("it is empty")  # SQLite would start anew
        address = path.absolute().as_uri() + "?immutable=1" * immutable
        with self._translating_errors():
            self._db = sqlite3.connect(
                address, uri=True, isolation_level=None, check_same_thread=False
            )
        check_format(path, self._format(), schema.FORMAT)
        for pragma in ("synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            self.run(f"PRAGMA {pragma}")

    def close(self) -> None:
        self._db.close()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._translating_errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A transaction, which is on the disk when it ends."""
        self.run("BEGIN IMMEDIATE")
        with self._translating_errors(), self._db:
            yield

    def create(self, setup: Setup) -> None:
        if self.run("SELECT 1 FROM sqlite_master"):
            raise self._damaged("it has no format number")
        self.run("PRAGMA journal_mode = WAL")
        with self.transaction():
            for table in schema.TABLES:
                self.run(f"CREATE TABLE {table}")
            self.run("INSERT INTO setup VALUES (?)", as_json(setup))
            self._upgrade_from(1)

    def upgrade(self) -> None:
        """Upgrade an older store. Its lessons and its setup can be read without that."""
        if (found := self._format()) < schema.FORMAT and (setup := self.setup()):
            with self.transaction():
                self._upgrade_from(found)
                if found == 1:  # its head's file was fitted to only some of each class
                    self.set_setup(replace(setup, head_version=setup.head_version + 1))

    def _upgrade_from(self, found: int) -> None:
        for function in schema.FUNCTIONS:
            self._db.create_function(function.__name__, 1, function)
        for statement in itertools.chain(*schema.UPGRADES[found - 1 :]):
            self.run(statement)

    def setup(self) -> Setup | None:
        return self.decoded(Setup, "SELECT json FROM setup")[0] if self._format() else None

    def set_setup(self, setup: Setup) -> None:
        self.run("UPDATE setup SET json = ?", as_json(setup))

    def is_empty(self) -> bool:
        return not self.run("SELECT 1 FROM lessons UNION ALL SELECT 1 FROM sightings LIMIT 1")

    def lessons(self) -> list[Lesson]:
        return self.decoded(Lesson, "SELECT json FROM lessons")

    def lessons_after(self, position: int, limit: int) -> list[tuple[int, str]]:
        """The position and id of lessons, in the order in which they were stored."""
        page = "SELECT rowid, id FROM lessons WHERE rowid > ? ORDER BY rowid LIMIT ?"
        return self.run(page, position, limit)

    def add(self, lessons: Iterable[Lesson], samples: Iterable[Sample]) -> None:
        """Add lessons and samples. A stored sample is only replaced if it has no embedding."""
        for lesson in lessons:
            self.run("INSERT INTO lessons VALUES (?, ?)", lesson.id, as_json(lesson))
        for sample in samples:
            self.run(_ADD_SAMPLE, sample.id, *row(sample), sample.foreign and sample.foreign[0])
            if sample.foreign:
                self.run("INSERT OR IGNORE INTO shelf VALUES (?, ?, ?)", sample.id, *sample.foreign)

    def is_embedded(self, sample: str) -> bool:
        return bool(self.run("SELECT 1 FROM samples WHERE id = ? AND length(embedding)", sample))

    def has_other_embedding(self, sample: str) -> bool:
        return bool(self.run("SELECT 1 FROM shelf WHERE id = ?", sample))

    def file_and_has_image(self, sample: str) -> tuple[str | None, bool]:
        file, length = self.run("SELECT file, length(image) FROM samples WHERE id = ?", sample)[0]
        return file, bool(length)

    def shared(self, id: str, fingerprint: str, as_taught: bool) -> SharedSample | None:
        """A sample with its embedding by the bundle in use, or by the one it was taught with.

        One that is set aside has the embedding that it came with.
        """
        select = "SELECT embedding, image, file, token, taught_by FROM samples WHERE id = ?"
        for embedding, image, file, token, taught_by in self.run(select, id):
            text = file if file and is_description(id) else msgspec.UNSET
            choices = {fingerprint: embedding} if embedding else {}
            choices |= self.run("SELECT fingerprint, embedding FROM shelf WHERE id = ?", id)
            for chosen in [taught_by] if as_taught and taught_by in choices else choices:
                return SharedSample(
                    id, chosen, choices[chosen], image, text, token or msgspec.UNSET
                )
        return None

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

    def prune_other_embeddings(self) -> None:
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
        """The embeddings (N, D) of samples, or of views in the inbox."""
        return np.stack([as_embedding(self._find("embedding", id)[0][0]) for id in samples])

    def sample(self, id: str) -> Sample | None:
        """A sample, or a view in the inbox."""
        for found in self._find("embedding, image, file, token", id):
            return Sample(as_embedding(found[0]), found[1], found[2], id, token=found[3])
        return None

    def token(self, id: str) -> bytes | None:
        """The finder's token of a sample, or of a view in the inbox."""
        return self._find("embedding, NULL, NULL, token", id)[0][3]

    def outside_writes(self) -> int:
        """A number that changes when another connection has written."""
        return self.run("PRAGMA data_version")[0][0]

    def decoded(self, kind: Any, statement: str, *values: object) -> list[Any]:
        with self._translating_errors():
            return [
                msgspec.json.decode(text, type=kind) for (text,) in self.run(statement, *values)
            ]

    def _find(self, columns: str, id: str) -> list[Any]:
        both = (f"SELECT {columns} FROM {table} WHERE id = ?" for table in ("views", "samples"))
        found = self.run(" UNION ALL ".join(both) + " LIMIT 1", id, id)
        view = None if found else self.unsaved_views.get(id) or self.foreign_samples.get(id)
        return [(as_blob(view.embedding), view.image, view.file, view.token)] if view else found

    def _format(self) -> int:
        return self.run("PRAGMA user_version")[0][0]

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if type(error) is sqlite3.DatabaseError:  # damaged: writing would make it worse
                with suppress(sqlite3.Error):
                    self._db.execute("PRAGMA query_only = ON")
            elif "is full" in str(error) or shutil.disk_usage(self._path).free < _MIN_FREE_BYTES:
                raise DiskFull(self._path.parent) from None
            raise self._damaged(reason(error)) from None

    def _damaged(self, cause: str) -> OwclError:
        return OwclError(
            f"{self._path} cannot be used: {cause}",
            "check the disk, or use `owcl restore` with a backup",
            "damaged",
        )


def read_setup(path: Path) -> Setup | None:
    """A store's setup, or None if there is no store yet. Safe while a learner runs."""
    if not path.exists():
        return None
    try:
        with closing(Store(path)) as store:
            return store.setup()
    except DiskFull:
        with closing(Store(path, immutable=True)) as store:
            return store.setup()


def required_setup(path: Path) -> Setup:
    if setup := read_setup(path):
        return setup
    raise OwclError(f"{path} is empty", "teach first, or restore it from a backup", "damaged")


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def row(sample: Sample) -> tuple[bytes, str | None, bytes | None, bytes | None]:
    return as_blob(sample.embedding), sample.file, sample.image, sample.token
