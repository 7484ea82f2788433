"""Writing the taught classes to a shared file, or as folders of images."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import ClassContents
from owcl_stream.storage import class_folders, scratch, shared_file
from owcl_stream.storage.state import State, create_private, create_private_folder

_SAMPLES_PER_REQUEST = 128

log = logging.getLogger(__name__)


class WrittenClass(msgspec.Struct):
    name: str | None
    role: str
    samples: int
    path: str


def write(
    state: State, path: Path, names: list[str], images: bool, as_folders: bool
) -> list[WrittenClass]:
    """Write the named classes, or all of them if there are no `names`."""
    client = LocalClient(state)
    if path.exists() and not (as_folders and path.is_dir() and not any(path.iterdir())):
        raise OwclError(f"{path} exists", "choose another name, or remove it", "conflict")
    classes = client.send(requests.GetContents(), replies.Contents).classes
    named = {labels.key(c.name): c for c in classes if c.role == "named"}
    keys = {labels.key(labels.clean(name)): name for name in names}
    for key in keys.keys() - named.keys():
        raise OwclError(f"there is no class {keys[key]!r}", "see `owcl classes`", "not_found")
    classes = [named[key] for key in keys] or ([*named.values()] if as_folders else classes)
    if not classes:
        raise OwclError("there is nothing to share", "teach a class first", "not_found")
    if as_folders:
        return list(_write_folders(client, classes, path))
    return _write_file(client, classes, path, images)


def save_images(client: LocalClient, sample_ids: Iterable[str], folder: Path) -> None:
    """Save each sample's image under the sample's id."""
    create_private_folder(folder)
    for sample_id, jpeg in client.images(sample_ids):
        with create_private(folder / f"{sample_id}.jpg") as file:
            file.write(jpeg)


def _write_file(
    client: LocalClient, classes: list[ClassContents], path: Path, images: bool
) -> list[WrittenClass]:
    def samples() -> Iterator[requests.SharedSample]:
        ids = list(dict.fromkeys(id for contents in classes for id in contents.samples))
        for start in range(0, len(ids), _SAMPLES_PER_REQUEST):
            request = requests.GetSamples(ids[start : start + _SAMPLES_PER_REQUEST], images)
            yield from client.send(request, replies.Shared).samples

    if not path.parent.is_dir():
        raise OwclError(f"there is no folder {path.parent}", "create it first", "not_found")
    with scratch.folder(client.state, path.parent) as folder:
        with create_private(partial := folder / "partial") as file:
            classes = shared_file.write(file, client.status(), classes, samples())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    return [WrittenClass(c.name or None, c.role, len(c.samples), str(path)) for c in classes]


def _write_folders(
    client: LocalClient, classes: list[ClassContents], root: Path
) -> Iterator[WrittenClass]:
    folder_names = class_folders.folder_names(contents.name for contents in classes)
    for contents in classes:
        folder, written = root / folder_names[contents.name], 0
        for written, (_, jpeg) in enumerate(client.images(contents.samples), start=1):
            create_private_folder(folder)
            with create_private(folder / f"{written:04}.jpg") as file:
                file.write(jpeg)
        if missing := len(contents.samples) - written:
            log.warning("%s: %s came with no image", contents.name, count(missing, "sample"))
        yield WrittenClass(contents.name, contents.role, written, str(folder))
