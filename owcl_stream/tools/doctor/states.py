"""Checks that the state's store is intact, its head is current, and its files are private."""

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

_OTHER_USERS = 0o077


def is_running(state: State) -> bool:
    """Like `state.is_running`, but it never creates the lock file, perhaps as the wrong user."""
    return os.access(state.pipeline_lock().lock_file, os.W_OK) and state.is_running()


def check_store(state: State) -> tuple[StoreSummary | None, Finding]:
    try:
        summary = integrity.check(state.store) if state.store.exists() else None
        if not summary and state.head.exists():
            raise integrity.DamagedStore("it is missing or empty, though there is a head")
    except integrity.DamagedStore as error:
        hint = "`owcl restore FILE --replace`, which keeps the damaged store"
        return None, Finding("state", "fault", f"{state.store} is damaged: {error}", hint)
    except (OwclError, OSError) as error:
        return None, from_error("state", error, "run owcl as the user who owns the state")
    if not summary:
        hint = "check --state, or let the first run or lesson create it"
        return None, Finding("state", "warning", f"there is no state at {state.folder}", hint)
    what = f"{state.store} is intact: format {summary.format}, {count(summary.lessons, 'lesson')}"
    return summary, Finding("state", "ok", what)


def check_head(state: State, summary: StoreSummary | None) -> Iterator[Finding]:
    if not summary:
        return
    head, version = head_file.read(state.head), summary.setup.head_version
    if head and (head.version == version or is_running(state)):  # a lesson may be in progress
        yield Finding("state", "ok", f"its head is version {head.version}")
    else:
        what = f"{state.head} is {'out of date' if head else 'missing or damaged'}"
        yield Finding("state", "warning", what, "start `owcl run` again, which rebuilds it")


def check_permissions(state: State) -> Iterator[Finding]:
    if not state.folder.exists():
        return
    folder = state.folder.stat()
    if folder.st_uid != os.getuid():
        what = f"{state.folder} belongs to another user"
        yield Finding("state", "warning", what, "run owcl, and this check, as that user")
    files = [state.store, *head_file.files(state.head), state.token, *state.folder.glob("*.lock")]
    if foreign := [f for f in files if f.exists() and f.stat().st_uid != folder.st_uid]:
        what = f"{foreign[0]} has another owner than its folder, as after a run with sudo"
        yield Finding("state", "fault", what, _command(f"sudo chown {folder.st_uid}", *foreign))
    if folder.st_mode & _OTHER_USERS:
        what = f"{state.folder} is open to other users"
        is_exposed = state.store.exists() and state.store.stat().st_mode & _OTHER_USERS
        what += ", and so are the images in its store" if is_exposed else ""
        hint = _command("chmod 700", state.folder)
        yield Finding("state", "fault" if is_exposed else "warning", what, hint)


def _command(start: str, *paths: Path) -> str:
    return f"`{start} {shlex.join(map(str, paths))}`"
