"""Reading paths on disk, where a zip counts as the folder that it holds.

`set.zip/mug/1.jpg` is the path of a file in a zip. Nothing is unpacked under its own name, so an
archive can neither write anywhere nor leave anything behind.
"""

# ruff: noqa: PTH112, PTH113, PTH110, PTH114, PTH115, PTH208 (Path raises for a long name)

import errno
import io
import lzma
import os
import shutil
import tempfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from natsort import natsorted, ns

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import printable

MAX_ZIP_FILES = 200_000  # CORe50 has 165,000
MAX_ZIP_BYTES = 32 * 2**30  # unpacked
MAX_ZIP_RATIO, _RATIO_FROM_BYTES = 100, 100 * 2**20
_MAX_ZIP_DEPTH = 64
_MAX_BYTES_IN_MEMORY = 64 * 2**20
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # flags of a zip's entry
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)
_SYSTEM_NAMES = {
    *("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
}

_Parts = tuple[str, ...]


def is_system_file(name: str) -> bool:
    """Whether this file or folder is hidden, or was created by an operating system."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and os.path.isfile(path)


def is_folder(path: Path) -> bool:
    if member := _in_zip(path):
        return member[1] in member[0].folders
    return os.path.isdir(path)


def is_file(path: Path) -> bool:
    if member := _in_zip(path):
        return member[1] in member[0].files
    return os.path.isfile(path)


def exists(path: Path) -> bool:
    return is_file(path) or is_folder(path)


def entries(folder: Path) -> list[Path]:
    """A folder's entries without system files, in natural order: 2 before 10."""
    member = _in_zip(folder)
    names = member[0].folders.get(member[1], ()) if member else os.listdir(folder)
    ordered = natsorted(
        sorted(name for name in names if not is_system_file(name)),
        key=lambda name: unicodedata.normalize("NFC", name),
        alg=ns.IGNORECASE | ns.PATH,
    )
    return [folder / name for name in ordered]


def subfolders(folder: Path) -> list[Path]:
    """A zip in a folder is not one, as it often lies beside its unpacked copy."""
    return [entry for entry in entries(folder) if not is_zip(entry) and is_folder(entry)]


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """The open file. Raises `OSError` if it cannot be read."""
    if member := _in_zip(path):
        with member[0].unpacked(member[1], path) as file:
            yield file
        return
    if os.path.islink(path) and not os.path.exists(path):
        cause = f"it is a link to {printable(os.readlink(path))}, which does not exist"
        raise OSError(errno.ENOENT, cause, path)
    with path.open("rb") as file:
        yield file


def read_bytes(path: Path) -> bytes:
    with reading(path) as file:
        return file.read()


class _Archive:
    def __init__(self, path: Path) -> None:
        self.files: dict[_Parts, zipfile.ZipInfo] = {}
        self.folders: dict[_Parts, set[str]] = defaultdict(set, {(): set()})
        self._name = printable(path)
        try:
            self._zip = zipfile.ZipFile(path)
        except (*_ZIP_DAMAGE, NotImplementedError):
            cause = f"{self._name} is damaged, or is not a zip"
            raise OwclError(cause, "get it again", "damaged") from None
        members = self._zip.infolist()
        self._check(members, path.stat().st_size)
        for member in members:
            parts = _parts(member)
            if len(parts) > _MAX_ZIP_DEPTH:
                raise self._over_limit(f"{_MAX_ZIP_DEPTH} nested folders")
            if parts and not member.filename.endswith(("/", "\\")):
                self.files[parts] = member
                for depth, name in enumerate(parts):
                    self.folders[parts[:depth]].add(name)

    @contextmanager
    def unpacked(self, parts: _Parts, path: Path) -> Iterator[IO[bytes]]:
        """A copy of a file, as seeking backwards in a zip unpacks it again from its start."""
        if not (member := self.files.get(parts)):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        is_small = member.file_size <= _MAX_BYTES_IN_MEMORY
        with io.BytesIO() if is_small else tempfile.TemporaryFile() as copy:
            try:
                with self._zip.open(member) as packed:
                    shutil.copyfileobj(packed, copy)
            except NotImplementedError as error:  # such as Windows's Deflate64
                raise OSError(errno.EINVAL, f"{reason(error)}; unzip it first", path) from None
            except _ZIP_DAMAGE as error:
                raise OSError(errno.EIO, f"the zip is damaged ({reason(error)})", path) from None
            copy.seek(0)
            yield copy

    def _check(self, members: list[zipfile.ZipInfo], packed_bytes: int) -> None:
        """The stated sizes can be trusted, as `zipfile` reads no further than they say."""
        size = sum(member.file_size for member in members)
        if len(members) > MAX_ZIP_FILES:
            raise self._over_limit(f"{MAX_ZIP_FILES:,} files")
        if size > MAX_ZIP_BYTES:
            raise self._over_limit(f"{MAX_ZIP_BYTES // 2**30} GiB unpacked")
        if size > max(_RATIO_FROM_BYTES, MAX_ZIP_RATIO * packed_bytes):
            raise self._over_limit(f"{MAX_ZIP_RATIO} times its own size unpacked")
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise OwclError(f"{self._name} has a password", "unzip it, and give the folder")

    def _over_limit(self, limit: str) -> OwclError:
        hint = "if you trust it, unzip it and give the folder"
        return OwclError(f"{self._name} is over a zip's limit of {limit}", hint, "over_limit")


def _parts(member: zipfile.ZipInfo) -> _Parts:
    """A member's path, without the parts that would lead out of the zip."""
    name = member.filename
    if not member.flag_bits & _UTF_8:  # macOS writes UTF-8 without saying so
        raw = name.encode("cp437", "replace")
        as_utf_8 = raw.decode(errors="replace")
        name = as_utf_8 if as_utf_8.encode() == raw and raw.decode("cp437") == name else name
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _in_zip(path: Path) -> tuple[_Archive, _Parts] | None:
    """The zip that this path is, or leads into, and the rest of the path."""
    if ".zip" not in str(path).lower():
        return None
    for archive in (path, *path.parents):
        if is_zip(archive):
            status = archive.stat()
            version = status.st_ino, status.st_mtime_ns, status.st_size, os.getpid()
            inner = Path(os.path.normpath(path.relative_to(archive)))
            return _open_archive(archive, version), inner.parts
    return None


@lru_cache(maxsize=8)
def _open_archive(path: Path, version: tuple[int, ...]) -> _Archive:
    """`version` opens the file again if it has changed, or in a forked process."""
    return _Archive(path)
