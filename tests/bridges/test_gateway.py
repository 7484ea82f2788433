"""Listening on the network: keys, the gateway, and a client of it."""

import itertools
import socket
import stat
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import msgpack
import pytest
import zmq
import zmq.auth

from owcl_stream import Client, OwclError
from owcl_stream.protocol import keys, replies, requests, sockets
from owcl_stream.protocol.publishing import Publisher
from owcl_stream.services.bridges.gateway.__main__ import forward
from owcl_stream.services.settings import GatewaySettings
from owcl_stream.sources import images
from owcl_stream.storage.state import State
from owcl_stream.tools.run import network
from tests.command import eventually
from tests.keyring import Keyring, free_ports
from tests.things import view, views


@pytest.fixture
def ring(tmp_path):
    return Keyring(tmp_path / "keys")


def test_a_pair_is_private_never_overwritten_and_read_by_zeromq_itself(ring):
    public, secret = keys.read_public(ring.public("robot")), keys.read_secret(ring.secret("robot"))
    assert zmq.auth.load_certificate(ring.secret("robot")) == (public, secret)
    assert zmq.auth.load_certificate(ring.public("robot")) == (zmq.curve_public(secret), None)
    assert stat.S_IMODE(ring.secret("robot").stat().st_mode) == 0o600
    ring.public("robot").unlink()
    with pytest.raises(OwclError, match="exists already"):
        keys.generate(ring.folder / "robot")
    assert keys.read_secret(ring.secret("robot")) == secret
    assert not ring.public("robot").exists()


def test_a_list_of_keys_may_have_comments_and_windows_line_endings(ring):
    theirs, _ = zmq.auth.create_certificates(ring.folder, "theirs")
    texts = [ring.public(name).read_text() for name in ("laptop", "theirs", "stranger")]
    texts[2] = texts[2].replace("    public", "#   public")
    saved = "".join("\ufeff" + text for text in texts).replace("\n", " \t\r\n")
    (path := ring.folder / "list.txt").write_bytes(saved.encode())
    laptop = keys.read_public(ring.public("laptop"))
    assert keys.read_allowed(path) == {laptop, zmq.auth.load_certificate(theirs)[0]}
    (ring.allowed / "._laptop.key").write_bytes(b"\x00\x05\x16\xff")
    assert keys.read_allowed(ring.allowed) == {laptop}


