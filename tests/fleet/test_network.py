"""Real pipelines, and a real NATS server between them."""

import asyncio
import base64
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import nkeys
import numpy as np
import pytest

from owcl_stream import Client, Recognizer
from owcl_stream.protocol import records, replies, sockets
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.services.bridges.fleet.replica import LocalReplica
from owcl_stream.services.settings import FleetSettings
from owcl_stream.storage import head_file
from tests.command import eventually, processes
from tests.fleet.broker import CONFIGURATION, PASSWORD, NatsServer, proxy_to
from tests.programs import program
from tests.things import view, views
from tests.tiny import WIDTH


class RunningRobot(Client):
    def __init__(self, owcl, stack, folder, source, url):
        super().__init__(folder, timeout_s=120)
        self.folder, self._owcl, self._stack = folder, owcl, stack
        self._words = ["--state", folder, "--source", source, "--fleet", url, "--name", folder.name]

    def start(self, *options):
        with self.folder.with_suffix(".log").open("a") as log:
            words = ["run", "--no-console", *self._words, *options]
            self.supervisor = self._stack.enter_context(self._owcl.running(*words, log=log))
        return self

    def said(self):
        text = self.folder.with_suffix(".log").read_text()
        assert "Traceback" not in text, text
        assert PASSWORD not in text
        return text

    def kill(self, *names):
        children = processes(self.supervisor) | {"supervisor": self.supervisor.pid}
        for name in names or children:
            with suppress(ProcessLookupError):
                os.kill(children[name], signal.SIGKILL)

    def holds(self):
        return {one.name: one.samples for one in self.classes()}

    def is_settled(self):
        return (fleet := self.status().fleet) and not (fleet.error or fleet.unsent)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def robot(owcl, camera, stack, tmp_path):
    camera.is_still = True
    return lambda name, url: RunningRobot(owcl, stack, tmp_path / name, camera.address, url)


def all_hold(robots, **classes):
    for one in robots:
        eventually(lambda: one.holds() == classes)  # noqa: B023


def test_three_robots_converge_through_partitions_restarts_and_kills(robot, stack, tmp_path, owcl):
    server = stack.enter_context(
        NatsServer(tmp_path, "max_payload: 2048")
    )  # most samples take parts
    proxies = [stack.enter_context(proxy_to(server.port)) for _ in range(3)]
    fleet = a, b, c = [robot(*one) for one in zip("abc", (server.url(x.port) for x in proxies))]  # noqa: B905

    # With no server, a robot starts, infers and learns. The others join from nothing.
    eventually(a.start().latest)
    first = a.teach("red", views("red"))
    eventually(lambda: a.status().fleet.error and a.status().fleet.unsent == 1)
    server.start()
    b.start(), c.start()
    all_hold(fleet, red=6)
    eventually(lambda: c.latest().label == "red")

    # Cut off from one another, they use the same class name, and rename against a merge.
    for proxy in proxies:
        proxy.cut()
    a.teach("green", views("green", 3)), a.teach("green", views("green", 3, first=3))
    a.merge("red", "green")  # which has the higher counter
    b.teach("green", views("green", 3, first=10)), b.rename("red", "ruby")
    many = np.random.default_rng(0).normal(size=(300, WIDTH))
    c.teach("many", embeddings=many)  # the lesson itself takes parts
    for proxy in proxies:
        proxy.restore()
    all_hold(fleet, green=15, many=300)

    # Processes and the server are killed while lessons are on their way.
    a.teach("blue", views("blue")), a.kill(), b.kill("learner"), c.kill("fleet")
    server.close()
    b.teach("pink", views("pink"))
    server.start(), a.start()
    all_hold(fleet, green=15, many=300, blue=6, pink=6)

    # One command recalls a robot's lessons, and a purge reaches every disk.
    (recall,) = owcl("undo", "--robot", "c", "--since", "1h", "--state", a.folder)
    assert recall["summary"] == "undid: 1 lesson of c"
    pictures = [jpeg[-200:] for _, jpeg in c.images(one.id for one in c.samples("pink"))]
    assert all(map(server.holds, pictures))
    c.purge("pink")
    all_hold(fleet, green=15, blue=6)
    assert not any(map(server.holds, pictures))
    stores = b"".join(file.read_bytes() for file in tmp_path.glob("?/store.sqlite*"))
    assert not any(picture in stores for picture in pictures)

    # A server that has lost everything is filled again, and malformed records block nothing.
    server.close(), shutil.rmtree(server.store), server.start()
    eventually(lambda: server.call(lambda js: js.streams_info())[1:])
    server.send(b"PUB owcl.lesson.caf\xe9 1\r\n\xc1\r\n")
    server.call(lambda js: js.publish("owcl.lesson.odd", headers={"Status": "100"}))
    b.undo(first.lesson)
    all_hold(fleet, green=9, blue=6)
    for one in fleet:
        eventually(one.is_settled)
        eventually(lambda: one.status().fleet.malformed == 2)  # noqa: B023
        assert one.said().count("is set aside") == 2
    assert a.history() == b.history() == c.history()
    assert "".join(sorted(one.robot for one in a.history())) == "aaaaaabbbbcc"
    assert server.call(lambda js: js.stream_info("owcl-lessons")).state.messages == 12 + 2
    ours, *theirs = (head_file.read(one.folder / "head.npz") for one in fleet)
    for head in theirs:
        assert (head.names, head.threshold) == (ours.names, ours.threshold)
        score_arrays = "class_terms", "coefficients", "per_adaptation", "adaptation", "usual_output"
        for name in ("weights", "factor", *score_arrays):
            np.testing.assert_allclose(getattr(head, name), getattr(ours, name), atol=1e-6)


