"""A photograph decodes to the same pixels in every common format and variant."""

import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

from owcl_stream import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.sources import images, photos
from owcl_stream.sources.gain import AutoGain
from tests.sources.hdr import as_hdr
from tests.things import save

CAT = photos.photo("cat")
GREY = np.asarray(PIL.Image.fromarray(CAT).convert("L"))
STORED = {  # what a file holds, for each EXIF orientation
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


def difference(path, clean):
    return np.abs(images.decode(path, path.name).astype(int) - clean).mean()


@pytest.mark.parametrize("name", ["a.JPG", "é 1.jpeg", "a.webp", "a.HEIC", "a.bmp", "a.tiff"])
def test_each_format_is_decoded(tmp_path, name):
    assert difference(save(tmp_path / name, CAT, quality=95), CAT) < 3


def test_a_file_with_the_wrong_suffix_is_decoded(tmp_path):
    assert difference(save(tmp_path / "a.jpg", CAT, format="PNG"), CAT) == 0


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_applied(tmp_path, name, orientation):
    exif, small = PIL.Image.Exif(), CAT[100:164, 150:246]
    exif[0x0112] = orientation
    path = save(tmp_path / name, STORED[orientation](small), exif=exif.tobytes(), quality=95)
    assert difference(path, small) < 3


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_tiffs_orientation_is_applied_once(tmp_path, orientation, compression):
    for clean in (GREY[::4, ::4], CAT[::4, ::4]):
        for pixels in (clean, clean.astype(np.uint16) * 257):
            tags, path = [(274, "H", 1, orientation)], tmp_path / "a.tif"
            stored = STORED[orientation](pixels)
            tifffile.imwrite(path, stored, compression=compression, extratags=tags)
            assert difference(path, np.atleast_3d(clean)) == 0
            with PIL.Image.open(path) as opened:  # as a Python program gives it
                assert np.array_equal(images.check_array(opened), images.decode(path, ""))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(
    ("entries", "orientation"),
    [
        ([(274, 3, 1, b"\6"), (282, 2, 3, b"72")], 6),  # a resolution as text
        ([(274, 3, 1, b"\6"), (34665, 4, 1, b"\xff\xff")], 6),  # a directory past the end
        ([(274, 3, 1, b"\6"), (305, 2, 999, b"\x10")], 6),
        ([(274, 4, 1, b"\6")], 6),
        ([(274, 2, 2, b"6")], 6),
        ([(274, 1, 1, b"\6")], 6),
        ([(274, 3, 1, b"\x63")], 1),
        (None, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:Tag data")
def test_a_mistyped_exif_tag_costs_nothing(tmp_path, name, entries, orientation):
    tags = b"".join(struct.pack("<HHI4s", *entry) for entry in entries or [])
    tiff = b"II*\0\x08\0\0\0" + struct.pack("<H", len(tags) // 12) + tags + bytes(4)
    exif, small = b"Exif\0\0" + (tiff if entries else b"no tags at all"), CAT[100:164, 150:246]
    path = save(tmp_path / name, STORED[orientation](small), exif=exif, quality=95)
    assert difference(path, small) < 3


@pytest.mark.parametrize("grey", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_is_decoded_in_8_and_16_bits(tmp_path, grey):
    assert difference(save(tmp_path / "a.png", grey), np.dstack([GREY] * 3)) == 0


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_16_bit_tiff_may_be_planar_or_inverted(tmp_path, orientation, compression):
    path, clean = tmp_path / "a.tif", CAT[::4, ::4]
    options = {"compression": compression, "extratags": [(274, "H", 1, orientation)]}
    planes = np.moveaxis(STORED[orientation](clean), 2, 0).astype(np.uint16) * 257
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate", **options)
    assert difference(path, clean) == 0
    tifffile.imwrite(path, ~planes[0], photometric="miniswhite", **options)
    assert difference(path, clean[..., :1]) == 0


def test_colour_is_decoded_in_16_bits(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), CAT[..., ::-1].astype(np.uint16) * 257)
    assert difference(tmp_path / "a.png", CAT) == 0


@pytest.mark.parametrize("factor", [256, 257])
@pytest.mark.parametrize("offset", [0, 150], ids=["dim", "foggy"])
def test_a_photo_of_low_contrast_is_the_same_in_16_bits(offset, factor):
    for photo in (GREY[::4, ::4], CAT[::4, ::4]):
        clean = photo // 5 + offset
        assert np.array_equal(AutoGain().to_8_bits(clean.astype(np.uint16) * factor), clean)


def test_a_foggy_colour_photo_with_16_real_bits_is_not_stretched():
    deep = 38_000 + 61 * CAT[::4, ::4].astype(np.uint16)
    assert np.array_equal(AutoGain().to_8_bits(deep), deep >> 8)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_fewer_bits_in_a_16_bit_file_give_the_same_picture(tmp_path, bits, suffix):
    for clean in (GREY[::3, ::3, None], CAT[::3, ::3]):
        deep = clean.astype(np.uint16) << (bits - 8)
        cv2.imwrite(str(path := tmp_path / f"a{suffix}"), deep[..., ::-1])
        assert difference(path, clean) == 0
        assert np.array_equal(images.check_array(deep.squeeze()), images.decode(path, ""))


@pytest.mark.parametrize(
    ("kind", "offset", "step"),
    [
        (np.uint16, 29315, 4),  # hundredths of a kelvin
        (np.uint16, 7800, 1),
        (np.uint16, 65000, 0.5),
        (np.int16, -900, 5),
        (np.int32, 100_000, 10),
        (np.float32, 20, 0.04),  # degrees Celsius
    ],
)
def test_a_thermal_picture_is_stretched_despite_dead_pixels(tmp_path, kind, offset, step):
    pixels = (offset + step * GREY.astype(float)).astype(kind)
    pixels[5, ::9], pixels[7, ::9] = np.nan if kind is np.float32 else 0, 32000
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    black, white = np.percentile(GREY, [1, 99])
    stretched = ((GREY - black) * 255 / (white - black)).clip(0, 255)
    assert difference(tmp_path / "a.tif", stretched[..., None]) < 4


@pytest.mark.parametrize("pixels", [GREY.astype(np.int32), GREY / np.float32(256)])
def test_other_pixel_types_in_their_usual_range_are_not_stretched(tmp_path, pixels):
    assert difference(save(tmp_path / "a.tif", pixels), GREY[..., None]) == 0


def test_a_stream_does_not_flicker_but_follows_its_scene():
    room, gain = 29315 + 4 * GREY[::4, ::4].astype(np.uint16), AutoGain()
    with_kettle = room.copy()
    with_kettle[:20, :20] = 37315
    frames = [room, with_kettle] * 10 + [with_kettle] * 30
    brightness = [gain.to_8_bits(frame)[20:].mean() for frame in frames]
    assert np.abs(np.diff(brightness)).max() < 3
    assert brightness[-1] < brightness[0] - 20
    outdoors = room - 3000
    assert np.array_equal(gain.to_8_bits(outdoors), AutoGain().to_8_bits(outdoors))


def test_an_hdr_photo_is_not_washed_out():
    small = CAT[100:164, 150:246]
    photo = PIL.Image.fromarray((as_hdr(small, "pq") >> 8).astype(np.uint8))
    colours = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
    photo.save(file := io.BytesIO(), "HEIF", quality=95, **colours)
    assert np.abs(images.decode(file, "").astype(int) - small).mean() < 4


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
