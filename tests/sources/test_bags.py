"""Bags in each container and compression, and the encodings of thermal and embedded cameras."""

from dataclasses import replace

import cv2
import mcap.writer
import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from owcl_stream.sources import images
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.ros.images import ImageDecoder
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import ros
from tests.things import view

RGB = np.concatenate([view("red"), view("blue")], axis=1)
GREY = np.tile(np.arange(0, 256, 2, np.uint8), (64, 1))


def play(where):
    frames = list(open_source(SourceSpec(str(where))).frames())
    return [(frame.seconds, frame.image.tolist() == RGB.tolist()) for frame in frames]


def read(*messages):
    decoder = ImageDecoder("cam")
    return [frame for sent in messages for frame in decoder.frames(lambda sent=sent: sent)]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE", "STORAGE"])
def test_a_compressed_bag_is_read_as_a_folder_and_as_its_one_file(tmp_path, storage, mode):
    if (storage, mode) == ("SQLITE3", "STORAGE"):
        mode = "NONE"  # SQLite has no compression of its own
    writer = rosbag2.Writer(
        tmp_path / "a", version=8, storage_plugin=rosbag2.StoragePlugin[storage]
    )
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/cam", ros.IMAGE, typestore=ros.TYPES)
        for time_ns in (10**9, 2 * 10**9):
            writer.write(connection, time_ns, ros.cdr(ros.image(RGB)))
    (file,) = (tmp_path / "a").glob("a*")
    assert play(tmp_path / "a") == play(file) == play(f"{file}:/cam") == [(0, True), (1, True)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": mcap.writer.CompressionType.LZ4},
        {"use_chunking": False},
        {
            "use_statistics": False,
            "repeat_channels": False,
            "repeat_schemas": False,
            "index_types": mcap.writer.IndexType.NONE,
        },
    ],
)
def test_a_ros_1_recording_in_mcap_is_read(tmp_path, options):
    types = get_typestore(Stores.ROS1_NOETIC)
    data = bytes(types.serialize_ros1(ros.image(RGB, types=types), ros.IMAGE))
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = mcap.writer.Writer(file, **options)
        writer.start("ros1")
        for topic, kind, times in (
            ("log", "std_msgs/String", [1]),
            ("cam", "sensor_msgs/Image", [2, 3]),
        ):
            channel = writer.register_channel(
                topic, "ros1", writer.register_schema(kind, "ros1msg", b"")
            )
            for seconds in times:
                writer.add_message(channel, seconds * 10**9, data, 0)
        writer.finish()
    assert play(tmp_path / "a.mcap") == [(1, True), (2, True)]


@pytest.mark.parametrize("counts_chroma", [False, True])
@pytest.mark.parametrize("padding", [0, 8])
@pytest.mark.parametrize("encoding", ["nv12", "NV21", "nv24"])
def test_planar_yuv_is_read(encoding, padding, counts_chroma):
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    luma, (u, v) = planes[:64], planes[64:].reshape(2, 32, 64)
    chroma = np.dstack([v, u] if encoding == "NV21" else [u, v])
    if encoding == "nv24":
        chroma = chroma.repeat(2, 0).repeat(2, 1)
    chroma = np.pad(chroma, [(0, 0), (0, padding * len(chroma) // 64), (0, 0)])
    data = np.concatenate([np.pad(luma, [(0, 0), (0, padding)]).ravel(), chroma.ravel()])
    step = len(data) // 64 if counts_chroma else 128 + padding
    message = replace(ros.image(luma, encoding), step=step, data=data)
    frame, cut = read(message, replace(message, data=data[:-1]))
    assert np.abs(frame.image.astype(int) - RGB).max() <= 3
    assert isinstance(cut, Damaged) and "too short" in cut.message


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize(
    ("encoding", "clean"), [("mono16", GREY), ("16UC1", GREY), ("rgb16", RGB), ("rgba16", RGB)]
)
def test_fewer_bits_in_a_16_bit_encoding_give_the_same_picture(encoding, clean, bits):
    pixels = clean.astype(np.uint16) << (bits - 8)
    if encoding == "rgba16":
        pixels = np.dstack([pixels, np.full_like(pixels[..., 0], 65535)])
    (frame,) = read(ros.image(pixels, encoding, 3))
    assert (frame.image == np.atleast_3d(clean)).all()


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_thermal_topic_has_contrast_and_does_not_flicker(is_compressed):
    def message(pixels):
        if is_compressed:
            return ros.compressed(images.encode(pixels, lossless=True), "mono16; png compressed ")
        return ros.image(pixels, "mono16")

    room = 29315 + 4 * GREY.astype(np.uint16)
    with_kettle = room.copy()
    with_kettle[:20, :20] = 37315
    shown = [frame.image[20:, :, 0] for frame in read(*map(message, [room, with_kettle] * 3))]
    assert np.abs(shown[0].astype(int) - GREY[20:]).max() <= 4
    assert np.abs(np.diff([image.mean() for image in shown])).max() < 3
