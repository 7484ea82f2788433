import io
import itertools
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from cyclonedds.core import Policy
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from owcl_stream import OwclError
from owcl_stream.domain.events import Stamp
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources import images
from owcl_stream.sources.frame import Damaged, Frame
from owcl_stream.sources.ros import topic
from owcl_stream.sources.ros.images import ImageDecoder
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import ros
from tests.command import eventually

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
GREY = np.dstack([RGB[..., 0]] * 3)
OPAQUE = np.full((6, 10, 1), 255, np.uint8)
ORANGE = np.full((6, 10, 3), (200, 120, 40), np.uint8)


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    for name, value in ros.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def read(message):
    (frame,) = ImageDecoder("cam").frames(lambda: message)
    return frame


def wide(pixels, order):
    return (pixels.astype(np.uint16) * 256 + 17).astype(f"{order}u2")


def mosaic(pattern):
    cell = np.reshape([ORANGE[0, 0, "rgb".index(colour)] for colour in pattern], (2, 2))
    return np.tile(cell, (3, 5))


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("8UC3", RGB[..., ::-1], RGB),
        ("rgba8", np.dstack([RGB, OPAQUE]), RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], OPAQUE]), RGB),
        ("8UC4", np.dstack([RGB[..., ::-1], OPAQUE]), RGB),
        ("mono8", RGB[..., 0], GREY),
        ("8UC1", RGB[..., 0], GREY),
        ("mono16", wide(RGB[..., 0], "<"), GREY),
        ("mono16", wide(RGB[..., 0], ">"), GREY),
        ("bgr16", wide(RGB[..., ::-1], ">"), RGB),
        *(
            (f"bayer_{pattern}8", mosaic(pattern), ORANGE)
            for pattern in ("rggb", "bggr", "gbrg", "grbg")
        ),
        ("bayer_grbg16", wide(mosaic("grbg"), "<"), ORANGE),
    ],
)
def test_each_encoding_gives_the_picture(encoding, pixels, expected, padding):
    assert np.array_equal(read(ros.image(pixels, encoding, padding)).image, expected)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv")],
)
def test_yuv_is_read_in_either_order(encoding, order):
    orange = {"y": 132, "u": 81, "v": 169}  # by BT.601
    pixels = np.tile(np.uint8([orange[part] for part in order]), (6, 5)).reshape(6, 10, 2)
    assert np.abs(read(ros.image(pixels, encoding, 4)).image - ORANGE.astype(int)).max() <= 2


def test_a_compressed_image_is_read_and_a_compressed_mosaic_gets_its_colours():
    png = images.encode(RGB, lossless=True)
    assert np.array_equal(read(ros.compressed(png, "rgb8; png compressed bgr8")).image, RGB)
    PIL.Image.fromarray(mosaic("gbrg")).save(file := io.BytesIO(), "PNG")
    message = ros.compressed(file.getvalue(), "bayer_gbrg8; png compressed ")
    assert np.array_equal(read(message).image, ORANGE)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (ros.image(RGB[..., 0].astype("<f4"), "32FC1"), "its encoding is '32FC1'"),
        (replace(ros.image(RGB), step=29), "too short for 10 × 6 in rgb8"),
        (replace(ros.image(RGB), height=7), "too short for 10 × 7"),
        (replace(ros.image(RGB), width=0), "0 × 6 in rgb8 is not a valid size"),
        (replace(ros.image(RGB), width=2**31, height=2**31), "is not a valid size"),
        (ros.image(RGB[:, :9, :2], "yuv422"), "9 × 6 in yuv422 is not a valid size"),
        (ros.compressed(b"\0\0\0\1", "h264"), "'h264', cannot be read: it is not an image"),
        (ros.compressed(images.encode(RGB)[:-30]), "truncated"),
        (ros.compressed(b"", "16UC1; compressedDepth png"), "it holds depth"),
    ],
)
def test_a_wrong_image_is_reported_once_and_the_next_good_one_is_read(message, cause):
    decoder, messages = ImageDecoder("cam"), [message, message, ros.image(RGB), message]
    damage, frame = (got for sent in messages for got in decoder.frames(lambda sent=sent: sent))
    assert damage.message.startswith("an image of cam") and cause in damage.message
    assert np.array_equal(frame.image, RGB)


