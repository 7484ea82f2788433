"""Backing a state up to one file, and restoring it.

The file is a ZIP archive, whose checksums detect damage to a picture or an embedding that SQLite's
own check misses. The work is done in a scratch folder, and moved into place last.
"""

import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import Timeout
from msgspec.structs import replace

from owcl_stream.domain.errors import OwclError, check_format, reason
from owcl_stream.domain.label_state import LabelState
from owcl_stream.protocol.requests import new_id
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.storage import head_file, integrity, scratch
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Store

FORMAT = 1
ZIP_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,  # a member is missing
    RuntimeError,  # an unknown compression, or a password
    ValueError,
    msgspec.DecodeError,
)
_INDEX, _STORE = "backup.json", "store.sqlite"
_MAX_INDEX_BYTES = 2**20
_SPARE_MIB = 2
_LOCK_TIMEOUT_S = 2  # for a command that is about to release the state


class _Index(msgspec.Struct, frozen=True):
    format: int
    time: float = 0.0
    regions: str | None = None  # the text of their file


class BackedUp(msgspec.Struct, frozen=True):
    file: str
    lessons: int
    bytes: int


class Restored(msgspec.Struct, frozen=True):
    state: str
    lessons: int
    backed_up_at: float
    bundle: str
    replaced: str | None  # the folder that keeps what was there
    unpurged: int  # samples that the replaced state had purged, and that are back


def back_up(state: State, file: Path, overwrite: bool = False) -> BackedUp:
    """Write a snapshot of the state. It takes no lock, so the learner can go on writing."""
    state.check_exists()
    _check_target(state, file := file.expanduser().resolve(), overwrite)
    try:
        with scratch.folder(state, file.parent) as folder:
            contents = _snapshot(state, folder / _STORE)
            regions = state.regions.read_text(errors="replace") if state.regions.exists() else None
            (archive := folder / "archive").touch(mode=0o600)
            with zipfile.ZipFile(archive, "w", strict_timestamps=False) as out:  # for 1970 too
                index = msgspec.json.encode(_Index(FORMAT, time.time(), regions))
                out.writestr(zipfile.ZipInfo(_INDEX), index)
                out.write(folder / _STORE, _STORE)
            _sync(archive)
            _check_target(state, file, overwrite)
            archive.replace(file)
        _sync(file.parent)
    except OSError as error:
        raise OwclError(
            f"{file} was not written: {reason(error)}", "choose another place", "failed"
        ) from None
    return BackedUp(str(file), contents.lessons, file.stat().st_size)


def restore(
    state: State,
    file: Path,
    fit_head: Callable[[State], None],
    bundle: Bundle | None = None,
    may_replace: bool = False,
) -> Restored:
    """Make a state from a backup. It uses `bundle` if that is compatible with the backup's."""
    if not os.access(beside := nearest_existing(state.folder), os.W_OK):
        raise OwclError(
            f"{beside} cannot be written", "choose another --state, or another user", "conflict"
        )
    state.folder.parent.mkdir(parents=True, exist_ok=True)  # so that the next restore finds it
    with scratch.folder(state, nearest_existing(state.folder)) as folder:
        ready = State(folder)
        index, contents = _unpack(file.expanduser(), ready)
        setup = replace(contents.setup, origin=new_id())  # the original may still be in use
        if bundle and bundle.manifest.fingerprint == setup.manifest.fingerprint:
            setup = setup.changed(bundle)
        with closing(Store(ready.store)) as store:
            store.set_setup(setup)
            held = LabelState(store.lessons(), store.set_aside()).held()
        fit_head(ready)
        purged = len(_purged(state).intersection(held))
        with _exclusive(state):
            if state.store.exists() and not may_replace:
                raise OwclError(
                    f"there is a state at {state.folder}",
                    "choose another --state, or add --replace, which keeps the old one",
                    "conflict",
                )
            kept = _swap(state, ready)
    return Restored(
        str(state.folder), contents.lessons, index.time, setup.bundle_folder, kept, purged
    )


def _purged(state: State) -> set[str]:
    with suppress(OwclError, OSError):  # the state may be new, or damaged
        return LabelState(integrity.lessons(state.store)).erased
    return set()


def nearest_existing(folder: Path) -> Path:
    """The folder, or the one in which it would be created."""
    return next(path for path in (folder, *folder.parents) if path.exists())


