"""Frames that another program pushes."""

import socket
import stat
import threading
from contextlib import ExitStack

import msgpack
import numpy as np
import pytest
import zmq

from owcl_stream import OwclError
from owcl_stream.domain.events import Stamp
from owcl_stream.protocol import ipc
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources import images, pushed
from owcl_stream.sources.frame import SourceInterrupted
from owcl_stream.sources.spec import SourceSpec
from tests.command import eventually
from tests.keyring import Keyring
from tests.programs import free_port
from tests.things import view

PICTURE = view("red")[:48]
RAW = {"image": PICTURE.tobytes(), "encoding": "rgb8", "width": 64, "height": 48}
PNG = {"image": images.encode(PICTURE, lossless=True)}

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")  # a source is never closed


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("p") / "frames"


@pytest.fixture
def push(path):
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
        sender.linger = 0
        sender.connect(f"ipc://{path}")
        yield lambda item: sender.send(item if isinstance(item, bytes) else msgpack.packb(item))


def test_every_encoding_gives_the_picture_and_the_senders_stamp(path, push):
    frames, grey = pushed.PushedSource(f"ipc://{path}").frames(), PICTURE[..., 1]
    for message, expected in [
        (PNG, PICTURE),
        (RAW, PICTURE),
        (RAW | {"encoding": "bgr8", "image": PICTURE[..., ::-1].tobytes()}, PICTURE),
        (RAW | {"encoding": "mono8", "image": grey.tobytes()}, np.dstack([grey] * 3)),
    ]:
        push(message)
        assert np.array_equal((frame := next(frames)).image, expected)
        assert (frame.stamp, frame.seconds) == (None, None)
    push({"image": images.encode(PICTURE), "time_ns": 0, "frame_id": "wrist"})
    assert (frame := next(frames)).stamp == Stamp(0, "wrist")
    assert np.abs(frame.image - PICTURE.astype(int)).mean() < 3
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"", "truncated"),
        (b"\x81\xa5image" + b"\x91" * 100_000, "got `array`"),
        ({"image": RAW["image"]}, "raw pixels need an `encoding`"),
        ({"image": PNG["image"][:20]}, "no JPEG or PNG"),
        ({"image": images.encode(np.zeros((4000, 5001), np.uint8))}, "20 megapixels"),
        (RAW | {"width": 63}, "9216 bytes, not 9072"),
        (RAW | {"width": None}, "need `width`"),
        (RAW | {"encoding": "yuv"}, "yuv"),
        (RAW | {"time_ns": 1.5}, "time_ns"),
        (RAW | {"heigth": 1}, "heigth"),
    ],
    ids=range(10),
)
def test_a_bad_message_is_reported_and_the_next_is_read(path, push, message, cause):
    frames = pushed.PushedSource(f"ipc://{path}").frames()
    push(message)
    push(RAW)
    assert cause in next(frames).message
    assert np.array_equal(next(frames).image, PICTURE)


def test_the_newest_frame_wins_garbage_is_logged_once_and_a_silent_source_is_down(
    path, push, monkeypatch, caplog
):
    monkeypatch.setattr(pushed, "SILENCE_S", 1.0)
    feeds = Feeds([SourceSpec(f"ipc://{path}")], 32)
    (feed,) = feeds.all
    feeds.start()
    for number in range(300):
        push(PNG | {"time_ns": number})
        push({f"garbage {number}": 1})
    eventually(lambda: (feed.state, feed.damaged) == ("down", 300))
    assert (len(feed.waiting), feed.dropped) == (1, 299)
    assert feed.waiting[0]().stamp == Stamp(299)
    assert sum(record.getMessage().endswith("; skipped") for record in caplog.records) == 1
    push(RAW)
    eventually(lambda: feed.dropped == 300)
    eventually(lambda: feed.error and "nothing is pushed" in feed.error)


def test_a_file_or_a_live_socket_is_left_alone_and_a_dead_socket_is_replaced(path, push):
    def refusal(where):
        with pytest.raises(SourceInterrupted) as raised:
            next(pushed.PushedSource(f"ipc://{where}").frames())
        return str(raised.value)

    path.write_text("mine")
    assert "is no socket" in refusal(path)
    assert path.read_text() == "mine"
    assert "no folder" in refusal(path / "a" / "b")
    assert "103 bytes" in refusal(path.with_name("f" * 104))
    assert "every user" in refusal("@frames")
    path.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        assert "another program listens" in refusal(path)
    assert not ipc.is_live(path)
    push(RAW)
    assert np.array_equal(next(pushed.PushedSource(f"ipc://{path}").frames()).image, PICTURE)


def test_on_the_network_only_a_listed_key_can_push(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(pushed, "SILENCE_S", 60)
    ring, address = Keyring(tmp_path), f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(OwclError, match="needs --key and --allow"):
        pushed.PushedSource(address)
    frames, seen = pushed.PushedSource(address, ring.paths).frames(), []
    (reader := threading.Thread(target=lambda: seen.append(next(frames)))).start()
    with ExitStack() as stack:
        for name in (None, "stranger", "laptop"):
            if name == "laptop":
                eventually(lambda: "was refused" in caplog.text)
            sender = stack.enter_context(ring.connect(zmq.PUSH, address, name))
            sender.send(msgpack.packb(RAW | {"frame_id": str(name)}))
        reader.join()
    assert [item.stamp.frame_id for item in seen] == ["laptop"]
