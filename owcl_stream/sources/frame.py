"""What every source gives."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Stamp

STILLS_FPS = 20  # the rate at which still images are taken to follow one another; CORe50's own
FIRST_FRAME_S, NEXT_FRAME_S = 10.0, 3.0  # a device that takes longer for one has hung


@dataclass(frozen=True)
class Frame:
    pixels: Image | Callable[[], Image]  # or a way to make them, as a live frame may be dropped
    seconds: float | None = None  # the time in a recording; None for a live frame
    file: str | None = None
    still: bool = False  # a photograph, not a frame of a video
    stamp: Stamp | None = None

    @property
    def image(self) -> Image:
        return self.pixels() if callable(self.pixels) else self.pixels


@dataclass(frozen=True)
class Damaged:
    """Stands in for a file that could not be read. The source goes on."""

    message: str


class Interrupted(OwclError):
    """A live source has stopped. Calling `frames` again connects again."""


class Failed(OwclError):
    """A live source is set up wrongly, and must not be tried again."""


class Source(Protocol):
    name: str  # fit to show: it holds no secret

    def frames(self) -> Iterator[Frame | Damaged]: ...


class Absent(OwclError):
    """A source is not there. It was mistyped; or, if it was there before, it may yet return."""

    def __init__(self, message: str, source: Source) -> None:
        super().__init__(message)
        self.source = source


def printable(path: str | os.PathLike[str]) -> str:
    """A path as valid Unicode, which a file's name need not be."""
    return os.fsencode(path).decode(errors="replace")
