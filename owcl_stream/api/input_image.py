"""The images that a program gives to be classified, checked and decoded."""

import io
import os
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

import PIL.Image
from numpy.typing import ArrayLike

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, checked_box
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import files, images
from owcl_stream.sources.frame import printable
from owcl_stream.sources.gain import AutoGain

ImageFile = str | os.PathLike[str] | bytes | BinaryIO  # its path, its content, or opened
AnyImage = Image | PIL.Image.Image | ImageFile
Boxes = Iterable[ArrayLike] | None
Item = TypeVar("Item")


@dataclass(frozen=True)
class InputImage:
    pixels: Image
    boxes: list[Box] | None  # from the program's own detector
    file: str | None = None

    @classmethod
    def of(
        cls, image: AnyImage, boxes: Boxes, gain: AutoGain | None, name: str = "the image"
    ) -> "InputImage":
        """The frames of one stream share a `gain`, which converts pixels of 16 bits."""
        checked = None if boxes is None else [checked_box(box) for box in _listed(boxes)]
        if isinstance(image, str | os.PathLike):
            files.require_entry(path := Path(image).expanduser())
            return cls(images.decode(path, printable(path), gain), checked, printable(path))
        if isinstance(image, io.BufferedIOBase):
            image = image.read()
        if isinstance(image, bytes | bytearray | memoryview):
            return cls(images.decode(io.BytesIO(image), name, gain), checked)
        return cls(images.check_array(image, gain), checked)


def is_file(image: object) -> bool:
    return isinstance(image, str | os.PathLike | bytes | bytearray | memoryview | io.BufferedIOBase)


def is_batch(image: object) -> bool:
    """An array with fewer than four axes is one image, or a mistake."""
    return isinstance(image, Iterable) and not is_file(image) and getattr(image, "ndim", 4) >= 4


def batch_of(
    batch: Iterable[AnyImage], boxes: Iterable[Boxes] | None, gain: AutoGain | None
) -> Iterator[InputImage]:
    """Decode one image at a time, so that a batch of files may be larger than the memory."""
    if boxes is None:
        pairs: Iterable[tuple[AnyImage, Boxes]] = ((image, None) for image in batch)
    else:
        batch, boxes = list(batch), _listed(boxes)
        if len(batch) != len(boxes):
            cause = "a batch needs one list of `boxes` for each image"
            raise OwclError(cause, "give None for an image that the finder should search")
        pairs = zip(batch, boxes, strict=True)
    for number, (image, own) in enumerate(pairs, start=1):
        yield InputImage.of(image, own, gain, f"image {number}")


def _listed(boxes: Iterable[Item]) -> list[Item]:
    if not isinstance(boxes, Iterable):
        cause = f"{reprlib.repr(boxes)} is not a list of boxes"
        raise OwclError(cause, "give a list of x0, y0, x1, y1 for each image")
    return list(boxes)
