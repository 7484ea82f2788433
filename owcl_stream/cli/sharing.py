"""`owcl share` and `owcl import`."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream.api.local_client import LocalClient
from owcl_stream.api.teaching import Lesson, TeachingSession
from owcl_stream.cli.options import JsonOption, ModelOption, StateOption
from owcl_stream.cli.teach import reporting
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.words import count
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import ClassContents
from owcl_stream.storage import class_folders, scratch, shared_file
from owcl_stream.storage.state import State, create_private, create_private_folder
from owcl_stream.storage.store import read_setup
from owcl_stream.tools import output

_AT_A_TIME = 128  # samples
_UNNAMED: dict[str, Lesson] = {
    "ignored": requests.Ignore,
    "unknown": requests.MarkUnknown,
    "scene": requests.Adapt,
}

log = logging.getLogger(__name__)


class _Written(msgspec.Struct):
    name: str | None
    role: str
    samples: int
    path: str


def share(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A new file, such as mugs.owcl.")],
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME", help="Only this class. Repeatable.", show_default="all"
        ),
    ] = None,
    images: Annotated[bool, typer.Option(help="Include the pictures.")] = True,
    as_folders: Annotated[
        bool, typer.Option("--folders", help="Make FILE a folder of images for each class.")
    ] = False,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write what has been taught into a file, for `owcl import` on another robot."""
    link, path = LocalClient(State(state)), path.expanduser()
    if as_folders and not images:
        raise OwclError("--folders holds nothing but images; leave out --no-images")
    if path.exists() and not (as_folders and path.is_dir() and not any(path.iterdir())):
        raise OwclError(f"{path} exists; choose another name, or remove it")
    classes = _chosen(_contents(link), names or [], named_only=as_folders)
    written = (
        _as_folders(link, classes, path) if as_folders else _as_file(link, classes, path, images)
    )
    shown = (
        {"class": one.name or f"({one.role})", "samples": one.samples, "in": one.path}
        for one in written
    )
    output.rows(written, shown, as_json)


def _contents(link: LocalClient) -> list[ClassContents]:
    return link.send(requests.GetContents(), replies.Contents).classes


def _chosen(
    classes: list[ClassContents], names: list[str], named_only: bool
) -> list[ClassContents]:
    named = {labels.key(one.name): one for one in classes if one.role == "named"}
    keys = {labels.key(labels.clean(name)): name for name in names}
    for key in keys.keys() - named.keys():
        raise OwclError(f"there is no class {keys[key]!r}; see `owcl classes`")
    if chosen := [named[key] for key in keys] or ([*named.values()] if named_only else classes):
        return chosen
    raise OwclError("no class has been taught, so there is nothing to share")


def _as_file(
    link: LocalClient, classes: list[ClassContents], path: Path, images: bool
) -> list[_Written]:
    def samples() -> Iterator[requests.SharedSample]:
        ids = list(dict.fromkeys(id for one in classes for id in one.samples))
        for start in range(0, len(ids), _AT_A_TIME):
            request = requests.GetSamples(ids[start : start + _AT_A_TIME], images)
            yield from link.send(request, replies.Shared).samples

    if not path.parent.is_dir():
        raise OwclError(f"there is no folder {path.parent}; make it first")
    with scratch.folder(link.state, path.parent) as folder:
        with create_private(partial := folder / "partial") as file:
            classes = shared_file.write(file, link.status().model, classes, samples())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    return [_Written(one.name or None, one.role, len(one.samples), str(path)) for one in classes]


def _as_folders(link: LocalClient, classes: list[ClassContents], root: Path) -> list[_Written]:
    names, written = class_folders.folder_names(one.name for one in classes), []
    for one in classes:
        folder, done = root / names[one.name], 0
        for _, jpeg in link.images(one.samples):
            create_private_folder(folder)
            with create_private(folder / f"{(done := done + 1):04}.jpg") as file:
                file.write(jpeg)
        if bare := len(one.samples) - done:
            log.warning("%s: %s came with no image", one.name, count(bare, "sample"))
        written.append(_Written(one.name, one.role, done, str(folder)))
    return written


def import_(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `owcl share`.")],
    purged: Annotated[
        bool, typer.Option("--purged", help="Also bring back samples that were purged here.")
    ] = False,
    state: StateOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the classes in a shared file, as one lesson. What is here already stays as it is."""
    if (path := path.expanduser()).is_dir():
        raise OwclError(f"{path} is a folder; `owcl teach` takes folders of images")
    with closing(shared_file.SharedFile(path)) as shared:
        session = TeachingSession(place := State(state), model, "auto")
        ours = replies.Contents([], [], {})
        if read_setup(place.store):
            ours = LocalClient(place).send(requests.GetContents(), replies.Contents)
        classes = _news(shared.manifest.classes, ours)
        if not purged and (erased := _ids(classes) & _with_copies(ours.purged, ours)):
            left_out = count(len(erased), "sample")
            log.warning("left out %s that had been purged here; --purged takes them", left_out)
            classes = shared_file.only(classes, _ids(classes) - erased)
        if shared.manifest.fingerprint != session.bundle.manifest.fingerprint:
            classes = _with_images(classes, shared, path, session)
        if not classes:
            log.info("all that can be taken from %s is here already", path)
            return
        lessons = [(_lesson(contents), contents.sightings) for contents in classes]
        with reporting(session, as_json):
            session.teach_shared(lessons, shared.sample)


def _with_copies(samples: Iterable[str], ours: replies.Contents) -> set[str]:
    ids = set(samples)
    return ids | {id for id, sample in ours.copies.items() if sample in ids}


def _news(theirs: list[ClassContents], ours: replies.Contents) -> list[ClassContents]:
    """A sample that is here keeps its class, which may have been corrected since."""
    news = []
    for is_scene in (False, True):  # a sample may be in the scene, and in a class as well
        given, held = (
            [c for c in side if (c.role == "scene") == is_scene] for side in (theirs, ours.classes)
        )
        news += shared_file.only(given, _ids(given) - _with_copies(_ids(held), ours))
    return news


def _with_images(
    classes: list[ClassContents],
    shared: shared_file.SharedFile,
    path: Path,
    session: TeachingSession,
) -> list[ClassContents]:
    usable = set(filter(shared.has_image, _ids(classes)))
    if bare := len(_ids(classes) - usable):
        session.skip(
            f"{count(bare, 'sample')} in {path} came with no image, from another bundle "
            f"({shared.manifest.model}); share with images, or use that bundle"
        )
        if not usable:
            raise Reported("no sample can be used")
    return shared_file.only(classes, usable)


def _ids(classes: list[ClassContents]) -> set[str]:
    return {id for one in classes for id in one.samples}


def _lesson(one: ClassContents) -> Lesson:
    return partial(requests.Teach, one.name) if one.role == "named" else _UNNAMED[one.role]
