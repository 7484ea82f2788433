"""The console's token, and the file in the state that keeps it across restarts."""

import logging
import os
import re
from contextlib import suppress

from owcl_stream.storage.state import State, create_private, private

PATTERN = re.compile(r"[A-Za-z0-9._~-]{12,200}")  # needs no escaping in a URL or a header
RULE = "12 to 200 letters, digits and ._~-"

log = logging.getLogger(__name__)


def read(state: State) -> str | None:
    """The stored token, or None if the file is missing or holds no valid one."""
    with suppress(FileNotFoundError):
        token = state.token.read_text("utf-8-sig", "replace").strip()
        return token if PATTERN.fullmatch(token) else None
    return None


def store_if_missing(state: State, token: str) -> str:
    """Store `token` unless the state has a valid token already, and return the stored token."""
    with state.console_lock():
        if stored := read(state):
            private(state.token)
            return stored
        if state.token.exists() and state.token.stat().st_size:
            log.warning(
                "%s did not hold a valid token (%s), so it gets a new token", state.token, RULE
            )
        with create_private(state.token) as file:
            file.write(f"{token}\n".encode())
            file.flush()
            os.fsync(file.fileno())
    return token
