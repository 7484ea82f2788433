"""The commands that only read: `unknowns`, `classes`, `samples`, `history` and `status`."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Exit, Option

from owcl_stream.api.client import Client
from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.corrections import ClassName
from owcl_stream.cli.options import JsonOption, StateOption, StrictnessOption
from owcl_stream.domain.events import Heartbeat
from owcl_stream.domain.words import count
from owcl_stream.protocol.replies import LearnerStatus
from owcl_stream.protocol.requests import GetStatus
from owcl_stream.services.console import registry
from owcl_stream.storage.state import State
from owcl_stream.tools import output, sharing

ExportOption = Annotated[Path | None, Option(metavar="DIR", help="Save the images in this folder.")]

log = logging.getLogger(__name__)


def unknowns(
    export: ExportOption = None, state: StateOption = None, as_json: JsonOption = False
) -> None:
    """List the unknown objects that wait for a label."""
    client = connect(state)
    groups = client.unknowns()
    if export:
        for group in groups:
            views = (view for sighting in group.sightings for view in sighting.views)
            sharing.save_images(client, views, export.expanduser() / group.id)
    shown = (
        {
            "id": group.id,
            "frames": group.frames,
            "sightings": len(group.sightings),
            "last seen": format_time(max(sighting.last_seen for sighting in group.sightings)),
            "nearest": group.nearest,
            "source": ", ".join(dict.fromkeys(sighting.source for sighting in group.sightings)),
        }
        for group in groups
    )
    output.rows(groups, shown, as_json)
    if output.prints_text(as_json):
        log.info("name one with `owcl label ID NAME`" if groups else "nothing waits for a label")


def classes(state: StateOption = None, as_json: JsonOption = False) -> None:
    """List the classes that have been taught."""
    taught = connect(state).classes()
    shown = [{"name": c.name, "samples": c.samples, "sightings": c.sightings} for c in taught]
    if any(info.reviewed for info in taught):
        for row, info in zip(shown, taught, strict=True):
            row["precision"] = f"{info.precision:.2f} of {info.reviewed}" if info.reviewed else ""
    output.rows(taught, shown, as_json)
    if not taught and output.prints_text(as_json):
        log.info("no class has been taught; see `owcl teach --help`")


def samples(
    name: ClassName,
    export: ExportOption = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the samples of one class."""
    client = LocalClient(State(state))
    listed = client.samples(name)
    if export:
        sharing.save_images(client, (sample.id for sample in listed), export.expanduser())
    output.rows(listed, ({"id": s.id, "from": s.file or s.text} for s in listed), as_json)


def history(state: StateOption = None, as_json: JsonOption = False) -> None:
    """List the lessons, oldest first."""
    lessons = connect(state).history()
    shown = (
        {
            "id": lesson.id,
            "time": format_time(lesson.time),
            "robot": lesson.robot,
            "lesson": lesson.summary + " (undone)" * lesson.undone,
        }
        for lesson in lessons
    )
    output.rows(lessons, shown, as_json)


def status(
    state: StateOption = None, strictness: StrictnessOption = None, as_json: JsonOption = False
) -> None:
    """Show what is taught, what runs, and the console's address."""
    robot_state = State(state)
    consoles = registry.urls(robot_state)
    fields = {"state": str(robot_state.folder), "console": consoles[0] if consoles else None}
    if output.prints_text(as_json):
        for url in consoles:  # not in the table, because a wrapped address cannot be opened
            output.say(f"the console is at {url}")
    elif _is_unused(state):
        empty = {"running": False, "sources": [], "classes": 0, "samples": 0, "unknowns": 0}
        output.print_json(fields | empty)
    learner = connect(state).send(GetStatus(strictness), LearnerStatus)
    running = robot_state.is_running()
    sources = Client(state, timeout_s=15).sources() if running else []
    shown = {
        "state": robot_state.folder,
        "pipeline": "running" if running else "not running",
        **_learner_rows(learner),
        **{f"source {heartbeat.source}": _source_row(heartbeat) for heartbeat in sources},
    }
    fields = msgspec.to_builtins(learner) | fields | {"running": running, "sources": sources}
    output.record(fields, shown, as_json)


def _is_unused(folder: Path | None) -> bool:
    """A new state gives empty lists, but a mistyped path must be an error."""
    state = State(folder)
    return not state.store.exists() and (folder is None or state.folder.is_dir())


def connect(folder: Path | None) -> LocalClient:
    if _is_unused(folder):
        log.info("nothing has been taught or seen in %s yet", State(folder).folder)
        raise Exit(0)
    return LocalClient(State(folder))


def _learner_rows(status: LearnerStatus) -> dict[str, str]:
    rows = {
        "robot": status.robot,
        "model": status.model,
        "bundle": status.bundle,
        "head": f"{status.head}, version {status.head_version}, threshold {status.threshold:.2f}",
        "taught": f"{count(status.classes, 'class')} from {count(status.samples, 'sample')}",
        "scene": "not adapted; see `owcl adapt --help`",
        "strictness": f"{status.strictness:g}",
        "unknowns": f"{count(status.unknowns, 'group')} waiting",
        "record": "off",
    }
    if status.keep_days and status.keep_mb:
        rows["record"] = f"keeps {status.keep_days:g} days, in up to {status.keep_mb:g} MB"
    if status.scene_samples:
        rows["scene"] = f"adapted to {count(status.scene_samples, 'sample')}"
    if status.expected_recognised is not None:
        rows["held out"] = f"{status.expected_recognised:.0%} of other sessions' views recognised"
        if status.expected_false_names is not None:
            rows["held out"] += f"; {status.expected_false_names:.0%} of an untaught class misnamed"
    if better := status.better_model:
        rows["model"] += f"; a more accurate one exists: `owcl migrate --model {better}`"
    if status.evicted:
        rows["unknowns"] += f"; a full inbox has dropped {count(status.evicted, 'sighting')}"
    if fleet := status.fleet:
        rows["fleet"] = (
            f"{fleet.server}: {fleet.error or 'connected'}; {count(fleet.unsent, 'lesson')} to "
            f"send; {count(fleet.malformed, 'malformed message')}"
        )
    if status.set_aside:
        rows["set aside"] = f"{count(status.set_aside, 'sample')} with no embedding for this bundle"
    return rows


def _source_row(heartbeat: Heartbeat) -> str:
    return (
        f"{heartbeat.error or heartbeat.state}; {heartbeat.fps} fps in {heartbeat.precision} on "
        f"{heartbeat.provider}; {count(heartbeat.frames, 'frame')}, {heartbeat.dropped} dropped"
    )


def format_time(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp):%Y-%m-%d %H:%M:%S}"
