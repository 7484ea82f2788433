"""Parsing of ROS topic names, domains and bag paths. It works without the `ros` extra."""

import importlib.util
import os
import re
from pathlib import Path

from owcl_stream.domain.errors import OwclError

SCHEME = "ros:"

_TOPIC = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")
_MAX_TOPIC_LENGTH, _MAX_DOMAIN = 247, 232  # ROS 2's own limits
_STORAGE_SUFFIXES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")


def require_libraries(*libraries: str) -> None:
    for library in libraries:
        if not importlib.util.find_spec(library):
            cause = f"ROS needs the library {library}"
            raise OwclError(cause, "install owcl-stream[ros]", "missing_dependency")


def topic(text: str) -> str:
    """The topic's full name. There is no namespace, so `image` is `/image`."""
    name = "/" + text.strip().removeprefix("/")
    if len(name) > _MAX_TOPIC_LENGTH or not _TOPIC.fullmatch(name):
        rule = f"up to {_MAX_TOPIC_LENGTH} letters, digits and _, with no digit after a /"
        raise OwclError(f"{text[:80]!r} is no ROS topic", f"write it as /camera/image_raw: {rule}")
    return name


def detections(verdicts: str) -> str:
    """The topic for the objects, below the one for the verdicts."""
    return f"{verdicts}/detections"


def domain() -> int:
    text = os.getenv("ROS_DOMAIN_ID", "").strip() or "0"
    if not re.fullmatch("[0-9]{1,3}", text) or int(text) > _MAX_DOMAIN:
        raise OwclError(f"ROS_DOMAIN_ID is {text!r}", f"set it to a number from 0 to {_MAX_DOMAIN}")
    return int(text)


def bag(where: str) -> tuple[Path, str | None] | None:
    """The path and the topic of `BAG` or `BAG:/TOPIC`, or None if `where` is not a bag."""
    path, _, name = where.rpartition(":/")
    if path and _is_bag(Path(path)):
        return Path(path), f"/{name}"
    return (Path(where), None) if where and _is_bag(Path(where)) else None


def _is_bag(path: Path) -> bool:
    if not os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a name that is too long)
        return path.name.endswith((".bag", *_STORAGE_SUFFIXES))
    return (path / "metadata.yaml").exists() and any(
        file.name.endswith(_STORAGE_SUFFIXES) for file in path.iterdir()
    )
