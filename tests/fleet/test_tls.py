"""Beyond loopback a robot requires TLS, and the manual's server offers it."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from owcl_stream.storage.state import State
from owcl_stream.tools.run import bridging
from tests.command import eventually
from tests.fleet.broker import CONFIGURATION, PASSWORD, NatsServer, configuration, proxy_to
from tests.fleet.test_network import robot, stack  # noqa: F401 (fixtures)
from tests.programs import free_port, is_listening, program
from tests.things import view

# Not a loopback address, but a connection to it reaches the test's own server on loopback.
HOST = "0.0.0.0"
MANUAL = (CONFIGURATION.parents[2] / "docs" / "fleet.md").read_text()


def commands_with(word):
    return next(block for block in re.findall(r"```sh\n(.*?)```", MANUAL, re.S) if word in block)


def test_the_manuals_fleet_sends_nothing_in_clear(robot, stack, tmp_path):  # noqa: F811
    (folder := tmp_path / "deploy" / "fleet").mkdir(parents=True)
    (folder / CONFIGURATION.name).write_text(configuration(port := free_port()))
    script = commands_with("openssl").replace("DNS:server", f"IP:{HOST}")
    places = [str(Path(program(name)).parent) for name in ("nats-server", "openssl")]
    variables = os.environ | {"PATH": os.pathsep.join([*places, os.environ["PATH"]])}
    shell = subprocess.Popen(
        ["sh", "-ec", script], cwd=tmp_path, env=variables, start_new_session=True
    )

    @stack.callback
    def stop():
        with shell, suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    eventually(lambda: shell.poll() is not None or is_listening(port))
    assert shell.poll() is None
    proxy = stack.enter_context(proxy_to(port))
    joining = commands_with("OWCL_FLEET=")
    url = re.search(r"OWCL_FLEET=(\S+)", joining)[1].replace("@server", f"@{HOST}:{proxy.port}")
    member = robot("member", url)
    eventually(member.start("--fleet-ca", folder / re.search(r"-ca (\S+)", joining)[1]).latest)
    member.teach("red", view("red"))
    ((_, jpeg),) = member.images([member.samples("red")[0].id])
    eventually(lambda: any(jpeg in file.read_bytes() for file in folder.rglob("*.blk")))
    forwarded = b"".join(proxy.forwarded)
    assert len(forwarded) > len(jpeg)
    assert re.search(r":(\w+)@", url)[1].encode() not in forwarded
    assert jpeg[-100:] not in forwarded
    for secret in ("server.key", "lessons"):
        assert not (folder / secret).stat().st_mode & 0o077


def test_a_server_without_tls_gets_no_password_unless_that_is_allowed(robot, stack, tmp_path):  # noqa: F811
    server = stack.enter_context(NatsServer(tmp_path).start())
    proxy = stack.enter_context(proxy_to(server.port))
    url = server.url(proxy.port).replace("127.0.0.1", HOST)
    careful = robot("careful", url).start()
    eventually(lambda: "offers no TLS" in careful.said())
    assert PASSWORD.encode() not in b"".join(proxy.forwarded)
    allowed = robot("allowed", url).start("--fleet-plaintext")
    eventually(lambda: "connected to the fleet" in allowed.said())
    assert PASSWORD.encode() in b"".join(proxy.forwarded)


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("nats://hub", "tls://hub:4222"),
        ("nats://192.0.2.1:5", "tls://192.0.2.1:5"),
        ("nats://localhost.example", "tls://localhost.example:4222"),
        ("nats://localhost:secret@hub", "tls://hub:4222"),
        ("nats://LocalHost", "nats://localhost:4222"),
        ("nats://[::1]", "nats://[::1]:4222"),
        ("tls://127.0.0.1", "tls://127.0.0.1:4222"),
    ],
)
def test_only_loopback_goes_without_tls(state, url, server):
    assert bridging.fleet(State(state), url, None, None, False)["fleet"].server == server
