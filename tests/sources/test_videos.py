"""A video gives the frames that a player shows, however it was recorded."""

import struct

import av
import numpy as np
import pytest

from owcl_stream.sources import photos
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Damaged
from tests.sources.hdr import as_hdr
from tests.things import save_video, views

CAT = np.ascontiguousarray(photos.photo("cat")[100:164, 150:246])


def record(path, frames, codec="libx264", pixels="yuv420p", **settings):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10, {"crf": "4", "g": "10", "bf": "0"})
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, pixels
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def play(path):
    return list(Files(path).frames())


def error(frame, clean):
    return np.abs(frame.image.astype(int) - clean).mean()


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize(("first", "second"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_each_display_matrix_is_applied(tmp_path, is_swapped, first, second):
    a, b, c, d = (0, first, second, 0) if is_swapped else (first, 0, 0, second)
    content = bytearray(save_video(tmp_path / "a.mp4", [CAT] * 2).read_bytes())
    struct.pack_into(
        ">5i", content, content.rfind(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16
    )
    (tmp_path / "a.mp4").write_bytes(content)
    y, x = np.indices(CAT.shape[:2])
    shown_x, shown_y = a * x + c * y, b * x + d * y  # by ISO 14496-12
    shown = np.zeros((np.ptp(shown_y) + 1, np.ptp(shown_x) + 1, 3))
    shown[shown_y - shown_y.min(), shown_x - shown_x.min()] = CAT
    assert [error(frame, shown) < 5 for frame in play(tmp_path)] == [True, True]


@pytest.mark.parametrize(("curve", "transfer"), [("pq", 16), ("hlg", 18)])
def test_hdr_is_not_washed_out(tmp_path, curve, transfer):
    clean = np.concatenate([CAT[:, :64], *views("red", 1), *views("green", 1)], axis=1)
    red, green, blue = np.moveaxis(as_hdr(clean, curve) / 65535, 2, 0)
    luma = 0.2627 * red + 0.678 * green + 0.0593 * blue
    planes = [
        64 + 876 * luma,
        512 + 896 * (blue - luma) / 1.8814,
        512 + 896 * (red - luma) / 1.4746,
    ]
    frame = av.VideoFrame(192, 64, "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(np.round(values).astype("<u2").tobytes())
    colours = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    (shown,) = play(record(tmp_path / "a.mov", [frame], pixels="yuv444p10le", **colours))
    assert error(shown, clean) < 3


def test_a_thermal_video_has_contrast_and_does_not_flicker(tmp_path):
    room = 29315 + 4 * CAT[..., 1].astype(np.uint16)
    with_kettle = room.copy()
    with_kettle[:20, :20] = 37315
    frames = [av.VideoFrame.from_ndarray(one, "gray16le") for one in [room, with_kettle] * 3]
    shown = [f.image[20:] for f in play(record(tmp_path / "a.mkv", frames, "ffv1", "gray16le"))]
    assert np.corrcoef(shown[0][..., 0].ravel(), room[20:].ravel())[0, 1] > 0.99
    assert np.ptp(shown[0]) > 200
    assert np.abs(np.diff([image.mean() for image in shown])).max() < 3


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg")])
@pytest.mark.parametrize("bad", [[4], [4, 5, 28]])
def test_a_bad_frame_is_reported_and_the_rest_are_played(tmp_path, name, codec, bad):
    frames = [av.VideoFrame.from_ndarray(CAT, "rgb24") for _ in range(30)]
    path = record(tmp_path / name, frames, codec, "yuvj420p")
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        for number, packet in enumerate(container.demux()):
            if number in bad:
                content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    played = play(path)
    reports = [frame.message for frame in played if isinstance(frame, Damaged)]
    assert reports == [f"frame {number} of {path} is damaged" for number in bad]
    good = [frame for frame in played if not isinstance(frame, Damaged)]
    assert len(good) == 30 - len(bad) and error(good[-1], CAT) < 8


def test_a_recorders_raw_clip_is_played(tmp_path):
    frames = [av.VideoFrame.from_ndarray(CAT, "rgb24") for _ in range(5)]
    record(tmp_path / "clip.h264", frames)
    assert [error(frame, CAT) < 4 for frame in play(tmp_path)] == [True] * 5
