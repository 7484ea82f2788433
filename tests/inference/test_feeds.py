"""Cameras that misbehave. A local camera is played by a fake of OpenCV's `VideoCapture`."""

import itertools
import threading
import time

import cv2
import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.services.inference import feeds
from owcl_stream.services.inference.skipping import FrameSkipper
from owcl_stream.sources import camera as local
from owcl_stream.sources import photos
from owcl_stream.sources.frame import Frame
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import servers
from tests.command import eventually
from tests.things import view, views
from tests.watching import watching


@pytest.fixture(autouse=True)
def _reconnect_quickly(monkeypatch):
    monkeypatch.setattr(feeds, "_RECONNECT_S", 0.05)


def test_a_slow_model_gets_the_newest_frame_and_the_rest_are_counted():
    stream = iter([view("red")] * 20 + [view("blue")])
    with servers.serving(servers.camera(lambda: next(stream, None))) as address:
        all_feeds = feeds.Feeds([SourceSpec(address)], 32)
        (feed,) = all_feeds.all
        for frame in itertools.islice(feed._source.frames(), 21):
            feed._put(frame)
    (newest,) = all_feeds.cropped(8)
    assert (newest.frame, feed.dropped) == (20, 20)
    assert newest.picture.mean(axis=(0, 1)).argmax() == 2


def test_a_live_source_whose_reader_raises_has_failed_and_says_why(camera):
    all_feeds = feeds.Feeds([SourceSpec(camera.address, name="door")], 32)
    (feed,) = all_feeds.all
    feed._source.frames = lambda: int("http://cam/secret")
    feed.read()
    assert (feed.state, feed.has_failed, all_feeds.are_finished()) == ("down", True, True)
    assert feed.error.startswith("door cannot be read: invalid literal")
    assert "secret" not in feed.error


def test_an_http_camera_may_change_its_resolution():
    shapes = [(64, 64, 3), (48, 160, 3), (17, 9, 3)]
    images = itertools.cycle([np.ascontiguousarray(np.resize(view("red"), s)) for s in shapes])
    with (
        servers.serving(servers.camera(lambda: next(images))) as address,
        watching(address) as (ours,),
    ):
        eventually(lambda: {frame.picture.shape for frame in ours.taken} == set(shapes))
    assert {frame.objects[0].crop.shape for frame in ours.taken} == {(32, 32, 3)}


@pytest.mark.parametrize("rate", [b"180000:1", b"1:3600", b"0:0"])
def test_the_rate_and_the_shape_that_a_camera_claims_are_ignored(rate):
    def respond(handler):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(b"YUV4MPEG2 W64 H64 F%s A9000:1 Cmono\n" % rate)
        while True:
            handler.wfile.write(b"FRAME\n" + bytes(64 * 64))
            time.sleep(0.02)

    with servers.serving(respond) as address, watching(address) as (ours,):
        start = time.monotonic()
        assert [ours.next_frame().shape for _ in range(3)] == [(64, 64, 3)] * 3
        assert start < ours.taken[-1].seconds < time.monotonic()


def test_a_truncated_frame_does_not_end_a_stream():
    def respond(handler):
        handler.send_response(200)
        handler.end_headers()
        good = cv2.imencode(".jpg", view("red"))[1].tobytes()
        for jpeg in [good] * 5 + [good[:30]] + [good] * 5:
            head = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            handler.wfile.write(head + jpeg + b"\r\n")

    with servers.serving(respond) as address:
        assert len(list(itertools.islice(open_source(SourceSpec(address)).frames(), 10))) == 10


@pytest.mark.parametrize("seconds", [None, 1.0], ids=["live", "recorded"])
def test_a_frame_that_cannot_be_converted_is_counted_and_skipped(camera, caplog, seconds):
    all_feeds = feeds.Feeds([SourceSpec(camera.address)], 32)
    (feed,) = all_feeds.all
    for pixels in [lambda: np.zeros(5).reshape(2, 2)] * 2 + [view("red")[:0]]:
        feed._put(Frame(pixels, seconds))
        assert all_feeds.cropped(4) == []
    assert (feed.damaged, len(caplog.messages), feed.is_pending()) == (3, 2, False)
    feed._put(Frame(view("red"), seconds))
    assert len(all_feeds.cropped(4)) == 1


