"""The verbs that only look: `unknowns`, `classes`, `samples`, `history` and `status`."""

import logging
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream.api.client import Client
from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.corrections import Class
from owcl_stream.cli.options import JsonOption, StateOption, StrictnessOption
from owcl_stream.domain.events import Heartbeat
from owcl_stream.domain.words import count
from owcl_stream.protocol.replies import LearnerStatus
from owcl_stream.protocol.requests import GetStatus
from owcl_stream.services.console import registry
from owcl_stream.storage.state import State, create_private, create_private_folder
from owcl_stream.tools import output

ExportOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the pictures into this folder.")
]

log = logging.getLogger(__name__)


def unknowns(
    export: ExportOption = None, state: StateOption = None, as_json: JsonOption = False
) -> None:
    """List the groups of unknown sightings that wait for a label, the most seen first."""
    link = _link(state)
    groups = link.unknowns()
    if export:
        for group in groups:
            views = (view for sighting in group.sightings for view in sighting.views)
            _write_images(link, views, export / group.id)
    shown = (
        {
            "id": group.id,
            "frames": group.frames,
            "sightings": len(group.sightings),
            "last seen": _moment(max(one.last_seen for one in group.sightings)),
            "nearest": group.nearest,
            "source": ", ".join(dict.fromkeys(one.source for one in group.sightings)),
        }
        for group in groups
    )
    output.rows(groups, shown, as_json)
    if output.is_for_people(as_json):
        log.info("name one with `owcl label ID NAME`" if groups else "nothing waits for a label")


def classes(state: StateOption = None, as_json: JsonOption = False) -> None:
    """List the classes that have been taught."""
    found = _link(state).classes()
    shown = (
        {"name": one.name, "samples": one.samples, "sightings": one.sightings} for one in found
    )
    output.rows(found, shown, as_json)
    if not found and output.is_for_people(as_json):
        log.info("no class has been taught; see `owcl teach --help`")


def samples(
    name: Class, export: ExportOption = None, state: StateOption = None, as_json: JsonOption = False
) -> None:
    """List the samples of one class."""
    link = LocalClient(State(state))
    found = link.samples(name)
    if export:
        _write_images(link, (one.id for one in found), export)
    output.rows(found, ({"id": one.id, "file": one.file} for one in found), as_json)


def history(state: StateOption = None, as_json: JsonOption = False) -> None:
    """List the lessons, the oldest first."""
    found = _link(state).history()
    shown = (
        {
            "id": one.id,
            "time": _moment(one.time),
            "robot": one.robot,
            "lesson": one.summary + " (undone)" * one.undone,
        }
        for one in found
    )
    output.rows(found, shown, as_json)


def status(
    state: StateOption = None, strictness: StrictnessOption = None, as_json: JsonOption = False
) -> None:
    """Say what the state holds, how the pipeline is doing, and where the console is."""
    place = State(state)
    consoles = registry.urls(place)
    console = {"console": consoles[0] if consoles else None}
    if output.is_for_people(as_json):
        for url in consoles:  # not in the table, where an address broken in two cannot be opened
            output.say(f"the console is at {url}")
    if _is_unused(state) and not output.is_for_people(as_json):
        nothing = {"running": False, "sources": [], "classes": 0, "samples": 0, "unknowns": 0}
        output.print_json({"state": str(place.folder), **nothing, **console})
    known = _link(state).send(GetStatus(strictness), LearnerStatus)
    running = place.is_running()
    sources = Client(state, timeout_s=15).sources() if running else []
    shown = {
        "state": place.folder,
        "robot": known.robot,
        "pipeline": "running" if running else "not running",
        "model": known.model,
        "bundle": known.bundle,
        "head": f"{known.head}, version {known.head_version}, threshold {known.threshold:.2f}",
        "taught": f"{count(known.classes, 'class')} from {count(known.samples, 'sample')}",
        "scene": f"adapted to {count(known.scene_samples, 'sample')}"
        if known.scene_samples
        else "not adapted to; see `owcl adapt --help`",
        "strictness": _expectation(known),
        "unknowns": f"{count(known.unknowns, 'group')} waiting"
        + f"; a full inbox has dropped {count(known.evicted, 'sighting')}" * bool(known.evicted),
        **_fleet(known),
        **{f"source {beat.source}": _health(beat) for beat in sources},
    }
    fields = {"state": str(place.folder), "running": running, "sources": sources, **console}
    output.record(msgspec.to_builtins(known) | fields, shown, as_json)


def _is_unused(state: Path | None) -> bool:
    """A state that is yet to be used lists nothing. A mistyped one is an error."""
    place = State(state)
    return not place.store.exists() and (state is None or place.folder.is_dir())


def _link(state: Path | None) -> LocalClient:
    place = State(state)
    if _is_unused(state):
        log.info("nothing has been taught or seen in %s yet", place.folder)
        raise typer.Exit(0)
    return LocalClient(place)


def _write_images(link: LocalClient, samples: Iterable[str], folder: Path) -> None:
    folder = folder.expanduser()
    create_private_folder(folder)
    for id, jpeg in link.images(samples):
        with create_private(folder / f"{id}.jpg") as file:
            file.write(jpeg)


def _expectation(known: LearnerStatus) -> str:
    share = known.expected_recognised
    expected = "" if share is None else f"; expect {share:.0%} of taught things to be recognised"
    return f"{known.strictness:g}{expected}"


def _fleet(known: LearnerStatus) -> dict[str, str]:
    shown = {}
    if fleet := known.fleet:
        shown["fleet"] = (
            f"{fleet.server}: {fleet.error or 'connected'}; {count(fleet.unsent, 'lesson')} to "
            f"send; {count(fleet.malformed, 'malformed message')}"
        )
    if known.set_aside:
        shown["set aside"] = f"{count(known.set_aside, 'sample')} with no embedding by this bundle"
    return shown


def _health(beat: Heartbeat) -> str:
    return (
        f"{beat.error or beat.state}; {beat.fps} frames a second in {beat.precision} on "
        f"{beat.provider}; {count(beat.frames, 'frame')}, {beat.dropped} dropped"
    )


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}"