def test_another_bundle_embeds_the_images_and_says_when_there_are_none(
    robot, stack, tmp_path, bundle, other_bundle
):
    server = stack.enter_context(NatsServer(tmp_path).start())
    private, other = robot("private", server.url()), robot("other", server.url())
    Recognizer(other.folder, model=other_bundle.folder).teach("red", views("red", 20))
    eventually(private.start("--no-fleet-images").status)
    private.supervisor.terminate(), private.supervisor.wait()
    Recognizer(private.folder).teach("green", views("green"))  # the next run has no such option
    private.start(), other.start("--model", other_bundle.folder)
    all_hold([private], green=6, red=20)
    eventually(lambda: private.latest().label == "red")
    assert "6 samples came from another bundle with no image" in eventually(
        lambda: other.status().set_aside == 6 and other.said()
    )
    assert other.holds() == {"red": 20}
    for name, is_shared in (("green", False), ("red", True)):
        for _, jpeg in private.images(one.id for one in private.samples(name)):
            assert server.holds(jpeg) == is_shared

    # A sample that the server has lost is requested again, and a malformed one is skipped.
    other.supervisor.terminate(), other.supervisor.wait()
    private.teach("blue", views("blue", 3))
    lost, damaged, odd = (one.id for one in private.samples("blue"))
    eventually(lambda: server.holds(lost.encode()) and private.is_settled())
    for id in (lost, damaged, odd):
        server.call(lambda js, id=id: js.purge_stream("owcl-samples", subject=f"owcl.sample.{id}"))
    short = records.encode(SharedSample(damaged, bundle.manifest.fingerprint, bytes(8)))
    server.call(lambda js: js.publish(f"owcl.sample.{damaged}", short))
    server.call(lambda js: js.publish(f"owcl.sample.{odd}", headers={"Status": "done"}))
    late = robot("late", server.url()).start()
    all_hold([late], green=6, red=20, blue=1)
    assert f"sample {damaged} is malformed" in late.said()


def test_a_lesson_given_just_before_a_stop_is_sent(robot, stack, tmp_path):
    server = stack.enter_context(NatsServer(tmp_path).start())
    member = robot("member", server.url()).start()
    eventually(member.is_settled)
    member.teach("red", views("red"))
    member.supervisor.terminate(), member.supervisor.wait()
    assert server.call(lambda js: js.stream_info("owcl-lessons")).state.messages == 1


def test_an_idle_fleet_asks_rarely_and_reports_a_change_at_once(state, monkeypatch):
    asked = []

    def ask(address, request, *_):
        asked.append(request)
        time.sleep(min(request.wait_s, 2))
        return replies.Log([], 0, "origin", "fingerprint", True)

    async def run():
        replica = LocalReplica(FleetSettings(str(state), "nats://127.0.0.1:1"))
        loops = asyncio.gather(replica.follow_log(), replica.send_reports())
        await asyncio.sleep(1)
        replica.error = None
        await asyncio.wait([loops], timeout=0.7)

    monkeypatch.setattr(sockets, "ask", ask)
    asyncio.run(run())
    assert [r.fleet.error for r in asked if r.fleet][:2] == ["it is connecting", None]
    assert len(asked) <= 6


