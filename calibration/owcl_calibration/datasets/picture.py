"""One labelled image of a data set, which is read on demand."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk, images
from owcl_stream.sources.frame import printable


@dataclass(frozen=True)
class Picture:
    name: str  # for display
    label: str
    is_test: bool
    read: Callable[[], bytes]
    take: tuple[int, int] | None = None  # (session, object), if it is a frame of a video

    @classmethod
    def of_file(
        cls, path: Path, label: str, is_test: bool, take: tuple[int, int] | None = None
    ) -> "Picture":
        return cls(printable(path), label, is_test, partial(disk.read_bytes, path), take)

    def content(self) -> bytes:
        """The bytes of an image file."""
        try:
            return self.read()
        except OSError as error:
            cause = f"{self.name} cannot be read: {reason(error)}"
            raise OwclError(cause, code="damaged") from None

    def image(self) -> Image:
        return images.decode(io.BytesIO(self.content()), self.name)