def test_listening_is_refused_at_the_start_without_valid_keys_and_free_ports(ring, tmp_path):
    def saved(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    port, text = free_ports(3), ring.public("laptop").read_text()
    good = {"sources": [], "listen": f"localhost:{port}", "allow": ring.allowed}
    good["key"] = ring.secret("robot")
    assert network.check_addresses(**good) == ring.paths
    (tmp_path / "empty").mkdir()
    for change, cause in [
        ({"key": None}, "needs --key"),
        ({"allow": None}, "needs --key"),
        ({"listen": None}, "are for --listen"),
        ({"listen": None, "key": None, "sources": [f"tcp://127.0.0.1:{port}"]}, "needs --key"),
        ({"sources": [f"tcp://localhost:{port + 1}"]}, "takes three ports"),
        ({"key": ring.public("robot")}, "must hold one secret key"),
        ({"allow": ring.secret("laptop")}, "holds a secret key"),
        ({"allow": tmp_path / "empty"}, "holds no public key"),
        ({"allow": saved("blank", b"")}, "holds no public key"),
        ({"allow": tmp_path / "absent"}, "cannot be read"),
        ({"allow": saved("cut", text[:-5].encode())}, "line 3: the key is damaged"),
        ({"allow": saved("wide", text.encode("utf-16"))}, "not UTF-8"),
        ({"allow": saved("huge", bytes(2**20 + 1))}, "limit of 1 MiB"),
        *(({"listen": one}, "is not HOST:PORT") for one in ("", "6926", "a:0", "a:65534", "a b:1")),
    ]:
        with pytest.raises(OwclError, match=cause):
            network.check_addresses(**good | change)
    with pytest.raises(OwclError, match=r"^'…@a:1' is not"):
        network.check_addresses(**good | {"sources": ["tcp://user:secret@a:1"]})
    with socket.create_server(("127.0.0.1", port + 2)), pytest.raises(OwclError, match="in use"):
        network.check_addresses(**good)


def test_a_client_names_the_missing_key_or_address(ring, state):
    with pytest.raises(OwclError, match="needs key"):
        Client("tcp://127.0.0.1:6926")
    with pytest.raises(OwclError, match="write tcp://HOST:PORT"):
        Client(state, key=ring.secret("laptop"))
    with pytest.raises(OwclError, match="holds a secret key"):
        Client("tcp://127.0.0.1:6926", key=ring.secret("laptop"), server_key=ring.secret("robot"))


@pytest.fixture
def gateway(ring, state):
    """The gateway's port, and the requests that have reached the fake pipeline behind it."""
    (place := State(state)).create()
    port, asked, stopping = free_ports(3), [], threading.Event()

    def answer(request):
        asked.append(request.sightings[0])
        return replies.Dismissed(1, "id", 1, "")

    def pipeline():
        with (
            closing(sockets.Server(place.address("learner"), requests.Dismiss, answer)) as server,
            closing(Publisher(place.address("predictions"))) as publisher,
        ):
            while not stopping.is_set():
                server.serve(20)
                publisher.send(replies.Dismissed(0, "id", 1, ""))

    settings = GatewaySettings(str(state), f"127.0.0.1:{port}", ring.paths)
    with ExitStack() as stack:
        for work in (pipeline, lambda: forward(settings, stopping)):
            (thread := threading.Thread(target=work)).start()
            stack.callback(thread.join)
        stack.callback(stopping.set)
        yield port, asked


def test_only_a_listed_key_can_teach_or_listen(ring, gateway, caplog):
    port, asked = gateway
    assert ring.client("laptop", port).dismiss("first") == 1
    with ExitStack() as stack:
        heard = {}
        for name in ("stranger", None, "laptop"):
            asker = stack.enter_context(ring.connect(zmq.DEALER, f"tcp://127.0.0.1:{port}", name))
            asker.send(msgpack.packb({"type": "dismiss", "sightings": [str(name)]}))
            listener = ring.connect(zmq.SUB, f"tcp://127.0.0.1:{port + 2}", name)
            heard[name] = asker, stack.enter_context(listener)
        assert all(one.poll(60_000) for one in heard["laptop"])
        for name, server in (("stranger", "robot"), ("laptop", "stranger")):
            with pytest.raises(OwclError, match=r"--listen.*--allow.*server_key"):
                ring.client(name, port, server, timeout_s=0.5).dismiss("refused")
        assert not any(one.poll(0) for one in (*heard["stranger"], *heard[None]))
    assert asked == ["first", "laptop"]
    assert caplog.text.count("127.0.0.1 was refused") == 1


def test_a_key_that_is_removed_is_disconnected_and_an_added_key_can_connect(ring, gateway):
    port, _ = gateway

    def receives_nothing():
        while laptop.poll(0):
            laptop.recv()
        return not laptop.poll(500)

    with ring.connect(zmq.SUB, f"tcp://127.0.0.1:{port + 2}", "laptop") as laptop:
        assert laptop.poll(60_000)
        ring.allow("stranger")
        assert eventually(lambda: ring.client("stranger", port, timeout_s=1).dismiss("in"))
        with ring.connect(zmq.SUB, f"tcp://127.0.0.1:{port + 2}", "stranger") as other:
            assert other.poll(60_000)
            (ring.allowed / "laptop.key").unlink()
            eventually(receives_nothing)
            while other.poll(0):
                other.recv()
            assert other.poll(60_000)
    with pytest.raises(OwclError, match="did not answer"):
        ring.client("laptop", port, timeout_s=0.5).dismiss("out")


def test_a_robot_takes_remote_frames_and_lessons_and_keeps_its_files_private(owcl, ring, tmp_path):
    (state := tmp_path.joinpath(*["состояние робота " * 3] * 3)).mkdir(parents=True)
    (state / "notes.txt").touch()
    state.chmod(0o755)
    assert 300 < len(bytes(state)) <= 480
    (made,) = owcl("keygen", ring.folder / "camera")
    assert made == {"public": str(ring.public("camera")), "secret": str(ring.secret("camera"))}
    ring.allow("camera")
    port = free_ports(4)
    source, client = f"tcp://127.0.0.1:{port + 3}", ring.client("laptop", port)
    frame = {"image": view("red").tobytes(), "encoding": "rgb8", "width": 64, "height": 64}
    frame |= {"time_ns": 1_700_000_000_123_456_789, "frame_id": "wrist"}
    options = ("--listen", f"127.0.0.1:{port}", "--key", ring.paths.secret, "--allow", ring.allowed)
    cut_short = {"image": images.encode(view("red"))[:-100]}
    stopping, messages = threading.Event(), itertools.cycle([cut_short, frame])

    def push():
        with ring.connect(zmq.PUSH, source, "camera") as camera:
            while not stopping.wait(0.1):
                if camera.poll(0, zmq.POLLOUT):
                    camera.send(msgpack.packb(next(messages)))

    with ExitStack() as stack:
        stack.enter_context(
            owcl.running("run", "--source", source, "--state", state, "--no-console", *options)
        )
        threading.Thread(target=push).start()
        stack.callback(stopping.set)
        assert eventually(client.latest).stamp.frame_id == "wrist"
        version = client.teach("mug", views("red")).head_version
        seen = next(p for p in client.predictions(stale_after_s=60) if p.head_version >= version)
        assert (seen.label, seen.source, seen.stamp.time_ns) == ("mug", source, frame["time_ns"])
        assert [one.name for one in Client(state).classes()] == ["mug"]
        eventually(lambda: client.sources()[0].damaged)

        region = requests.SetRegion(source, (0, 0, 0.5, 0.5))
        sockets.ask(address := State(state).address("control"), region, replies.Sources, 60)
        hidden = Path(address.removeprefix("ipc://")).parent
        modes = {one.name: one.stat().st_mode for one in (*state.iterdir(), *hidden.iterdir())}
    assert {"head.npz", "regions.json", "store.sqlite-wal", "store.lock"} < modes.keys()
    assert sum(map(stat.S_ISSOCK, modes.values())) == 4
    assert [name for name, mode in modes.items() if mode & 0o077] == ["notes.txt"]