@pytest.fixture
def usb(tmp_path, monkeypatch):
    """A camera at /dev/video0, in a /dev of the test's own."""

    class Capture:
        device = tmp_path / "dev" / "video0"
        hangs, stuck, released = False, [], threading.Event()

        def __init__(self, *_):
            pass

        def read(self):
            if self.hangs:
                self.stuck.append(self)
                self.released.wait()
            time.sleep(0.01)
            return self.device.exists(), view("blue")

        def release(self):
            pass

    Capture.device.parent.mkdir()
    monkeypatch.setattr(local, "Path", lambda path: tmp_path / path.lstrip("/"))
    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    yield Capture
    Capture.released.set()


def test_a_camera_that_was_unplugged_before_inference_started_is_waited_for(usb):
    with pytest.raises(OwclError, match="no camera at /dev/video0"):
        open_source(SourceSpec("0"))  # as `owcl run` does first
    with watching("0") as (ours,):
        for _ in range(2):
            eventually(lambda: "no camera" in (ours.feed.error or ""))
            usb.device.touch()
            assert ours.next_frame().mean(axis=(0, 1)).argmax() == 0  # OpenCV's order is BGR
            usb.device.unlink()


def test_a_camera_given_by_a_stable_path_may_be_absent_at_first(usb):
    assert open_source(SourceSpec("/dev/v4l/by-id/usb-late")).name == "/dev/v4l/by-id/usb-late"


def test_a_camera_whose_driver_hangs_is_reopened_a_limited_number_of_times(usb, monkeypatch):
    monkeypatch.setattr(local, "FIRST_FRAME_S", 0.3)
    monkeypatch.setattr(local, "NEXT_FRAME_S", 0.3)
    usb.device.touch()
    with watching("0") as (ours,):
        ours.next_frame()
        usb.hangs = True
        eventually(lambda: usb.stuck and "hangs" in (ours.feed.error or ""))
        eventually(lambda: len(usb.stuck) >= 4)
        time.sleep(0.7)  # two more tries
        assert (len(usb.stuck), ours.feed.state) == (4, "down")
        usb.hangs = False
        usb.released.set()
        ours.next_frame()


def test_a_live_video_skips_frames_while_few_are_taken_and_stops_when_all_are(tmp_path):
    photos.write_video(path := tmp_path / "a.mp4", views("red", 1) * 400, 30)
    (feed,) = (all_feeds := feeds.Feeds([SourceSpec(str(path), fps=1e6)], 32)).all
    feed._skipper = FrameSkipper(all_feeds.budget, fps=30)  # only the test does not wait
    put, taken, decoded = feed._put, [0], []

    def put_and_take(frame):
        put(frame)
        decoded.append(feed.count - 1)
        if feed.count - taken[-1] > (20 if feed.count < 200 else 1):
            taken.extend(each.frame for each in all_feeds.cropped(1))
            feed.in_progress = 0

    feed._put = put_and_take
    feed.read()
    assert taken[:10] == list(range(0, 200, 20))
    assert len([number for number in decoded if 60 <= number < 180]) < 50
    assert taken[-100:] == list(range(300, 400))
    assert feed.dropped + len(taken[1:]) == feed.count == 400


def test_a_live_frame_starts_beside_the_last_one_only_when_that_is_well_under_way(camera):
    (feed,) = (all_feeds := feeds.Feeds([SourceSpec(camera.address)], 32)).all
    feed._put(Frame(view("red")))
    all_feeds.cropped(1)
    feed._put(Frame(view("red")))
    feed.job_s = 1000
    assert not feed.is_ready()
    feed.job_s = 0
    assert feed.is_ready()


def test_a_camera_that_slows_down_has_its_next_frame_decoded(camera):
    (feed,) = (all_feeds := feeds.Feeds([SourceSpec(camera.address)], 32)).all
    for _ in range(3):
        feed._put(Frame(view("red"), skipped=20))
        all_feeds.cropped(1)
        feed.in_progress = 0
    assert feed._skipper.unwanted_frames() == 15
    eventually(lambda: feed._skipper.unwanted_frames() == 0)
