"""The state folder: the store, the current head, the locks and the sockets."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_data_path

from owcl_stream.domain.errors import OwclError

Folder = str | os.PathLike[str]

_MAX_SOCKET_FOLDER = 80  # a socket's whole path holds 103 bytes on macOS, 107 on Linux
_MAX_FOLDER = 480  # SQLite takes 512 bytes, with the names of the store and of its journal


class State:
    def __init__(self, folder: Folder | None = None) -> None:
        default = user_data_path("owcl") / "state"
        self.folder = (default if folder is None else Path(folder).expanduser()).resolve()
        self.store = self.folder / "store.sqlite"
        self.log = self.folder / "store.sqlite-wal"  # SQLite's write-ahead log
        self.log_index = self.folder / "store.sqlite-shm"
        self.record = self.folder / "seen.sqlite"
        self.record_journal = self.folder / "seen.sqlite-journal"
        self.head = self.folder / "head.npz"
        self.regions = self.folder / "regions.json"
        self.token = self.folder / "console.token"
        if (length := len(os.fsencode(self.folder))) > _MAX_FOLDER:
            raise OwclError(
                f"the state's path holds {length} bytes with its links resolved, over the "
                f"{_MAX_FOLDER} that SQLite leaves room for",
                "use a shorter --state",
            )
        if self.folder.exists() and not self.folder.is_dir():
            raise OwclError(f"{self.folder} is a file", "a state is a folder")

    def create_folder(self) -> None:
        """Make the folder private if it is new or empty. Otherwise it keeps its mode."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.folder.stat().st_uid == os.getuid() and not any(self.folder.iterdir()):
            _make_private(self.folder)

    def create(self) -> None:
        """Create the folder and the store. Each file is private, as the folder may not be."""
        self.create_folder()
        private(self.store)  # SQLite gives its -wal and -shm the same mode
        # In a copied state, other users may be able to read these files.
        heads = self.folder.glob("head.*")
        for path in (self.log, self.log_index, self.record, *heads, self.regions, self.token):
            with suppress(FileNotFoundError):
                _make_private(path)

    def check_exists(self) -> None:
        if not self.store.exists():
            raise OwclError(
                f"there is no state at {self.folder}", "check --state, or teach first", "not_found"
            )

    def store_lock(self) -> BaseFileLock:
        """The lock of the store's writer: the learner, or a command while there is no learner."""
        return FileLock(self.folder / "store.lock", mode=0o600, thread_local=False)

    def pipeline_lock(self) -> BaseFileLock:
        """Held by the supervisor for as long as the pipeline runs."""
        return FileLock(self.folder / "pipeline.lock", mode=0o600, thread_local=False)

    def console_lock(self) -> BaseFileLock:
        """Held briefly by a console while it stores its token or its address."""
        return FileLock(self.folder / "console.lock", mode=0o600, thread_local=False)

    def is_running(self) -> bool:
        if not self.store.exists():
            return False
        try:  # another caller of this method may hold the lock for an instant
            with self.pipeline_lock().acquire(timeout=0.005, poll_interval=0.002):
                return False
        except Timeout:
            return True

    def address(self, socket: str) -> str:
        """The ZeroMQ address of `learner`, `sightings`, `predictions` or `control`."""
        folder = self.folder
        if len(os.fsencode(folder)) > _MAX_SOCKET_FOLDER:
            folder = _private_folder(hashlib.sha256(os.fsencode(folder)).hexdigest()[:16])
        return f"ipc://{folder}/{socket}.sock"


def private(path: Path) -> Path:
    """Create the file if it is missing, make it private, and return its path."""
    with suppress(FileExistsError):  # to open and close a store would drop SQLite's locks on it
        path.touch(mode=0o600, exist_ok=False)
    _make_private(path)
    return path


def create_private(path: Path) -> BinaryIO:
    """Open a new file that no other user can read, in place of any file of that name.

    Unlike `private` it needs no chmod, which the file system of a USB stick may refuse.
    """
    path.unlink(missing_ok=True)
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def create_private_folder(folder: Path) -> None:
    """Make the folder and its missing parents with the mode 0700. Existing ones keep theirs."""
    if not folder.parent.exists():
        create_private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def _make_private(path: Path) -> None:
    if (mode := path.stat().st_mode) & 0o077:
        path.chmod(mode & 0o700)


def _private_folder(name: str) -> Path:
    folder = Path("/tmp", f"owcl-{name}")  # not TMPDIR, which may differ between two programs
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise OwclError(
            f"{folder} is not a folder of yours", "remove it, or use a shorter --state", "conflict"
        )
    _make_private(folder)
    return folder
