"""The commands that change what has been taught, or clear the inbox."""

import re
import time
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from owcl_stream.api.base import checked_ids
from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.options import JsonOption, StateOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.replies import Dismissed
from owcl_stream.protocol.requests import Dismiss
from owcl_stream.storage.state import State
from owcl_stream.tools import output

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

ClassName = Annotated[str, Argument(metavar="CLASS", help="A name from `owcl classes`.")]
OptionalClassName = Annotated[str | None, Argument(metavar="[CLASS]", help="A whole class.")]
SampleIds = Annotated[
    list[str] | None, Option("--sample", metavar="ID", help="From `owcl samples`. Repeatable.")
]


def undo(
    lesson: Annotated[
        str | None, Argument(help="An id from `owcl history`.", show_default="the last")
    ] = None,
    robot: Annotated[
        str | None, Option(metavar="NAME", help="With --since: undo all lessons of this robot.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Such as 2026-03-01 14:00; or 30m, 2h or 1d ago.")
    ] = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo a lesson, here and on every robot of the fleet."""
    start = None if since is None else parse_time(since)
    output.learned(LocalClient(State(state)).undo(lesson, robot=robot, since=start), as_json)


def parse_time(text: str) -> float:
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([smhd])(?: ago)?", text.strip()):
        return time.time() - float(span[1]) * _SECONDS[span[2]]
    try:
        return datetime.fromisoformat(re.sub("Z$", "+00:00", text.strip())).timestamp()
    except (ValueError, OverflowError):
        hint = "write it as 2026-03-01 14:00, 30m, 2h or 1d"
        raise OwclError(f"{text!r} is not a time", hint) from None


def rename(
    name: ClassName,
    new: Annotated[str, Argument(help="The new name.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rename a class."""
    output.learned(LocalClient(State(state)).rename(name, new), as_json)


def merge(
    name: ClassName,
    into: Annotated[str, Argument(help="The class that receives its samples.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Merge one class into another."""
    output.learned(LocalClient(State(state)).merge(name, into), as_json)


def relabel(
    samples: Annotated[list[str], Argument(help="Ids from `owcl samples`.")],
    name: Annotated[str, Argument(help="The correct class, new or existing.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move samples to another class."""
    output.learned(LocalClient(State(state)).relabel(samples, name), as_json)


def forget(
    name: OptionalClassName = None,
    samples: SampleIds = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a class or samples from the head. They stay on disk, and `undo` restores them."""
    output.learned(LocalClient(State(state)).forget(name, samples=samples or ()), as_json)


def purge(
    name: OptionalClassName = None,
    samples: SampleIds = None,
    lesson: Annotated[str | None, Option(metavar="ID", help="All samples of this lesson.")] = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase images and embeddings permanently. There is no undo."""
    receipt = LocalClient(State(state)).purge(name, samples=samples or (), lesson=lesson)
    output.learned(receipt, as_json)
    output.finish(len(receipt.unreached))


def dismiss(
    ids: Annotated[list[str], Argument(help="Ids from `owcl unknowns` or `owcl seen`.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Clear sightings from the inbox or the review, and learn nothing. `undo` restores them."""
    request = Dismiss(sightings=checked_ids(ids))
    output.learned(LocalClient(State(state)).send(request, Dismissed), as_json)
