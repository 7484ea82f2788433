"""Writing the taught classes to a shared file, or as a data set."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.replies import ClassContents
from owcl_stream.storage import scratch, shared_file
from owcl_stream.storage.state import State, create_private, create_private_folder
from owcl_stream.tools.exporting import coco, folders, yolo
from owcl_stream.tools.exporting.boxed_samples import LabelledImage, labelled_images

Format = Literal["owcl", "coco", "yolo", "folders"]

_SAMPLES_PER_REQUEST = 128

log = logging.getLogger(__name__)


class WrittenClass(msgspec.Struct):
    name: str | None
    role: str
    samples: int
    path: str


def write(
    state: State, path: Path, names: list[str], images: bool, format: Format
) -> list[WrittenClass]:
    """Write the named classes, or all of them if there are no `names`."""
    client = LocalClient(state)
    is_folder = format != "owcl"
    if path.exists() and not (is_folder and path.is_dir() and not any(path.iterdir())):
        raise OwclError(f"{path} exists", "choose another name, or remove it", "conflict")
    contents = client.send(requests.GetContents(), replies.Contents)
    named = {labels.key(c.name): c for c in contents.classes if c.role == "named"}
    keys = {labels.key(labels.clean(name)): name for name in names}
    for key in keys.keys() - named.keys():
        raise OwclError(f"there is no class {keys[key]!r}", "see `owcl classes`", "not_found")
    classes = [named[key] for key in keys] or ([*named.values()] if is_folder else contents.classes)
    if not classes:
        raise OwclError("there is nothing to share", "teach a class first", "not_found")
    if not is_folder:
        return _write_file(client, classes, path, images)
    if not any(client.images(id for own in classes for id in own.samples)):
        raise OwclError("no sample has an image", "share them as a file, without --format")
    if format == "folders":
        places = list(folders.write(path, client, classes))
    else:
        boxed = _write_boxes(client, classes, contents.scenes, path, format)
        places = [(path, boxed[index]) for index in range(len(classes))]
    written = []
    for own, (place, samples) in zip(classes, places, strict=True):
        if missing := len(own.samples) - samples:
            log.warning("%s: %s came with no image", own.name, count(missing, "sample"))
        written.append(WrittenClass(own.name, own.role, samples, str(place)))
    return written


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


def _write_boxes(
    client: LocalClient,
    classes: list[ClassContents],
    scenes: dict[str, replies.SampleScene],
    root: Path,
    format: Format,
) -> Counter[int]:
    """Write a data set with boxes, and return their number by the index of their class."""
    boxes = Counter[int]()

    def images() -> Iterator[LabelledImage]:
        for image in labelled_images(client, classes, scenes):
            boxes.update(index for index, _ in image.objects)
            yield image

    if client.status().whole_frame:
        log.warning("the state judges whole frames, so each box is that of its whole picture")
    write_dataset = coco.write if format == "coco" else yolo.write
    write_dataset(root, [own.name for own in classes], images())
    return boxes
