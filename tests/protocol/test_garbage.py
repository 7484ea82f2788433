"""Malformed messages: each is refused in bounded memory, and the next request is served."""

import threading
import time
import tracemalloc
from contextlib import closing

import msgpack
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.protocol import codec, replies, requests, sockets
from owcl_stream.protocol.sightings import SightingReceiver
from owcl_stream.services.console import server as console
from owcl_stream.services.console.calls import Call
from tests.command import eventually

MIB = 2**20
VALID = [
    requests.Teach("mug", images=[b"\xff\xd8"], files=["a.jpg"], embeddings=[[0.5, -1.0]]),
    requests.Ignore(clips=[[requests.View([1.0, 2.0], b"jpeg", "b.jpg")]], sightings=["s-1"]),
    requests.FindSimilar([0.25] * 20),
    requests.ListUnknowns(3),
    requests.Rename("mug", "кружка"),
]
FIELDS = sorted({name for one in VALID for name in one.__struct_fields__} | {"embedding"})
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=8)
    | st.builds(msgpack.ExtType, st.integers(0, 127), st.binary(max_size=8))
    | st.just(msgpack.Timestamp(0)),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from([*FIELDS, 1, None, b"x"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@st.composite
def with_bytes_changed(draw):
    data = bytearray(codec.encode(draw(st.sampled_from(VALID))))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 3))] = draw(st.binary(max_size=5))
    return bytes(data)


@st.composite
def with_a_field_changed(draw):
    fields = msgpack.unpackb(codec.encode(draw(st.sampled_from(VALID))))
    return msgpack.packb(fields | {draw(st.sampled_from(list(fields))): draw(VALUES)})


NESTED = st.builds(
    lambda opening, depth: opening * depth + b"\xc0",
    st.sampled_from([b"\x91", b"\x81\xa1a", b"\x81", b"\xdc\xff\xff", b"\x92\x01"]),
    st.integers(1, 100_000),
)
ANYTHING = st.one_of(
    st.binary(), VALUES.map(msgpack.packb), with_bytes_changed(), with_a_field_changed(), NESTED
)


def outcome(decode, *arguments):
    """The decoded request or the error's text, and the peak memory of decoding."""
    tracemalloc.start()
    try:
        try:
            found = decode(*arguments)
        except OwclError as error:
            found = str(error)
        return found, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def decode(data):
    return codec.decode_request(data, requests.ToLearner)


@pytest.fixture(scope="module", autouse=True)
def _the_decoder_is_built():
    assert [decode(codec.encode(one)) for one in VALID] == VALID


@settings(max_examples=250)
@given(ANYTHING)
def test_any_bytes_are_a_request_or_one_short_line(data):
    found, peak = outcome(decode, data)
    assert peak < 2 * MIB
    if isinstance(found, str):
        assert len(found) < 400
        assert "\n" not in found
    else:
        assert isinstance(found, requests.ToLearner)
        assert codec.encode(decode(codec.encode(found))) == codec.encode(found)


def teach(field, value):
    return b"\x83\xa4type\xa5teach\xa5label\xa1a" + msgpack.packb(field) + value


def table(item, rows, columns=2**16 - 1):
    return (
        b"\xdc"
        + rows.to_bytes(2, "big")
        + (b"\xdc" + columns.to_bytes(2, "big") + item * columns) * rows
    )


@pytest.mark.parametrize("item", [b"\x80", b"\x01"])
def test_64_mib_of_tiny_values_is_refused_in_little_memory(item):
    found, peak = outcome(decode, teach("clips", table(item, 1020)))
    assert "too many values" in found
    assert peak < 4 * MIB


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"\x91" * 9 + b"\x01", "nested more than 8"),
        (b"\x91\x92\x01" + table(b"\x90", 100), "malformed"),
        (b"\x91\x92\x01\x90", "a list of numbers holds something else"),
        (b"\xdd\xff\xff\xff\xff", "limit of 65536 items"),
        (b"\xdf\xff\xff\xff\xff", "cut short"),
        (b"\x91\x93\x01", "malformed"),
        (b"\xc6\xff\xff\xff\xff", "malformed"),
        (b"\x91\xa2\xc3\x28", "utf-8"),
        (b"\x91\xd4\x05\x00", "extension type 5"),
        (b"\x91\x91\x81\x01\x02", "Expected `str`"),
        (b"\x90\x00", "trailing"),
    ],
    ids=range(11),
)
def test_a_refusal_names_its_cause(value, cause):
    found, peak = outcome(decode, teach("clips", value))
    assert cause in found
    assert peak < 4 * MIB


def test_a_message_takes_no_more_memory_than_it_weighs():
    for data in (
        teach("embeddings", table(b"\x01", 4)),
        teach("embeddings", table(b"\x90", 1, 4096)[3:]),
        codec.encode(requests.Teach("a", images=[b"x" * 500] * 99, files=["🙂" + "a" * 4000] * 99)),
    ):
        found, peak = outcome(decode, data)
        assert isinstance(found, requests.Teach)
        assert peak < codec.weigh(data) + MIB


