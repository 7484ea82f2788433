"""Folder names for classes that every file system accepts, and that `owcl teach` reads."""

import itertools
import re
from collections.abc import Iterable

from owcl_stream.domain import labels
from owcl_stream.sources.files import is_system_file

_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f]|[. ]\Z')
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)  # Windows's
_MAX_BYTES = 240


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct folder name for each class, even ignoring case. A safe name is unchanged."""
    found, taken = {}, set()
    for name in sorted(names, key=lambda name: _safe(name) != name):
        safe = _safe(name)
        choices = itertools.chain([safe], (f"{safe} ({number})" for number in itertools.count(2)))
        found[name] = next(choice for choice in choices if labels.key(choice) not in taken)
        taken.add(labels.key(found[name]))
    return found


def _safe(name: str) -> str:
    name = _UNSAFE.sub("_", name.encode()[:_MAX_BYTES].decode(errors="ignore"))
    return f"_{name}" if is_system_file(name) or _DEVICE.fullmatch(name) else name