PIXEL_BYTES = {
    "rgb8": 3,
    "bgra16": 8,
    "mono16": 2,
    "bayer_rggb8": 1,
    "bayer_bggr16": 2,
    "yuv422": 2,
}


@pytest.mark.parametrize("encoding", PIXEL_BYTES)
def test_exactly_the_valid_images_are_accepted_and_all_of_them_convert(encoding):
    """The conversion runs later, in inference's own thread, where it must not fail."""
    sides, surpluses = range(5), (-1, 0, 3)
    cases = itertools.product(sides, sides, surpluses, surpluses, (0, 1, 255))
    for height, width, padding, extra_bytes, is_big in cases:
        step = max(width * PIXEL_BYTES[encoding] + padding, 0)
        data = np.zeros(max(height * step + extra_bytes, 0), np.uint8)
        frame = read(
            ros.TYPES.types[ros.IMAGE](ros.header(), height, width, encoding, is_big, step, data)
        )
        is_odd_yuv = encoding == "yuv422" and width % 2
        if height and width and padding >= 0 and extra_bytes >= 0 and not is_odd_yuv:
            assert frame.image.shape == (height, width, 3)
        else:
            assert isinstance(frame, Damaged)


@contextmanager
def sending(camera, *messages):
    def send():
        while not done.wait(0.02):
            for message in messages:
                camera.send(message)
                done.wait(0.02)

    done, thread = threading.Event(), threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_topic_is_down_while_it_is_silent_and_comes_back_as_either_type(monkeypatch):
    monkeypatch.setattr(topic, "_SILENCE_S", 0.5)
    other = ros.Camera("/other/image")
    feeds = Feeds([SourceSpec("ros:head/image")], 8)
    (feed,) = feeds.all

    def shows(picture, stamp):
        taken = feeds.cropped(1)
        return taken and taken[0].stamp == stamp and np.array_equal(taken[0].picture, picture)

    feeds.start()
    try:
        assert feed.name == "ros:/head/image"
        eventually(
            lambda: f"domain {ros.DOMAIN} (image topics there: /other/image)" in str(feed.error)
        )
        assert not other.writer.get_matched_subscriptions()

        camera, large = ros.Camera("/head/image"), np.tile(RGB, (20, 16, 1))
        good = ros.image(large[..., ::-1], "bgr8", 8, time_ns=1_700_000_000_123_456_789)
        with sending(
            camera, ros.cdr(good).replace(b"eye", b"ey\xff", 1), ros.image(RGB, "32FC1"), good
        ):
            eventually(lambda: feed.damaged == 2)
            for _ in range(3):
                eventually(lambda: shows(large, Stamp(1_700_000_000_123_456_789, "eye")))
        assert feed.damaged == 2
        eventually(lambda: feed.state == "down" and "no image that can be read" in feed.error)

        camera = ros.Camera("/head/image", ros.COMPRESSED, Policy.Reliability.Reliable(10**9))
        with sending(camera, ros.compressed(images.encode(RGB, lossless=True), frame_id="ü")):
            eventually(lambda: shows(RGB, Stamp(0, "ü")))

        camera = ros.Camera("/head/image", suffix="_")
        eventually(lambda: "describes the type in another way" in str(feed.error))
    finally:
        monkeypatch.setattr(feed._source, "frames", lambda: iter(()))
        eventually(lambda: feed.state == "ended")


@pytest.mark.parametrize("where", ["ros:", "ros:/", "ros:/a b", "ros:/a//b", "ros:/1st", "ros://a"])
def test_an_invalid_topic_name_is_refused(where):
    with pytest.raises(OwclError, match="is no ROS topic"):
        open_source(SourceSpec(where))