def test_the_most_embeddings_that_fit_in_a_message_are_within_its_weight():
    data = teach("embeddings", table(b"\xcb" + bytes(8), 4096, 1820))
    assert codec.MAX_BYTES - MIB < len(data) <= codec.MAX_BYTES
    assert codec.weigh(data) <= codec.MAX_WEIGHT


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"x":' + b"[" * 100_000, "malformed"),
        (b'{"label":"a","clips":' + b"[" * 100_000, "malformed"),
        (b'{"label":"a","clips":[' + b"[]," * 3_000_000 + b"[]]}", "too many values"),
        (b'{"label":"a","embeddings":[[' + b"0," * 9_000_000 + b"0]]}", "too many values"),
        (b'{"label":"\xff"}', "UTF-8"),
    ],
    ids=range(5),
)
def test_the_consoles_json_has_the_same_limits(body, cause):
    found, peak = outcome(console._decode, bytearray(body), Call(requests.Teach, replies.Learned))
    assert cause in found
    assert peak < 4 * MIB


class FakeHandler:
    """Answers in every way that a request handler can: at once, later, or with an error."""

    def __init__(self):
        self.asked, self.is_ready = 0, False

    def answer(self, request):
        self.asked += 1
        match request:
            case requests.Review("fails"):
                raise KeyError("a fault")
            case requests.Review("fails later"):
                return lambda: 1 / 0
            case requests.Review("names a path"):
                raise OSError(28, "No space", "caf\udce9")
            case requests.Adapt():
                return lambda: replies.Dismissed(1, "id", 1, "") if self.is_ready else None
            case requests.GetImages():
                return replies.Images({"a": bytes(MIB)})
        return replies.Dismissed(0, "id", 1, "")


@pytest.fixture
def handler(tmp_path_factory):
    handler, stopping = FakeHandler(), threading.Event()
    handler.address = f"ipc://{tmp_path_factory.mktemp('s')}/s"
    server = sockets.Server(handler.address, requests.ToLearner, handler.answer)

    def serve():
        with closing(server):
            while not stopping.is_set():
                server.serve(10)

    def connect(kind):
        opened.append(socket := context.socket(kind))
        socket.rcvtimeo, socket.rcvhwm = 60_000, 1
        socket.connect(handler.address)
        return socket

    context, opened, handler.connect = zmq.Context(), [], connect
    handler.ask = lambda request: sockets.ask(handler.address, request, replies.Dismissed, 60)
    (thread := threading.Thread(target=serve)).start()
    yield handler
    stopping.set()
    thread.join()
    context.destroy(linger=0)


def test_the_next_good_message_is_served(handler):
    socket = handler.connect(zmq.REQ)

    @settings(max_examples=50)
    @given(st.lists(ANYTHING, min_size=1, max_size=2))
    def check(parts):
        socket.send_multipart(parts)
        assert msgpack.unpackb(socket.recv())["type"] in ("error", "dismissed")
        socket.send(codec.encode(requests.ListClasses()))
        assert msgpack.unpackb(socket.recv())["type"] == "dismissed"

    check()
    socket.send_multipart([b"x" * 300] * 10_000)
    assert [
        "several parts" in msgpack.unpackb(one)["message"] for one in socket.recv_multipart()
    ] == [True]
    plain = handler.connect(zmq.DEALER)
    plain.send(codec.encode(requests.ListClasses()))
    assert msgpack.unpackb(plain.recv())["type"] == "dismissed"


def test_a_fault_in_an_answer_is_a_refusal_and_is_logged(handler, caplog):
    for label, cause in [("fails", "a fault"), ("fails later", "zero"), ("names a path", "caf")]:
        with pytest.raises(OwclError, match=cause):
            handler.ask(requests.Review(label))
    assert [one.exc_info[0] for one in caplog.records] == [KeyError, ZeroDivisionError]
    assert handler.ask(requests.ListClasses()).sightings == 0


def test_replies_that_a_client_does_not_read_are_dropped(handler):
    idle_client, kept = handler.connect(zmq.DEALER), 0
    for _ in range(200):
        idle_client.send(codec.encode(requests.GetImages(["a"])))
    eventually(lambda: handler.asked == 200)
    assert handler.ask(requests.ListClasses()).sightings == 0
    while idle_client.poll(500):
        kept += bool(idle_client.recv())
    assert kept < 40


def test_unfinished_requests_do_not_pile_up(handler):
    heavy = requests.Adapt(sightings=["a"] * 4096, views=["a"] * 2**16)  # over 64 MiB by weight
    socket = handler.connect(zmq.DEALER)
    for _ in range(6):
        socket.send(codec.encode(heavy))
    eventually(lambda: handler.asked >= 4)
    assert not socket.poll(500)
    assert handler.asked == 4
    handler.is_ready = True
    assert [msgpack.unpackb(socket.recv())["sightings"] for _ in range(6)] == [1] * 6


def test_a_waiting_log_request_does_not_make_the_server_poll_faster(tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('s')}/s"
    with (
        closing(sockets.Server(address, requests.GetLog, lambda _: lambda: None)) as server,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as client,
    ):
        client.connect(address)
        client.send(codec.encode(requests.GetLog(wait_s=10)))
        server.serve(60_000)
        start = time.monotonic()
        server.serve(300)
        assert time.monotonic() - start > 0.25


def test_a_malformed_sighting_does_not_lose_the_next(tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('s')}/s"
    good = requests.Sighting("a", "camera", 0, 1, 2, 0.0, 1.0, True, [])
    with (
        closing(SightingReceiver(address)) as receiver,
        zmq.Context() as context,
        context.socket(zmq.DEALER) as sender,
    ):
        sender.connect(address)
        sender.send_multipart([b"\x91" * 9999, b"\x81\x90\x90", b"", codec.encode(good)])
        assert eventually(lambda: list(receiver.waiting())) == [good]
