"""A photograph decodes to the same pixels in every common format and variant."""

import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest

from owcl_stream import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.sources import images, photos
from tests.things import save

CAT = photos.photo("cat")
GREY = np.asarray(PIL.Image.fromarray(CAT).convert("L"))


def difference(path, clean):
    return np.abs(images.decode(path, path.name).astype(int) - clean).mean()


@pytest.mark.parametrize("name", ["a.JPG", "é 1.jpeg", "a.webp", "a.HEIC", "a.bmp", "a.tiff"])
def test_each_format_is_decoded(tmp_path, name):
    assert difference(save(tmp_path / name, CAT, quality=95), CAT) < 3


def test_a_file_with_the_wrong_suffix_is_decoded(tmp_path):
    assert difference(save(tmp_path / "a.jpg", CAT, format="PNG"), CAT) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, name, orientation, turns):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / name, np.rot90(CAT, turns), exif=exif.tobytes(), quality=95)
    assert difference(path, CAT) < 3


@pytest.mark.parametrize("grey", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_is_decoded_in_8_and_16_bits(tmp_path, grey):
    assert difference(save(tmp_path / "a.png", grey), np.dstack([GREY] * 3)) == 0


@pytest.mark.parametrize("kind", [np.float32, np.int32])
def test_pixels_with_no_fixed_range_are_refused(tmp_path, kind):
    with pytest.raises(OwclError, match=r"a\.tif cannot be read: .* 8 or 16 bits"):
        images.decode(save(tmp_path / "a.tif", GREY.astype(kind)), "a.tif")


def test_colour_is_decoded_in_16_bits(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), CAT[..., ::-1].astype(np.uint16) * 257)
    assert difference(tmp_path / "a.png", CAT) == 0


def test_cmyk_is_converted_to_rgb(tmp_path):
    PIL.Image.fromarray(CAT).convert("CMYK").save(tmp_path / "a.jpg", quality=95)
    assert difference(tmp_path / "a.jpg", CAT) < 3


def test_transparent_pixels_become_white(tmp_path):
    alpha, clean = np.full_like(GREY, 255), CAT.copy()
    alpha[:100], clean[:100] = 0, 255
    assert difference(save(tmp_path / "a.png", np.dstack([CAT, alpha])), clean) == 0


def test_48_megapixels_are_accepted(tmp_path):
    path = save(tmp_path / "a.jpg", cv2.resize(CAT, (8500, 5654)))
    assert np.abs(crop(images.decode(path, ""), 224).astype(int) - crop(CAT, 224)).mean() < 3


def test_an_image_over_the_limit_is_refused_from_its_header(tmp_path):
    png = save(tmp_path / "a.png", CAT).read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + png[24:29]
    (tmp_path / "a.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    with pytest.raises(OwclError, match="limit of 120 megapixels"):
        images.decode(tmp_path / "a.png", "a.png")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_image_is_reported(tmp_path, name, kept):
    whole = save(tmp_path / name, CAT).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(OwclError, match=f"^{name} cannot be read: .+$"):
        images.decode(tmp_path / name, name)
