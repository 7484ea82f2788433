"""The verbs that change what has been taught, or clear the inbox."""

import re
import time
from datetime import datetime
from typing import Annotated

import typer

from owcl_stream.api.base import checked_ids
from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.options import JsonOption, StateOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.replies import Dismissed
from owcl_stream.protocol.requests import Dismiss
from owcl_stream.storage.state import State
from owcl_stream.tools import output

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Class = Annotated[str, typer.Argument(metavar="CLASS", help="A name from `owcl classes`.")]
AnyClass = Annotated[str | None, typer.Argument(metavar="[CLASS]", help="A whole class.")]
Samples = Annotated[
    list[str] | None,
    typer.Option("--sample", metavar="ID", help="One sample from `owcl samples`. Repeatable."),
]


def undo(
    lesson: Annotated[
        str | None, typer.Argument(help="An id from `owcl history`.", show_default="the last")
    ] = None,
    robot: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --since: all the lessons of this robot."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2026-03-01 14:00; or 30m, 2h or 1d ago."),
    ] = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take back a lesson, as if it had never been given, on every robot of the fleet."""
    moment = None if since is None else _moment(since)
    output.learned(LocalClient(State(state)).undo(lesson, robot=robot, since=moment), as_json)


def _moment(text: str) -> float:
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([smhd])(?: ago)?", text.strip()):
        return time.time() - float(span[1]) * _SECONDS[span[2]]
    try:
        return datetime.fromisoformat(re.sub("Z$", "+00:00", text.strip())).timestamp()
    except (ValueError, OverflowError):
        raise OwclError(f"--since takes 2026-03-01 14:00, 30m, 2h or 1d; not {text!r}") from None


def rename(
    name: Class,
    new: Annotated[str, typer.Argument(help="Its new name.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a class another name."""
    output.learned(LocalClient(State(state)).rename(name, new), as_json)


def merge(
    name: Class,
    into: Annotated[str, typer.Argument(help="The class that takes its samples.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make two classes one."""
    output.learned(LocalClient(State(state)).merge(name, into), as_json)


def relabel(
    samples: Annotated[list[str], typer.Argument(help="Ids from `owcl samples`.")],
    name: Annotated[str, typer.Argument(help="Their right class, new or known.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move samples to another class."""
    output.learned(LocalClient(State(state)).relabel(samples, name), as_json)


def forget(
    name: AnyClass = None,
    samples: Samples = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take a class, or some samples, out of the head. `undo` brings them back."""
    output.learned(LocalClient(State(state)).forget(name, samples=samples or ()), as_json)


def purge(
    name: AnyClass = None,
    samples: Samples = None,
    lesson: Annotated[
        str | None, typer.Option(metavar="ID", help="All that one lesson taught.")
    ] = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase images and embeddings for good. There is no undo."""
    receipt = LocalClient(State(state)).purge(name, samples=samples or (), lesson=lesson)
    output.learned(receipt, as_json)
    output.finish(len(receipt.unreached))


def dismiss(
    ids: Annotated[list[str], typer.Argument(help="Groups or sightings from `owcl unknowns`.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Clear unknowns from the inbox, and learn nothing from them. `undo` brings them back."""
    output.learned(
        LocalClient(State(state)).send(Dismiss(sightings=checked_ids(ids)), Dismissed), as_json
    )
