"""`owcl share` and `owcl import`."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from owcl_stream.api.teaching import TeachingSession
from owcl_stream.cli.options import JsonOption, ModelOption, StateOption, WholeFrameOption
from owcl_stream.cli.teach import reporting
from owcl_stream.domain.errors import OwclError
from owcl_stream.storage import shared_file
from owcl_stream.storage.state import State
from owcl_stream.tools import importing, output, sharing

log = logging.getLogger(__name__)


def share(
    path: Annotated[Path, Argument(help="A new file, such as mugs.owcl; or a data set's folder.")],
    format: Annotated[
        sharing.Format | None,
        Option(help="A file for another robot, or a kind of data set.", show_default="owcl"),
    ] = None,
    names: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Only this class. Repeatable.")
    ] = None,
    images: Annotated[bool, Option(help="Include the images.")] = True,
    as_folders: Annotated[bool, Option("--folders", help="The same as --format folders.")] = False,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the taught classes for another robot, or as a data set."""
    if as_folders and format not in (None, "folders"):
        raise OwclError(f"--folders contradicts --format {format}", "leave one out")
    format = "folders" if as_folders else format or "owcl"
    if format != "owcl" and not images:
        raise OwclError("a data set needs its images", "leave out --no-images")
    written = sharing.write(State(state), path.expanduser(), names or [], images, format)
    rows = ({"class": c.name or f"({c.role})", "samples": c.samples, "in": c.path} for c in written)
    output.rows(written, rows, as_json)


def import_(
    path: Annotated[Path, Argument(metavar="FILE", help="A file from `owcl share`.")],
    purged: Annotated[bool, Option("--purged", help="Include samples purged here.")] = False,
    state: StateOption = None,
    model: ModelOption = None,
    whole_frame: WholeFrameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the classes from a shared file, as one lesson. Existing samples do not change."""
    if (path := path.expanduser()).is_dir():
        raise OwclError(f"{path} is a folder", "use `owcl teach` for folders of images")
    with closing(shared_file.SharedFile(path)) as shared:
        session = TeachingSession(
            robot_state := State(state), model, "auto", whole_frame=whole_frame
        )
        importing.match_mode(shared, session)
        classes = importing.new_classes(shared, robot_state, purged)
        if shared.manifest.fingerprint != session.bundle.manifest.fingerprint:
            classes = importing.embeddable(classes, shared, path, session)
        if not classes:
            log.info("everything usable in %s is here already", path)
            return
        lessons = [(importing.lesson(contents), contents.sightings) for contents in classes]
        with reporting(session, as_json):
            session.teach_shared(lessons, shared.sample)