def _jwt(issuer, subject, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    keys = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    fields = ({"typ": "JWT", "alg": "ed25519-nkey"}, keys | {"nats": claims | {"version": 2}})
    text = b".".join(part(json.dumps(one).encode()) for one in fields)
    return (text + b"." + part(issuer.sign(text))).decode()


def secured(folder):
    """A server that wants TLS and a user's JWT; its certificate, and that user's credentials."""
    seeds = [
        nkeys.encode_seed(hashlib.sha256(bytes([kind])).digest(), kind)
        for kind in (
            nkeys.PREFIX_BYTE_OPERATOR,
            *[nkeys.PREFIX_BYTE_ACCOUNT] * 2,
            nkeys.PREFIX_BYTE_USER,
        )
    ]
    seeds[1] = nkeys.encode_seed(bytes(32), nkeys.PREFIX_BYTE_ACCOUNT)
    operator, system, account, user = map(nkeys.from_seed, seeds)
    endless = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = endless | dict.fromkeys(
        ["conn", "disk_storage", "mem_storage", "streams", "consumer"], -1
    )
    accounts = {
        system.public_key.decode(): _jwt(operator, system, type="account"),
        account.public_key.decode(): _jwt(operator, account, type="account", limits=limits),
    }
    certificate, key, creds = (folder / name for name in ("ca.pem", "key.pem", "robot.creds"))
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    openssl = [program("openssl"), *words.split(), "-out", certificate, "-keyout", key]
    subprocess.run(openssl, check=True, capture_output=True)
    server = NatsServer(
        folder,
        f"""operator: {_jwt(operator, operator, type="operator")}
        system_account: {system.public_key.decode()}
        resolver: MEMORY
        resolver_preload: {json.dumps(accounts)}
        tls {{ cert_file: "{certificate}", key_file: "{key}" }}
        """,
    )
    server.file.write_text(re.sub(r"authorization \{[^}]*\}", "", server.file.read_text()))
    lines = ["-----BEGIN NATS USER JWT-----", _jwt(account, user, type="user", **endless), ""]
    lines += ["-----BEGIN USER NKEY SEED-----", seeds[-1].decode()]
    creds.write_text("\r\n".join(lines), "utf-8-sig")  # as Notepad would save it
    return server, certificate, creds


def test_credentials_and_tls(robot, stack, tmp_path):
    server, certificate, creds = secured(tmp_path)
    stack.enter_context(server.start())
    url = f"tls://127.0.0.1:{server.port}"
    member = robot("member", url).start("--fleet-ca", certificate, "--fleet-creds", creds)
    stranger = robot("stranger", url).start("--fleet-ca", certificate)
    untrusting = robot("untrusting", url).start("--fleet-creds", creds)
    eventually(member.latest)
    member.teach("red", view("red"))
    eventually(lambda: server.holds(member.samples("red")[0].id.encode()))
    eventually(lambda: "Authorization Violation" in stranger.said())
    eventually(lambda: "certificate verify failed" in untrusting.said())
    assert eventually(stranger.latest).unknown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fleet", f"http://robot:{PASSWORD}@127.0.0.1"], "takes nats://"),
        (["--fleet", "nats://127.0.0.1:1", "--fleet-creds", __file__], "lacks a user's JWT"),
        (["--fleet", "nats://127.0.0.1:1", "--fleet-ca", __file__], "no certificate"),
        (["--fleet", "tls://127.0.0.1:1", "--fleet-plaintext"], "contradicts"),
    ],
)
def test_wrong_options_are_refused_at_once(owcl, camera, options, cause):
    refusal = owcl.refuses("run", "--source", camera.address, *options)
    assert cause in refusal
    assert PASSWORD not in refusal


def test_the_compose_file_gives_the_server_what_its_configuration_reads():
    compose = CONFIGURATION.with_name("compose.yaml")
    command = [program("docker-compose"), f"--file={compose}", "config", "--format=json"]
    told = subprocess.check_output(command, env=os.environ | {"OWCL_FLEET_PASSWORD": PASSWORD})
    service = json.loads(told)["services"]["nats"]
    mounts = {one["target"]: one["source"] for one in service["volumes"]}
    assert mounts[service["command"][-1]] == str(CONFIGURATION)
    files = re.findall(r'_file: "(.+)"', CONFIGURATION.read_text())
    sources = [mounts[f"{service['working_dir']}/{name}"] for name in files]
    assert sources == [str(compose.with_name(name)) for name in ("server.pem", "server.key")]
    assert service["environment"]["OWCL_FLEET_STORE"] in mounts
    assert set(service["environment"]) == set(re.findall(r"\$(\w+)", CONFIGURATION.read_text()))
