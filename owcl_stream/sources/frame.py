"""The interface of a source: its frames and its errors."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Stamp

STILLS_FPS = 20  # the frame rate assumed for a sequence of still images, as in CORe50
FIRST_FRAME_S, NEXT_FRAME_S = 10.0, 3.0  # timeouts, after which a device counts as hung


@dataclass(frozen=True)
class Frame:
    pixels: Image | Callable[[], Image]  # lazy if callable, as a live frame may be dropped
    seconds: float | None = None  # the time in a recording; None for a live frame
    file: str | None = None
    still: bool = False  # a photograph, not a frame of a video
    stamp: Stamp | None = None
    position_s: float | None = None  # the time in its own file, if `seconds` runs through several
    boxes: list[Box] | None = None  # from the sender's own detector
    skipped: int = 0  # frames before this one that were not wanted, and so not decoded

    @property
    def image(self) -> Image:
        return self.pixels() if callable(self.pixels) else self.pixels


@dataclass(frozen=True)
class Damaged:
    """Yielded in place of a frame that cannot be read. The source continues."""

    message: str


class SourceInterrupted(OwclError):
    """A live source has stopped. Calling `frames` again reconnects."""

    code = "unavailable"


class SourceFailed(OwclError):
    """A live source is misconfigured, and must not be retried."""


class Source(Protocol):
    name: str  # safe to display: it contains no secret

    def frames(self) -> Iterator[Frame | Damaged]: ...


class CameraAbsent(OwclError):
    """A camera's device does not exist: its name is mistyped, or it is unplugged for now."""

    def __init__(self, cause: str, hint: str, source: Source) -> None:
        super().__init__(cause, hint, "not_found")
        self.source = source


def no_frames(name: str, cause: str, hint: str | None = None) -> SourceInterrupted:
    return SourceInterrupted(f"{name} gives no frames: {cause}", hint)


def require_path(path: Path) -> None:
    if not path.exists():
        raise OwclError(f"{printable(path)} does not exist", "check the path", "not_found")


def printable(path: str | os.PathLike[str]) -> str:
    """The path as valid Unicode. A file name may contain any bytes."""
    return os.fsencode(path).decode(errors="replace")
