"""The state: whether its store is whole, its files are private, and its head is current."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.storage import head_file, integrity
from owcl_stream.storage.integrity import StoreSummary
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor.finding import Finding, from_error

_OTHERS = 0o077


def is_running(state: State) -> bool:
    """Asking would create the lock's file, perhaps for the wrong user."""
    return os.access(state.pipeline_lock().lock_file, os.W_OK) and state.is_running()


def store(state: State) -> tuple[StoreSummary | None, Finding]:
    try:
        held = integrity.check(state.store) if state.store.exists() else None
        if not held and state.head.exists():
            raise integrity.DamagedStore("it is missing or empty, though there is a head")
    except integrity.DamagedStore as error:
        cure = "`owcl restore FILE --replace`, which keeps the damaged one"
        return None, Finding("state", "fault", f"{state.store} is damaged: {error}", cure)
    except (OwclError, OSError) as error:
        return None, from_error("state", error, "run owcl as the user who owns the state")
    if not held:
        cure = "check --state, or let the first run or lesson create it"
        return None, Finding("state", "warning", f"there is no state at {state.folder}", cure)
    what = f"{state.store} is whole: format {held.format}, {count(held.lessons, 'lesson')}"
    return held, Finding("state", "ok", what)


def head(state: State, held: StoreSummary | None) -> Iterator[Finding]:
    if not held:
        return
    found, version = head_file.read(state.head), held.setup.head_version
    if found and (found.version == version or is_running(state)):  # a lesson may be under way
        yield Finding("state", "ok", f"its head is version {found.version}")
    else:
        what = f"{state.head} is {'out of date' if found else 'missing or damaged'}"
        yield Finding("state", "warning", what, "start `owcl run` again, which rebuilds it")


def permissions(state: State) -> Iterator[Finding]:
    if not state.folder.exists():
        return
    folder = state.folder.stat()
    if folder.st_uid != os.getuid():
        what = f"{state.folder} belongs to another user"
        yield Finding("state", "warning", what, "run owcl as that user, this check included")
    files = [state.store, state.head, state.token, *state.folder.glob("*.lock")]
    if strays := [one for one in files if one.exists() and one.stat().st_uid != folder.st_uid]:
        what = f"{strays[0]} is not the folder's owner's, as after a run with sudo"
        yield Finding("state", "fault", what, _command(f"sudo chown {folder.st_uid}", *strays))
    if folder.st_mode & _OTHERS:
        what = f"{state.folder} is open to other users"
        is_exposed = state.store.exists() and state.store.stat().st_mode & _OTHERS
        what += ", and so are the pictures in its store" if is_exposed else ""
        cure = _command("chmod 700", state.folder)
        yield Finding("state", "fault" if is_exposed else "warning", what, cure)


def _command(start: str, *paths: Path) -> str:
    return f"`{start} {shlex.join(map(str, paths))}`"
