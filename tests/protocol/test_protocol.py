"""A client in another language: it uses only ZeroMQ and msgpack, as in `docs/protocol.md`."""

import re
from pathlib import Path
from typing import get_args

import msgpack
import msgspec
import pytest
import zmq

from owcl_stream import Client
from owcl_stream.domain import events
from owcl_stream.protocol import replies, requests
from owcl_stream.storage.state import State
from tests.command import eventually
from tests.things import save, save_video, view, views
from tests.tiny import WIDTH


@pytest.fixture
def connect(owcl, state, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 10) * 60)
    with owcl.running("run", "--source", video, "--fps", 10), zmq.Context() as context:
        eventually(Client(state).latest)

        def connect(kind, name):
            sockets.append(socket := context.socket(kind))
            socket.rcvtimeo = 60_000
            socket.connect(State(state).address(name))
            return socket

        sockets = []
        yield connect
        context.destroy(linger=0)


def ask(socket, message):
    socket.send(message if isinstance(message, bytes) else msgpack.packb(message))
    return msgpack.unpackb(socket.recv())


def test_a_lesson_sent_twice_counts_once_and_shows_in_the_predictions(connect, tmp_path):
    learner, predictions = connect(zmq.REQ, "learner"), connect(zmq.SUB, "predictions")
    image = save(tmp_path / "a.jpg", view("red")).read_bytes()
    lesson = {"type": "teach", "id": "mine-1", "label": "mug", "images": [image, b"damaged"]}
    receipt = ask(learner, lesson)
    assert (receipt["type"], receipt["head_version"], receipt["samples"]) == ("learned", 1, 1)
    assert receipt["skipped"] == ["image 2 cannot be read: it is not an image"]
    assert ask(learner, lesson) == receipt
    for other in (lesson | {"label": "cup"}, {"type": "undo", "id": "mine-1"}):
        assert "another lesson has the id" in ask(learner, other)["message"]
    assert [one["id"] for one in ask(learner, {"type": "history"})["lessons"]] == ["mine-1"]
    predictions.subscribe(b"")
    seen = {}
    while len(seen) < 2 or seen["prediction"]["head_version"] < 1:
        event = msgpack.unpackb(predictions.recv())
        seen[event["type"]] = event
    assert (seen["prediction"]["label"], seen["heartbeat"]["state"]) == ("mug", "running")


def test_a_malformed_message_gets_one_line_and_changes_nothing(connect):
    teach = {"type": "teach", "label": "mug", "embeddings": [[1.0] * WIDTH]}
    learner = connect(zmq.REQ, "learner")
    for message, cause in [
        (b"", "malformed"),
        (b"\xc1", "malformed"),
        (b'{"type": "classes"}', "malformed"),
        (b"\x91" * 100_000, "malformed"),
        (b"\xdd\xff\xff\xff\xff", "malformed"),
        ([1, 2], "malformed"),
        ({"type": "dance"}, "dance"),
        ({"type": "teach"}, "label"),
        (teach | {"lable": "mug"}, "lable"),
        (teach | {"label": 7}, "label"),
        (teach | {"id": "../x"}, "id"),
        (teach | {"protocol": 2}, "protocol 1"),
        (teach | {"embeddings": [[float("nan")] * WIDTH]}, "NaN"),
        (teach | {"embeddings": [[1e300] * WIDTH]}, "infinity"),
        (teach | {"embeddings": [[1.0]] * 4097}, "limit of 4096"),
        (teach | {"images": [bytes(65 * 2**20)]}, "limit of 64 MiB"),
    ]:
        reply = ask(learner, message)
        assert reply["type"] == "error"
        assert cause in reply["message"]
        assert "\n" not in reply["message"]
    assert ask(learner, {"type": "history"})["lessons"] == []
    assert ask(learner, teach)["head_version"] == 1


def test_the_manual_has_every_message_and_field():
    manual = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    words = set(re.findall(r"`(\w+)`", manual))
    kinds = [
        *get_args(requests.ToLearner),
        *get_args(requests.ToInference),
        *get_args(events.Event),
    ]
    kinds += [one for one in vars(replies).values() if isinstance(one, type(msgspec.Struct))]
    used = {name for one in kinds for name in (one.__struct_config__.tag, *one.__struct_fields__)}
    assert used - words - {None, "Message"} == set()