@pytest.mark.parametrize("domain", ["robot", "-1", "233", "1.5"])
def test_an_invalid_domain_is_refused(domain, monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", domain)
    with pytest.raises(OwclError, match="ROS_DOMAIN_ID"):
        open_source(SourceSpec("ros:/image"))


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "humble", "mcap", "bare mcap", "bare db3"])
def test_a_bag_gives_every_image_with_its_stamp(kind, tmp_path):
    path, types = tmp_path / "drive! 1", get_typestore(Stores.ROS1_NOETIC)
    if kind == "ros1":
        with rosbag1.Writer(path := path.with_suffix(".bag")) as writer:
            connection = writer.add_connection("cam", ros.IMAGE, typestore=types)
            for index in range(3):
                one = ros.image(RGB + index, types=types, time_ns=index + 5)
                writer.write(
                    connection, 10**18 + index * 10**8, types.serialize_ros1(one, ros.IMAGE)
                )
    else:
        storage = rosbag2.StoragePlugin["MCAP" if "mcap" in kind else "SQLITE3"]
        messages = [ros.image(RGB + index, time_ns=index + 5) for index in range(3)]
        ros.write_bag(path, {"/cam": messages, "/header": [ros.header()]}, storage)
    if kind == "humble":
        with closing(sqlite3.connect(next(path.glob("*.db3")))) as store:
            store.executescript(
                "DROP TABLE message_definitions; UPDATE schema SET schema_version=3"
            )
    if "bare" in kind:
        path = next(path.glob(f"*.{kind.split()[1]}")).rename(tmp_path / f"a.{kind.split()[1]}")
    for spec in (SourceSpec(str(path)), SourceSpec(f"{path}:/cam")):
        frames = list(open_source(spec).frames())
        assert spec.is_on_disk and not spec.is_live
        assert np.array_equal([frame.image for frame in frames], [RGB, RGB + 1, RGB + 2])
        assert [frame.stamp for frame in frames] == [Stamp(index, "eye") for index in (5, 6, 7)]
        assert [frame.seconds for frame in frames] == [0, 0.1, 0.2]


def test_a_topic_is_chosen_among_several_and_a_damaged_message_is_skipped(tmp_path):
    good = ros.compressed(images.encode(RGB, lossless=True))
    bag = ros.write_bag(
        tmp_path / "bag", {"/b/image": [good, b"\0\1\0", good], "/a": [ros.image(GREY)]}
    )
    for where, fault in ((bag, "several image topics"), (f"{bag}:/c", "no images on '/c'")):
        with pytest.raises(
            OwclError, match=f"{fault}; write .*bag:TOPIC, with one of /a, /b/image"
        ):
            open_source(SourceSpec(str(where)))
    frames = list(open_source(SourceSpec(f"{bag}/:/b/image")).frames())
    assert [type(frame) for frame in frames] == [Frame, Damaged, Frame]
    assert np.array_equal(frames[2].image, RGB)


def test_a_truncated_bag_or_one_without_images_is_refused(tmp_path):
    ros.write_bag(tmp_path / "blind", {"/header": [ros.header()]})
    cut = ros.write_bag(tmp_path / "cut", {"/cam": [ros.image(RGB)]}, rosbag2.StoragePlugin.MCAP)
    (cut / "cut.mcap").write_bytes((cut / "cut.mcap").read_bytes()[:-50])
    for name in ("text.bag", "text.mcap", "text.db3"):
        (tmp_path / name).write_text("no bag at all, though named as one")
    for name, cause in {
        "blind": "holds no Image or CompressedImage",
        "absent.bag:/cam": "absent.bag does not exist",
        **dict.fromkeys(["cut", "text.bag", "text.mcap", "text.db3"], "cannot be read: .*reindex"),
    }.items():
        with pytest.raises(OwclError, match=cause):
            open_source(SourceSpec(f"{tmp_path}/{name}"))


def test_a_folder_of_images_with_metadata_is_not_taken_for_a_bag(tmp_path):
    (tmp_path / "metadata.yaml").write_text("by: us")
    (tmp_path / "a.png").write_bytes(images.encode(RGB, lossless=True))
    assert np.array_equal(next(open_source(SourceSpec(str(tmp_path))).frames()).image, RGB)


@pytest.mark.parametrize("where", ["ros:/image", "drive.mcap"])
def test_without_the_extra_the_hint_says_what_to_install(where, monkeypatch):
    for library in ("cyclonedds", "rosbags"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(OwclError, match=r"install owcl-stream\[ros\]"):
        open_source(SourceSpec(where))


def test_the_command_loads_no_extra_that_it_does_not_use():
    script = "import sys, owcl_stream.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "owcl_stream.sources.spec" in loaded and not loaded & {"cyclonedds", "rosbags", "paho"}
