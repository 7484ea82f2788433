"""The user's CYCLONEDDS_URI: a list of XML fragments and files, with commas between them."""

import os
import re
from contextlib import suppress
from pathlib import Path

VARIABLE = "CYCLONEDDS_URI"

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_SHARED_MEMORY = re.compile(
    r"<(SharedMemory|PubSubMessageExchange)\b(?:[^>]*/>|.*?</\1\s*>)", re.DOTALL | re.IGNORECASE
)
_INTERFACE = re.compile(r"<NetworkInterface(?:Address>[^<]*|[^>]*)", re.IGNORECASE)
_LOOPBACK = re.compile(r"\b(?:lo0?|localhost|127\.0\.0\.1)\b")


def without_shared_memory() -> str:
    """The variable's value, less the shared memory that pip's Cyclone DDS cannot start with.

    A node that uses shared memory still sends over UDP to a peer that does not.
    """
    entries = []
    for entry in os.getenv(VARIABLE, "").split(","):
        contents = _file_text(entry)
        entries.append(contents if _SHARED_MEMORY.search(contents) else entry)
    return _SHARED_MEMORY.sub("", _COMMENT.sub("", ",".join(entries)))


def text() -> str:
    """All of the configuration, with the text of its files, and without comments."""
    value = os.getenv(VARIABLE, "")
    return _COMMENT.sub("", "".join([value, *map(_file_text, value.split(","))]))


def selects_interfaces() -> bool:
    return bool(_INTERFACE.search(text()))


def selects_loopback() -> bool:
    return any(map(_LOOPBACK.search, _INTERFACE.findall(text())))


def _file_text(entry: str) -> str:
    """The text of the file that an entry names, or an empty string if it names none."""
    with suppress(OSError):
        path = Path(entry.strip().removeprefix("file://"))
        return path.read_text("utf-8-sig", errors="replace").strip()
    return ""
