"""The format in which robots exchange lessons and samples. A server may store it for years."""

import re
from typing import Any, TypeVar

import msgspec

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.lessons import RESERVED, SCENE, Lesson
from owcl_stream.protocol.requests import ID_PATTERN, SharedSample

FORMAT = 1
MAX_BYTES = 16 * 2**20
LESSON_ID = re.compile("[0-9a-f]{32}")
_MAX_TIME_S = 10**11  # a later time cannot be shown as a date
_MAX_SUMMARY_LENGTH = 1000
_ID = re.compile(ID_PATTERN)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

Content = TypeVar("Content", Lesson, SharedSample)


class _Record(msgspec.Struct):
    format: int
    content: msgspec.Raw


def encode(content: Lesson | SharedSample) -> bytes:
    return msgspec.msgpack.encode({"format": FORMAT, "content": content})


def decode(data: bytes, kind: type[Content]) -> Content:
    """Decode a record, and refuse anything that could break the label state or a listing."""
    if len(data) > MAX_BYTES:
        raise OwclError(f"it is over the limit of {MAX_BYTES >> 20} MiB", code="over_limit")
    try:
        if (record := msgspec.msgpack.decode(data, type=_Record)).format != FORMAT:
            raise OwclError(f"it has the format {record.format}", "upgrade owcl", "newer_format")
        content = msgspec.msgpack.decode(record.content, type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise OwclError(reason(error)[:200]) from None
    if isinstance(content, Lesson):
        _check(content)
    return content


def _check(lesson: Lesson) -> None:
    action: Any = lesson.action
    if isinstance(action, lessons.DismissAction):
        raise OwclError("it is a dismissal, which applies only to the robot that made it")
    classes = [id for id in (getattr(action, key, None) for key in ("class_id", "into")) if id]
    ids = [lesson.origin, *classes, *getattr(action, "samples", ())]
    lesson_ids = [lesson.id, lesson.whole, *getattr(action, "lessons", ())]
    if not (all(map(_ID.match, ids)) and all(map(LESSON_ID.fullmatch, lesson_ids))):
        raise OwclError("it holds an invalid id")
    if not (0 < lesson.counter < 2**63 and 0 <= lesson.time < _MAX_TIME_S):
        raise OwclError("its counter or its time is out of range")
    if len(lesson.summary) > _MAX_SUMMARY_LENGTH or len(lesson.robot) > labels.MAX_LENGTH:
        raise OwclError("its summary or its robot's name is too long")
    if _CONTROL.search(lesson.summary + lesson.robot + getattr(action, "name", "")):
        raise OwclError("it holds a control character")
    if hasattr(action, "name"):
        is_reserved = not {*RESERVED, SCENE}.isdisjoint(classes)
        if is_reserved and (action.name or not isinstance(action, lessons.TeachAction)):
            raise OwclError("it gives a name to a reserved class")
        if not is_reserved and not (
            action.class_id and getattr(action, "into", True) and _is_label(action.name)
        ):
            raise OwclError("its class lacks an id or a valid name")


def _is_label(name: str) -> bool:
    """Whether a name is valid. Printability is not checked: it depends on the Unicode version."""
    return 0 < len(name) <= labels.MAX_LENGTH and bool(labels.key(name))
