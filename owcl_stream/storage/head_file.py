"""The file that passes a head from the learner to inference. It is replaced atomically.

Unlike a message, a file cannot be missed by a process that joins late or starts again. Most of it
is the ridge's factor, which few lessons change. So up to two smaller files amend it: an update with
every other array, and then a JSON file with only the names and the version, as after a rename.
"""

import errno
import logging
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from owcl_stream.domain.errors import DiskFull, reason
from owcl_stream.head.base import Head
from owcl_stream.head.context import Context
from owcl_stream.head.kinds import HEADS
from owcl_stream.head.neighbours import SampleIndex
from owcl_stream.head.ridge_head import RidgeHead
from owcl_stream.head.statistics import WIDTH
from owcl_stream.head.words import WordClassifier
from owcl_stream.storage.state import private

_FileMark = tuple[int, int, int] | None  # inode, time and size, to detect a replaced file
Mark = tuple[_FileMark, ...]  # of the head's `files`
Change = Literal["all", "all_but_the_factor", "names"]  # since the head that the files hold

_HEADER = ("version", "names", "roles", "threshold", "strictness")
_INDEX = [field.name for field in fields(SampleIndex)]
_WORDS = [field.name for field in fields(WordClassifier)][1:]  # its arrays
_CONTEXT = [field.name for field in fields(Context)]
_RETRY_S, _REPORT_EVERY_S = 1.0, 60.0  # after a file could not be read

log = logging.getLogger(__name__)


class _Amendment(msgspec.Struct, frozen=True):
    amends: int  # the version of the head in the other files
    version: int
    names: tuple[str, ...]


def files(path: Path) -> tuple[Path, Path, Path]:
    """The head's file, its update, and its amendment."""
    return path, path.with_suffix(".update.npz"), path.with_suffix(".json")


def write(path: Path, head: Head) -> None:
    with writing(path, head):
        pass


@contextmanager
def writing(path: Path, head: Head, change: Change = "all") -> Iterator[None]:
    """Write the head to a temporary file before the block, and put it in place after.

    There is no fsync, as this is a cache: the learner writes it again if it is damaged.
    """
    partial, (_, update, amendment) = path.with_suffix(".partial"), files(path)
    whole = _header(path).get("version") if change != "all" else None
    try:
        if whole is None:
            target = path
            _write_archive(private(partial), head)
        elif change == "names":
            target, updated = amendment, _header(update)
            amended = updated["version"] if updated.get("amends") == whole else whole
            changes = _Amendment(amended, head.version, head.names)
            private(partial).write_bytes(msgspec.json.encode(changes))
        else:
            target = update
            _write_archive(private(partial), head, amends=whole)
        yield
        partial.replace(target)
        for outdated in files(path)[files(path).index(target) + 1 :]:
            outdated.unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(path.parent) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def _write_archive(path: Path, head: Head, amends: int | None = None) -> None:
    values = {field.name: getattr(head, field.name) for field in fields(head)}
    header = {"kind": head.kind} | {name: values.pop(name) for name in _HEADER}
    if index := values.pop("index", None):
        values |= {f"index_{name}": getattr(index, name) for name in _INDEX}
    if context := values.pop("context"):
        values |= {f"context_{name}": getattr(context, name) for name in _CONTEXT}
    if words := values.pop("words"):
        header["described"] = words.names
        values |= {f"words_{name}": getattr(words, name) for name in _WORDS}
    if amends is not None:
        header["amends"], values["factor"] = amends, None
    if isinstance(head, RidgeHead):  # inference computes in single precision anyway
        for name in ("factor", "update", "weights"):
            if values[name] is not None:
                values[name] = values[name].astype(np.float32, copy=False)
    arrays = {name: array for name, array in values.items() if array is not None}
    arrays["fields"] = np.frombuffer(msgspec.json.encode(header), np.uint8)
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():  # NumPy 1's `savez` leaves it open on a full disk
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def mark(path: Path) -> Mark:
    return tuple(map(_file_mark, files(path)))


def _file_mark(path: Path) -> _FileMark:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
    return None


def read(path: Path) -> Head | None:
    """Read a head. Return None if the file is missing or damaged."""
    with suppress(Exception):  # a damaged file raises errors of many classes
        return _amended(_updated(_as_head(*_load(path)), path), path)
    return None


def _load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """An archive's header and arrays."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        values = dict(archive)
    return msgspec.json.decode(values.pop("fields").tobytes()), values


def _as_head(header: dict[str, Any], values: dict[str, Any]) -> Head:
    header |= {"names": tuple(header["names"]), "roles": tuple(header["roles"])}
    if "factor" in values and len(values["factor"]) < WIDTH:  # the dual form's variance subtracts
        values["factor"] = values["factor"].astype(np.float64)
    if "index_sketches" in values:
        values["index"] = SampleIndex(*(values.pop(f"index_{name}") for name in _INDEX))
    if "context_samples" in values:
        values["context"] = Context(*(values.pop(f"context_{name}") for name in _CONTEXT))
    if described := header.get("described"):
        arrays = (values.pop(f"words_{name}") for name in _WORDS)
        values["words"] = WordClassifier(tuple(described), *arrays)
    kind = HEADS[header["kind"]] if header["names"] else Head
    return kind(**{name: header[name] for name in _HEADER}, **values)


def _header(path: Path) -> dict[str, Any]:
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return msgspec.json.decode(archive["fields"].tobytes())
    return {}


def _updated(head: Head, path: Path) -> Head:
    with suppress(FileNotFoundError):
        header, values = _load(files(path)[1])
        if header["amends"] == head.version and isinstance(head, RidgeHead):
            return _as_head(header, values | {"factor": head.factor})
    return head


def _amended(head: Head, path: Path) -> Head:
    with suppress(FileNotFoundError):
        changes = msgspec.json.decode(files(path)[2].read_bytes(), type=_Amendment)
        if changes.amends == head.version:
            return replace(head, version=changes.version, names=changes.names)
    return head


class HeadFileReader:
    """Reloads a head when its file changes, and keeps the last good one. It deletes nothing."""

    def __init__(self, path: Path) -> None:
        self.head = self._whole = self._updated = Head()
        self._path = path
        self._seen: Mark = ()
        self._failed: Mark | None = None
        self._retry_at = self._report_at = 0.0
        self.refresh()

    def refresh(self) -> Head:
        found = mark(self._path)
        is_due = found != self._failed or time.monotonic() >= self._retry_at
        if found[0] and found != self._seen and is_due:
            try:
                whole, updated = self._whole, self._updated
                if found[:1] != self._seen[:1]:
                    whole = _as_head(*_load(self._path))
                if found[:2] != self._seen[:2]:
                    updated = _updated(whole, self._path)
                head = _amended(updated, self._path)
            except Exception as error:  # damage, or a temporary lack of memory
                self._failed, self._retry_at = found, time.monotonic() + _RETRY_S
                self._report(error)
            else:
                if mark(self._path)[:2] == found[:2]:  # else what amends them may have been deleted
                    self.head, self._whole, self._updated, self._seen = head, whole, updated, found
        return self.head

    def _report(self, error: Exception) -> None:
        if time.monotonic() >= self._report_at:
            self._report_at = time.monotonic() + _REPORT_EVERY_S
            log.warning("%s cannot be read (%s); trying again", self._path, reason(error))
            with suppress(OSError):  # a new modification time makes the learner write it again
                os.utime(self._path)
