"""The taught samples as images with boxes: in their scenes where those are kept."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_box
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception import crops
from owcl_stream.protocol.replies import ClassContents, SampleScene
from owcl_stream.protocol.sockets import digest_of
from owcl_stream.sources import images

_MAX_PADDING_NOISE = 2.5  # the mean difference from the padding's grey that JPEG leaves in a row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledImage:
    name: str  # of its file
    jpeg: bytes
    width: int
    height: int
    objects: list[tuple[int, Box]]  # the index of each one's class, and its box in pixels


def labelled_images(
    client: LocalClient, classes: Sequence[ClassContents], scenes: Mapping[str, SampleScene]
) -> Iterator[LabelledImage]:
    """Each sample that has an image gives one box. Samples of one frame share its image."""
    class_of = {id: index for index, contents in enumerate(classes) for id in contents.samples}
    by_scene = defaultdict[str, list[str]](list)
    for sample in filter(scenes.__contains__, class_of):
        by_scene[scenes[sample].image].append(sample)
    for id, jpeg, pixels in _decoded(client, list(by_scene)):
        height, width = pixels.shape[:2]
        objects = [
            (class_of.pop(sample), as_box(np.multiply(scenes[sample].box, (width, height) * 2)))
            for sample in by_scene[id]
        ]
        yield LabelledImage(f"scene-{_file_stem(id)}.jpg", jpeg, width, height, objects)
    margin = 0.0 if client.status().whole_frame else crops.MARGIN
    for id, jpeg, pixels in _decoded(client, list(class_of)):
        height, width = pixels.shape[:2]
        objects = [(class_of[id], box_in_crop(pixels, margin))]
        yield LabelledImage(f"crop-{_file_stem(id)}.jpg", jpeg, width, height, objects)


def box_in_crop(square: Image, margin: float) -> Box:
    """Where the object is in its stored crop: inside the grey padding, and inside its margin."""
    difference = np.abs(square.astype(np.int16) - crops.PADDING).mean(axis=2)
    size = np.array(square.shape[1::-1])
    padding = np.zeros(2)
    for axis in (0, 1):
        content = np.flatnonzero(difference.mean(axis=axis) > _MAX_PADDING_NOISE)
        if len(content):
            padding[axis] = min(content[0], size[axis] - 1 - content[-1])
    padding[padding.argmin()] = 0  # the longer side fills the square
    half = (size / 2 - padding) / (1 + 2 * margin)
    return as_box(np.concatenate([size / 2 - half, size / 2 + half]))


def _decoded(client: LocalClient, ids: list[str]) -> Iterator[tuple[str, bytes, Image]]:
    for id, jpeg in client.images(ids):
        try:
            yield id, jpeg, images.decode(io.BytesIO(jpeg), f"the image of {id}")
        except OwclError as error:  # a client may send anything as a view's image
            log.warning("%s; skipped", error)


def _file_stem(id: str) -> str:
    """A client may choose an id with a colon, or two that differ only in case."""
    return id if id.isalnum() and id == id.lower() else digest_of(id.encode())
