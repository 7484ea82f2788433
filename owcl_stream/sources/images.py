"""Image files in the common formats, converted to and from upright 8-bit RGB."""

import io
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason

MAX_PIXELS = 120_000_000
_PREVIEW_SIDE = 640
_SUFFIXES = ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp"
SUFFIXES = frozenset(_SUFFIXES.split())
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "TIFF", "HEIF", "AVIF")

pillow_heif.register_heif_opener()
PIL.Image.MAX_IMAGE_PIXELS = None  # `decode` checks MAX_PIXELS instead


def decode(file: Path | IO[bytes], name: str) -> Image:
    """The image as a viewer shows it: rotated by its EXIF tag, with transparent parts white."""
    try:
        with PIL.Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                cause = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
                raise OwclError(cause, "scale it down", "over_limit")
            return _rgb(image)
    except PIL.UnidentifiedImageError:
        raise OwclError(f"{name} cannot be read: it is not an image") from None
    except OwclError as error:
        raise OwclError(f"{name} cannot be read: {error.cause}", error.hint, error.code) from None
    except Exception as error:  # decoders raise all kinds of exception on damaged data
        raise OwclError(f"{name} cannot be read: {reason(error)}") from None


def _rgb(image: PIL.Image.Image) -> Image:
    if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
        raise OwclError("float and signed pixels have no fixed range", "save it with 8 or 16 bits")
    image = PIL.ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def convert(pixels: Image, conversion: int | None) -> Image:
    """Raw pixels as RGB, by one of OpenCV's colour conversions. None means that they are RGB."""
    pixels = np.ascontiguousarray(pixels)
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)


def shrink(image: Image) -> Image:
    """The image scaled down for a preview."""
    scale = _PREVIEW_SIDE / max(image.shape)
    if scale >= 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size), np.uint8)


def encode(image: Image, lossless: bool = False, quality: int = 92) -> bytes:
    """The image as a JPEG, or as a PNG."""
    buffer = io.BytesIO()
    PIL.Image.fromarray(image).save(
        buffer, "PNG" if lossless else "JPEG", quality=quality, compress_level=1
    )
    return buffer.getvalue()


def check_array(image: object) -> Image:
    """Validate an image from the Python API, and return it as an RGB array."""
    array = _rgb(image) if isinstance(image, PIL.Image.Image) else np.asarray(image)
    if array.ndim == 2:
        array = np.dstack([array] * 3)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or not array.size:
        hint = "give a uint8 array of shape (height, width, 3) in RGB order, or (height, width)"
        raise OwclError(f"the image is {array.dtype} {array.shape}", hint)
    return array
