"""How a head gets from the learner to inference: as a file, replaced in one step.

Unlike a message, a file cannot be missed by a process that joins late or starts again. A lesson
that changes no array, as a rename does, writes only a small JSON file that amends the large one.
"""

import errno
import logging
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from owcl_stream.domain.errors import DiskFull, reason
from owcl_stream.head.base import Head
from owcl_stream.storage.state import private

_FileMark = tuple[int, int, int] | None  # tells one file from the next at its path
Mark = tuple[_FileMark, _FileMark]  # of the head's file and of its amendment

_RETRY_S, _REPORT_EVERY_S = 1.0, 60.0  # after a file could not be read

log = logging.getLogger(__name__)


class _Amendment(msgspec.Struct, frozen=True):
    amends: int  # the version of the head in the large file
    version: int
    names: tuple[str, ...]


def amendment(path: Path) -> Path:
    return path.with_suffix(".json")


def write(path: Path, head: Head) -> None:
    with writing(path, head):
        pass


@contextmanager
def writing(path: Path, head: Head, has_same_arrays: bool = False) -> Iterator[None]:
    """The head has its room on the disk before the block, and takes its place after it.

    There is no fsync, as this is a cache: the learner writes it again if it is damaged.
    """
    partial, amended = path.with_suffix(".partial"), _version(path) if has_same_arrays else None
    try:
        if amended is None:
            _write_archive(private(partial), head)
        else:
            changes = _Amendment(amended, head.version, head.names)
            private(partial).write_bytes(msgspec.json.encode(changes))
        yield
        partial.replace(path if amended is None else amendment(path))
        if amended is None:
            amendment(path).unlink(missing_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(path.parent) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def _write_archive(path: Path, head: Head) -> None:
    fields = np.frombuffer(msgspec.json.encode(replace(head, arrays={})), np.uint8)
    arrays: dict[str, Any] = {"fields": fields, **head.arrays}
    if "factor" in arrays:  # most of the file; inference computes in single precision anyway
        arrays["factor"] = arrays["factor"].astype(np.float32)
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():  # NumPy 1's `savez` leaves it open on a full disk
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def mark(path: Path) -> Mark:
    return _file_mark(path), _file_mark(amendment(path))


def _file_mark(path: Path) -> _FileMark:
    with suppress(OSError):
        stat = path.stat()
        return stat.st_ino, stat.st_mtime_ns, stat.st_size
    return None


def read(path: Path) -> Head | None:
    """None if the file is missing or damaged."""
    with suppress(Exception):  # damage meets the reader with errors of every class
        return _amended(_read_archive(path), path)
    return None


def _read_archive(path: Path) -> Head:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    fields = msgspec.json.decode(arrays.pop("fields").tobytes())
    if "factor" in arrays:  # once, and not in each product
        arrays["factor"] = arrays["factor"].astype(np.float64)
    lists = {"names": tuple(fields["names"]), "roles": tuple(fields["roles"])}
    return Head(**fields | lists | {"arrays": arrays})


def _version(path: Path) -> int | None:
    with suppress(Exception), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return msgspec.json.decode(archive["fields"].tobytes())["version"]
    return None


def _amended(head: Head, path: Path) -> Head:
    with suppress(FileNotFoundError):
        changes = msgspec.json.decode(amendment(path).read_bytes(), type=_Amendment)
        if changes.amends == head.version:
            return replace(head, version=changes.version, names=changes.names)
    return head


class HeadFileReader:
    """The newest good head that has been written to a file. It never changes the file's content."""

    def __init__(self, path: Path) -> None:
        self.head = self._archived = Head()
        self._path = path
        self._seen: Mark = (None, None)
        self._failed: Mark | None = None
        self._retry_at = self._report_at = 0.0
        self.refresh()

    def refresh(self) -> Head:
        found = mark(self._path)
        is_due = found != self._failed or time.monotonic() >= self._retry_at
        if found[0] and found != self._seen and is_due:
            try:
                if found[0] != self._seen[0]:
                    self._archived = _read_archive(self._path)
                head = _amended(self._archived, self._path)
            except Exception as error:  # damage, or a passing lack of memory
                self._failed, self._retry_at = found, time.monotonic() + _RETRY_S
                self._report(error)
            else:
                if mark(self._path)[0] == found[0]:  # or its amendment may have gone meanwhile
                    self.head, self._seen = head, found
        return self.head

    def _report(self, error: Exception) -> None:
        if time.monotonic() >= self._report_at:
            self._report_at = time.monotonic() + _REPORT_EVERY_S
            log.warning("%s cannot be read (%s); trying again", self._path, reason(error))
            with suppress(OSError):  # a new time is what makes the learner write it again
                os.utime(self._path)
