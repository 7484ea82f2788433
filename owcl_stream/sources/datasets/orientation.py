"""An image file's size and EXIF orientation, read without decoding its pixels."""

from dataclasses import dataclass
from pathlib import Path

import PIL.Image

from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk, images
from owcl_stream.sources.frame import printable


@dataclass(frozen=True)
class StoredImage:
    size: tuple[int, int]  # the width and height before rotation
    orientation: int  # EXIF's, from 1 to 8

    @classmethod
    def of(cls, path: Path) -> "StoredImage":
        try:
            with disk.reading(path) as file, PIL.Image.open(file, formats=images.FORMATS) as image:
                return cls(image.size, images.orientation(image))
        except PIL.UnidentifiedImageError:
            raise OwclError(f"{printable(path)} is not an image") from None
        except Exception as error:  # decoders raise all kinds of exception on damaged data
            raise OwclError(f"{printable(path)} cannot be read: {reason(error)}") from None

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation > 4 else self.size

    def to_upright(self, box: Box) -> Box:
        """A box in fractions of the stored pixels, in fractions of the upright image."""
        x0, y0, x1, y1 = box
        if self.orientation > 4:
            x0, y0, x1, y1 = y0, x0, y1, x1
        if self.orientation in (2, 3, 6, 7):
            x0, x1 = 1 - x1, 1 - x0
        if self.orientation in (3, 4, 7, 8):
            y0, y1 = 1 - y1, 1 - y0
        return x0, y0, x1, y1
