"""The commands that give examples: `teach`, `describe`, `label`, `ignore` and their relatives."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.api.local_client import LocalClient
from owcl_stream.api.teaching import BatchFactory, TeachingSession
from owcl_stream.cli import options
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.perception.crops import parse_region
from owcl_stream.protocol import requests
from owcl_stream.sources import files
from owcl_stream.sources.datasets import reader
from owcl_stream.sources.datasets.annotations import BoxedDataset, BoxedImage
from owcl_stream.sources.datasets.labelled import LabelledFile
from owcl_stream.sources.frame import printable
from owcl_stream.storage.state import State
from owcl_stream.tools import output

_IDS_OR_PATHS = "Ids from `owcl unknowns` or `owcl seen`, or images, videos and folders."
_INBOX_ID = re.compile(r"[0-9a-f]{10,12}")
_CorrectOption = Annotated[
    bool,
    typer.Option(
        "--correct",
        help="Also move this object's samples from a class that it was wrongly taught as.",
    ),
]

log = logging.getLogger(__name__)


def teach(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Class folders, COCO, YOLO or CSV, zipped or not; with --label, files."
        ),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Teach everything as this one class.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="S", help="Teach what this source sees now.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to record --source.")] = 5.0,
    correct: _CorrectOption = False,
    roi: options.RoiOption = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    head: options.HeadOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Teach classes from folders, images, videos or a camera. One `undo` reverts all of it."""
    if bool(paths) == (source is not None) or (source is not None and label is None):
        raise OwclError(
            "it is not clear what to teach",
            "give a folder of classes, or --label NAME with either files or --source",
        )
    session = TeachingSession(State(state), model, device, head, parse_region(roi), whole_frame)
    teach_as = partial(requests.Teach, correct=correct)
    with reporting(session, as_json):
        if label is None:
            _teach_data_sets(session, teach_as, paths or [])
        elif source is None:
            session.teach_files(
                [(partial(teach_as, labels.clean(label)), files.media_of(paths or []))]
            )
        else:
            session.teach_source(partial(teach_as, labels.clean(label)), source, seconds)


def describe(
    names: Annotated[list[str], typer.Argument(metavar="NAME…", help="A name for each class.")],
    text: Annotated[
        str | None,
        typer.Option("--as", metavar="TEXT", help="What the one class looks like, in English."),
    ] = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Make classes from words alone, with no picture."""
    session = TeachingSession(State(state), model, "cpu", whole_frame=whole_frame)
    output.learned(session.describe(requests.Describe(names, text)), as_json)


def label(
    ids: Annotated[list[str], typer.Argument(help="Ids from `owcl unknowns` or `owcl seen`.")],
    name: Annotated[str, typer.Argument(help="Their class, new or known.")],
    correct: _CorrectOption = False,
    state: options.StateOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Name unknown objects, or confirm or correct the names of past sightings."""
    output.learned(LocalClient(State(state)).teach(name, sightings=ids, correct=correct), as_json)


def ignore(
    things: Annotated[list[str] | None, typer.Argument(help=_IDS_OR_PATHS)] = None,
    source: Annotated[
        str | None, typer.Option(metavar="S", help="Ignore every unknown object that it sees now.")
    ] = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Teach something to be reported as `ignored`, such as the background or a hand."""
    if bool(things) == (source is not None):
        raise OwclError("it is not clear what to ignore", "give ids or files, or else --source")
    session = TeachingSession(State(state), model, device, whole_frame=whole_frame)
    if source is None:
        _mark(requests.Ignore, things or [], session, as_json)
    else:
        with reporting(session, as_json):
            session.teach_in_view(requests.Ignore, source)


def mark_unknown(
    things: Annotated[list[str], typer.Argument(help=_IDS_OR_PATHS)],
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Teach that something is in no class: it stays `unknown`, and is not asked about again."""
    session = TeachingSession(State(state), model, device, whole_frame=whole_frame)
    _mark(requests.MarkUnknown, things, session, as_json)


def adapt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Images, videos and folders of the scene.", show_default="the inbox"),
    ] = None,
    roi: options.RoiOption = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Adapt the head to this scene from unlabelled images, to tell its objects apart better."""
    session = TeachingSession(State(state), model, device, None, parse_region(roi), whole_frame)
    with reporting(session, as_json):
        if paths:
            session.teach_files([(requests.Adapt, files.media_of(paths))])
        else:
            session.send(requests.Adapt())


@contextmanager
def reporting(session: TeachingSession, as_json: bool) -> Iterator[None]:
    """Show the session's progress during the block, and print its receipt afterwards."""
    with output.progress() as bar:
        task = bar.add_task("learning", visible=False)
        session.on_progress = lambda done, total: bar.update(
            task, completed=done, total=total, visible=True
        )
        yield
    output.learned(receipt := session.receipt(), as_json)
    output.finish(len(receipt.skipped))


def _mark(
    lesson: BatchFactory, targets: list[str], session: TeachingSession, as_json: bool
) -> None:
    with reporting(session, as_json):
        if all(_INBOX_ID.fullmatch(target) and not Path(target).exists() for target in targets):
            session.send(lesson(sightings=targets))
        else:
            session.teach_files([(lesson, files.media_of([Path(target) for target in targets]))])


def _teach_data_sets(session: TeachingSession, teach_as: BatchFactory, paths: list[Path]) -> None:
    labelled, boxed = list[LabelledFile](), list[BoxedImage]()
    for path in paths:
        if not (dataset := reader.read(path)):
            cause = f"{printable(path)} has no class subfolders"
            raise OwclError(cause, "give its class name with --label")
        for cause in dataset.skipped:
            session.skip(cause)
        if isinstance(dataset, BoxedDataset):
            boxed += dataset.to_teach()
            held_out = len(dataset.images) - len(dataset.to_teach())
        else:
            labelled += dataset.to_teach()
            held_out = len(dataset.files) - len(dataset.to_teach())
        if held_out:
            others = count(held_out, "file")
            log.info("left out %s of %s that its splits do not train on", others, printable(path))
    if not labelled and not any(image.objects for image in boxed):
        raise OwclError("the data set has no box to teach", "label some of its training images")
    session.teach_data_set(teach_as, labelled, boxed)