def _check_target(state: State, file: Path, overwrite: bool) -> None:
    if file.parent == state.folder:
        raise OwclError(f"{file} is in the state's own folder", "keep a backup somewhere else")
    if file.exists() and not file.is_file():
        raise OwclError(f"{file} is not a regular file", "name one, such as owcl-backup.zip")
    if file.exists() and not overwrite:
        raise OwclError(f"{file} exists", "choose another name, or add --overwrite", "conflict")


def _snapshot(state: State, copy: Path) -> integrity.StoreSummary:
    copy.touch(mode=0o600)
    try:
        with integrity.reading(state.store) as db, closing(sqlite3.connect(copy)) as target:
            try:
                db.backup(target)
            except sqlite3.OperationalError as error:  # as when the target's disk is full
                raise OSError(reason(error)) from None
        if contents := integrity.check(copy):
            with suppress(OwclError), closing(Store(state.store)) as store:
                store.truncate_log()  # a purge during the copy could not clear the log
            return contents
    except integrity.DamagedStore as error:
        raise OwclError(
            f"{state.store} is damaged ({error}), so no backup was made",
            "restore an earlier one",
            "damaged",
        ) from None
    raise OwclError(f"{state.store} is empty", "there is nothing to back up", "damaged")


def _unpack(file: Path, into: State) -> tuple[_Index, integrity.StoreSummary]:
    into.create()
    try:
        with zipfile.ZipFile(file) as archive:
            with archive.open(_INDEX) as member:
                index = msgspec.json.decode(member.read(_MAX_INDEX_BYTES), type=_Index)
            check_format(file, index.format, FORMAT)
            needed = archive.getinfo(_STORE).file_size // 2**20 + _SPARE_MIB
            if needed * 2**20 > shutil.disk_usage(into.folder).free:
                raise OwclError(
                    f"{file} needs {needed:,} MiB in {into.folder.parent}", "make room", "disk_full"
                )
            with archive.open(_STORE) as member, into.store.open("wb") as store:
                shutil.copyfileobj(member, store)
        if not (contents := integrity.check(into.store)):
            raise integrity.DamagedStore("its store is empty")
    except (integrity.DamagedStore, *ZIP_DAMAGE) as error:
        raise OwclError(
            f"{file} is damaged, or is not a backup ({reason(error)})",
            "give a file that `owcl backup` wrote",
            "damaged",
        ) from None
    if index.regions is not None:
        into.regions.write_text(index.regions)
    return index, contents


@contextmanager
def _exclusive(state: State) -> Iterator[None]:
    state.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if state.folder.stat().st_uid != os.getuid():  # its owner could not open what we would write
        raise OwclError(
            f"{state.folder} belongs to another user", "restore it as that user", "conflict"
        )
    with ExitStack() as stack:
        try:
            for lock in (state.pipeline_lock(), state.store_lock()):
                stack.enter_context(lock.acquire(timeout=_LOCK_TIMEOUT_S))
            # Between requests a console or a Recognizer holds neither lock, but would still write
            # to the old store. SQLite's own lock on the open file reveals such a program.
            with suppress(FileNotFoundError):
                os.lockf(stack.enter_context(state.store.open("r+b")).fileno(), os.F_TLOCK, 0)
        except (Timeout, BlockingIOError):
            raise OwclError(
                f"a pipeline or another program is using {state.folder}", "stop it first", "in_use"
            ) from None
        yield


def _swap(state: State, ready: State) -> str | None:
    """Replace the files, in an order that never pairs a store with another's log or head."""
    kept = None
    files = [state.store, state.log, state.regions]
    record = [state.record, state.record_journal]  # it goes with its store, where purge finds it
    if old := list(filter(Path.exists, files + record * state.store.exists())):
        kept = tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=state.folder)
        for path in old:
            Path(kept, path.name).hardlink_to(path)
        _sync(Path(kept), state.folder)
    for path in (*reversed(head_file.files(state.head)), *record, *files, state.log_index):
        path.unlink(missing_ok=True)
    _sync(state.folder)
    for path in filter(Path.exists, (ready.regions, ready.store, ready.head)):
        _sync(path)
        path.replace(state.folder / path.name)
    _sync(state.folder, state.folder.parent)
    return kept


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
