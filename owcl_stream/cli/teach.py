"""The verbs that give examples: `teach`, `label`, `ignore`, `mark-unknown` and `adapt`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.api.local_client import LocalClient
from owcl_stream.api.teaching import Lesson, TeachingSession
from owcl_stream.cli.options import (
    DeviceOption,
    HeadOption,
    JsonOption,
    ModelOption,
    RoiOption,
    StateOption,
)
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import parse_region
from owcl_stream.protocol import requests
from owcl_stream.sources import files
from owcl_stream.storage.state import State
from owcl_stream.tools import output

Things = Annotated[
    list[str], typer.Argument(help="Ids from `owcl unknowns`, or images, videos and folders.")
]

_INBOX_ID = re.compile(r"[0-9a-f]{10,12}")


def teach(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="A folder with a subfolder for each class; or, with --label, files."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Teach everything as this one class.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="S", help="Teach what this source sees now.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to watch --source.")] = 5.0,
    correct: Annotated[
        bool,
        typer.Option(
            "--correct",
            help="It was taught under a wrong name: move the samples that show the same object.",
        ),
    ] = False,
    roi: RoiOption = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    head: HeadOption = None,
    as_json: JsonOption = False,
) -> None:
    """Teach classes from folders, images, videos or a camera. One `undo` takes it all back."""
    if bool(paths) == (source is not None) or (source is not None and label is None):
        raise OwclError("give a folder of classes; or --label NAME with either files or --source")
    session = TeachingSession(State(state), model, device, head, parse_region(roi))
    teach_as = partial(requests.Teach, correct=correct)
    if label is None:
        classes = [one for folder in paths or [] for one in _class_folders(folder)]
        session.show([(partial(teach_as, name), found) for name, found in classes])
    elif source is None:
        session.show([(partial(teach_as, labels.clean(label)), _media(paths or []))])
    else:
        session.watch(partial(teach_as, labels.clean(label)), source, seconds)
    session.report(as_json)


def label(
    ids: Annotated[list[str], typer.Argument(help="Groups or sightings from `owcl unknowns`.")],
    name: Annotated[str, typer.Argument(help="Their class, new or known.")],
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Name unknowns that the pipeline has flagged."""
    output.learned(LocalClient(State(state)).teach(name, sightings=ids), as_json)


def ignore(
    things: Things,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Teach that something is of no interest, as a background or a hand is."""
    _mark(requests.Ignore, things, TeachingSession(State(state), model, device), as_json)


def mark_unknown(
    things: Things,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Teach that something belongs to none of the classes."""
    _mark(requests.MarkUnknown, things, TeachingSession(State(state), model, device), as_json)


def adapt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Images, videos and folders of the scene.", show_default="the inbox"),
    ] = None,
    roi: RoiOption = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Learn from unlabelled views what things here have in common, to tell them apart better."""
    session = TeachingSession(State(state), model, device, region=parse_region(roi))
    if paths:
        session.show([(requests.Adapt, _media(paths))])
    else:
        session.send(requests.Adapt())
    session.report(as_json)


def _mark(lesson: Lesson, things: list[str], session: TeachingSession, as_json: bool) -> None:
    if all(_INBOX_ID.fullmatch(thing) and not Path(thing).exists() for thing in things):
        session.send(lesson(sightings=things))
    else:
        session.show([(lesson, _media([Path(thing) for thing in things]))])
    session.report(as_json)


def _media(paths: list[Path]) -> list[Path]:
    return [file for source in files.named(paths) for file in source.paths]


def _class_folders(folder: Path) -> list[tuple[str, list[Path]]]:
    if not (classes := files.class_folders(folder)):
        raise OwclError(
            f"{folder} has no subfolder for each class; name its one class with --label"
        )
    return [(labels.clean(name), media) for name, media in classes]
