"""Embeddings on disk, by the content of their images: one SQLite file for each model file."""

import logging
import sqlite3
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime.bundle import Bundle, Precision
from owcl_stream.storage.state import create_private_folder, private

T = TypeVar("T")

_TABLE = "embeddings (key BLOB PRIMARY KEY, embedding BLOB NOT NULL, checksum INTEGER NOT NULL)"

log = logging.getLogger(__name__)


def path(bundle: Bundle, precision: Precision) -> Path:
    name = f"{bundle.manifest.models[precision].sha256[:16]}-{precision}.sqlite"
    return user_cache_path("owcl") / "embeddings" / name


class EmbeddingCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()  # the encoder's workers share it
        database.execute("PRAGMA synchronous = OFF")  # damaged entries are computed again
        database.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")

    def get(self, key: bytes) -> Floats | None:
        query = "SELECT CAST(embedding AS BLOB), checksum FROM embeddings WHERE key = ?"
        with self._lock:
            rows = self._database.execute(query, (key,)).fetchall()
        for raw, checksum in rows:
            if raw and zlib.crc32(raw) == checksum:
                return np.frombuffer(raw, "<f4")
        return None

    def put(self, keys: Sequence[bytes], embeddings: Floats) -> None:
        """Store and commit at once, so that an interrupted run loses nothing."""
        raws = [embedding.astype("<f4").tobytes() for embedding in embeddings]
        rows = zip(keys, raws, map(zlib.crc32, raws), strict=True)
        with self._lock, self._database:
            self._database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)", rows)


def using(file: Path, work: Callable[[EmbeddingCache], T], may_rebuild: bool = True) -> T:
    """Call `work` with the cache. If the file proves damaged, retry with an empty one."""
    create_private_folder(file.parent)
    private(file)  # a picture can be roughly reconstructed from its embedding
    try:
        with closing(sqlite3.connect(file, timeout=60, check_same_thread=False)) as database:
            return work(EmbeddingCache(database))
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError) or not may_rebuild:  # such as a full disk
            hint = "make room for it, or delete it"
            raise OwclError(f"{file}: {reason(error)}", hint, "failed") from None
    log.warning("the cache %s is damaged, and is rebuilt", file)
    file.unlink()
    return using(file, work, may_rebuild=False)
