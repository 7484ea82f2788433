"""Image files in the common formats, converted to and from upright 8-bit RGB."""

import io
import re
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import av
import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import PIL.ImageFile
import PIL.TiffImagePlugin
import pillow_heif
from numpy.typing import NDArray

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk, hdr
from owcl_stream.sources.gain import AutoGain

MAX_PIXELS = 120_000_000
_PREVIEW_SIDE = 640
_PLANAR, _WHITE_IS_ZERO = 2, 0  # values of TIFF tags
_SUFFIXES = (
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tif "
    ".tiff .webp"
)
SUFFIXES = frozenset(_SUFFIXES.split())
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "TIFF", "HEIF", "AVIF")
_TRANSPOSITIONS = {  # by EXIF orientation
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_270,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
PIL.Image.MAX_IMAGE_PIXELS = None  # `decode` checks MAX_PIXELS instead
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # about damaged, unused EXIF tags


def decode(file: Path | IO[bytes], name: str, gain: AutoGain | None = None) -> Image:
    """The image as a viewer shows it: turned by its EXIF tag, with transparent parts white.

    The frames of one stream share a `gain`.
    """
    try:
        # Never by name: Pillow then maps the file to memory, which scrambles a turned TIFF.
        with (
            disk.reading(file) if isinstance(file, Path) else nullcontext(file) as stream,
            PIL.Image.open(stream, formats=FORMATS) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                cause = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
                raise OwclError(cause, "scale it down", "over_limit")
            if _has_16_bit_colour(image):
                return _rgb_from_16_bits(image, stream, gain or AutoGain())
            return _rgb(image, gain or AutoGain())
    except PIL.UnidentifiedImageError:
        raise OwclError(f"{name} cannot be read: it is not an image") from None
    except OwclError as error:
        raise OwclError(f"{name} cannot be read: {error.cause}", error.hint, error.code) from None
    except Exception as error:  # decoders raise all kinds of exception on damaged data
        raise OwclError(f"{name} cannot be read: {reason(error)}") from None


def orientation(image: PIL.Image.Image) -> int:
    """The EXIF orientation that is still to be applied, from 1 to 8. Other tags may be damaged."""
    if image.format == "TIFF":  # Pillow and OpenCV apply it themselves
        return 1
    try:
        # The base class's method, as that of PNG decodes the whole image.
        tag = PIL.Image.Image.getexif(image).get(PIL.ExifTags.Base.Orientation, 1)
        number = tag[0] if isinstance(tag, bytes) else int(tag)
    except Exception:  # the parser raises all kinds of exception on damaged data
        return 1
    return number if number in _TRANSPOSITIONS else 1


def _rgb(image: PIL.Image.Image, gain: AutoGain) -> Image:
    image.load()
    turn, colours = orientation(image), image.info.get("nclx_profile") or {}
    if image.mode.startswith(("I", "F")):  # deep grey, which Pillow would clip to white
        grey = gain.to_8_bits(np.asarray(image))
        zero = _tiff_tag(image, PIL.ExifTags.Base.PhotometricInterpretation)
        image = PIL.Image.fromarray(~grey if zero == _WHITE_IS_ZERO else grey)
    elif (transfer := colours.get("transfer_characteristics")) in hdr.TRANSFERS:
        signal = np.asarray(image.convert("RGB"), np.uint16) * np.uint16(257)
        image = PIL.Image.fromarray(hdr.to_srgb(signal, transfer, colours["color_primaries"]))
    return _upright_and_opaque(image, turn)


def _has_16_bit_colour(image: PIL.ImageFile.ImageFile) -> bool:
    """Pillow would keep only the high bytes of such a file."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, PIL.TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(PIL.ExifTags.Base.BitsPerSample, ())
    return image.format in ("PNG", "PPM") and bool(re.search(";16|65535", str(image.tile[0][3])))


def _rgb_from_16_bits(image: PIL.Image.Image, stream: IO[bytes], gain: AutoGain) -> Image:
    is_planar = _tiff_tag(image, PIL.ExifTags.Base.PlanarConfiguration) == _PLANAR
    tiff_turn = _tiff_tag(image, PIL.ExifTags.Base.Orientation) or 1  # loading removes it
    image.load()  # it reports damage better than OpenCV, and finds the tags behind a PNG's pixels
    stream.seek(0)
    pixels: NDArray[Any] | None
    if is_planar:  # OpenCV scrambles these
        with av.open(stream, "r", format="tiff_pipe") as container:
            pixels = next(container.decode(video=0)).to_ndarray(format="rgb48le")
        return _upright_and_opaque(PIL.Image.fromarray(gain.to_8_bits(pixels)), tiff_turn)
    pixels = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its 16-bit pixels cannot be decoded")
    alpha = (pixels[..., 3:].astype(np.uint16) >> 8).astype(np.uint8)
    shown = np.dstack([gain.to_8_bits(pixels[..., 2::-1]), alpha])
    return _upright_and_opaque(PIL.Image.fromarray(shown), orientation(image))


def _tiff_tag(image: PIL.Image.Image, tag: int) -> Any:
    is_tiff = isinstance(image, PIL.TiffImagePlugin.TiffImageFile)
    return image.getexif().get(tag) if is_tiff else None


def _upright_and_opaque(image: PIL.Image.Image, turn: int) -> Image:
    if image.has_transparency_data:
        white = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(white, image.convert("RGBA"))
    if turn in _TRANSPOSITIONS:
        image = image.transpose(_TRANSPOSITIONS[turn])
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


def check_array(image: object, gain: AutoGain | None = None) -> Image:
    """Validate an image from the Python API, and return it as an RGB array."""
    gain = gain or AutoGain()
    array = _from_pillow(image, gain) if isinstance(image, PIL.Image.Image) else np.asarray(image)
    is_shaped = array.size and (array.ndim == 2 or array.shape[2:] == (3,))
    if not is_shaped or array.dtype.kind != "u" or array.itemsize > 2:
        hint = "give a uint8 or uint16 array of shape (height, width, 3) in RGB, or (height, width)"
        raise OwclError(f"the image is {array.dtype} {array.shape}", hint)
    if array.itemsize == 2:
        array = gain.to_8_bits(array)
    return np.dstack([array] * 3) if array.ndim == 2 else array


def _from_pillow(image: PIL.Image.Image, gain: AutoGain) -> Image:
    if isinstance(image, PIL.TiffImagePlugin.TiffImageFile):
        image.filename = ""  # see `decode`
    return _rgb(image, gain)
