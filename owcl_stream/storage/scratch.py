"""Scratch folders for copies of a state's pictures. Those of killed programs are deleted later.

A folder is locked while it is in use. One outside the state has a link to it in the state.
"""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from owcl_stream.domain.errors import reason
from owcl_stream.storage.state import State

_PREFIX = ".owcl-scratch-"


@contextmanager
def folder(state: State, parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, on whose file system the result is to be put in place."""
    clear(state)
    path = parent.absolute() / f"{_PREFIX}{secrets.token_hex(4)}"
    link = state.folder / f"{path.name}.link"
    path.mkdir(mode=0o700)
    with _locked(path):
        try:
            with suppress(OSError):  # a state that cannot be written can still be backed up
                link.symlink_to(path)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                link.unlink()


def clear(state: State) -> list[str]:
    """Delete abandoned scratch folders. Returns a line for each of this state's that remains."""
    left = []
    for link in state.folder.glob(f"{_PREFIX}*.link"):
        if link.is_symlink() and (path := link.resolve()).name == link.stem:
            if problem := _delete(path):
                left.append(f"{path} {problem}")
            else:
                with suppress(OSError):
                    link.unlink(missing_ok=True)
    # These have no link: the folder of a restore into a new state, and the folders of release 1.
    own = _PREFIX + "[0-9a-f]" * 8
    unlinked = (state.folder.parent, own), (state.folder, own), (state.folder, ".owcl-" + "?" * 8)
    for place, pattern in unlinked:
        with suppress(OSError):
            for path in place.glob(pattern):
                if any(path.iterdir()):  # an empty one may be new, and about to be locked
                    _delete(path)
    return left


def _delete(path: Path) -> str | None:
    """Delete a scratch folder. Returns what prevented that, if anything."""
    try:
        with _locked(path):
            shutil.rmtree(path)
    except FileNotFoundError:
        pass
    except BlockingIOError:
        return "is a copy that is being written; delete the backup or shared file that it becomes"
    except OSError as error:
        return f"is an abandoned copy that cannot be deleted ({reason(error)}); delete it"
    return None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
