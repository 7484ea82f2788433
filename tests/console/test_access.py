"""The console's token, and the address that `owcl status` prints."""

import os
import pty
import re
import stat
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from owcl_stream.services.console import console_listener, registry
from owcl_stream.storage.state import State
from tests.command import connect, eventually
from tests.faults.test_disk import fill, small_disk  # noqa: F401 (a fixture)
from tests.things import save, view

OWN_TOKEN = "a-token-of-my-own"


def printed_by_status(owcl):
    return owcl("status")[0]["console"]


def test_status_prints_the_address_of_the_console_that_is_serving(owcl, camera, client, state):
    with owcl.serving("run", "--source", camera.address, "--port", 0) as pipeline:
        token = (state / "console.token").read_text().strip()
        assert pipeline.address.endswith(f"/#token={token}")
        eventually(client.latest)
        assert printed_by_status(owcl) == pipeline.address
        with owcl.serving("console", "--port", 0, "--token", OWN_TOKEN) as console:
            pipeline.kill(), pipeline.wait()  # its children may outlive it for a moment
            assert registry.urls(State(state)) == [console.address]
            assert console.address.endswith(f"/#token={OWN_TOKEN}")
            assert {stat.S_IMODE(path.stat().st_mode) for path in state.glob("console*")} == {0o600}
    assert printed_by_status(owcl) is None
    assert (state / "console.token").read_text().strip() == token


def test_a_terminal_gets_the_whole_address_and_a_qr_code_unless_on_loopback(state, monkeypatch):
    state.mkdir()
    reader, writer = pty.openpty()
    os.set_blocking(reader, False)

    def shown():
        data = b""
        with suppress(BlockingIOError):
            while True:
                data += os.read(reader, 2**16)
        return data.decode()

    with open(writer, "w", buffering=1) as terminal:  # noqa: PTH123
        monkeypatch.setattr(sys, "stderr", terminal)
        with console_listener.opened(State(state), "127.0.0.1", 0, OWN_TOKEN * 6) as console:
            console.announce()
            status = [sys.executable, "-m", "owcl_stream.cli", "status", "--state", state]
            subprocess.run(status, stdout=terminal, check=True)
            assert re.fullmatch(rf"the console is at http\S+={OWN_TOKEN * 6}\s+", eventually(shown))
        with console_listener.opened(State(state), "0.0.0.0", 0, None) as console:
            console.announce()
            eventually(lambda: "█" in shown())
    os.close(reader)


@pytest.mark.parametrize("old_file", [None, b"", b"half", bytes(23)])
def test_consoles_that_start_at_once_share_one_token_whatever_the_file_held(state, old_file):
    place = State(state)
    if old_file is not None:
        state.mkdir()
        place.token.write_bytes(old_file)
    with ExitStack() as stack:
        both = [
            stack.enter_context(console_listener.opened(place, "127.0.0.1", 0, None))
            for _ in range(2)
        ]
        for console in both:
            console.announce()
        token = place.token.read_text().strip()
        assert len(token) == 22
        assert [console.settings.token for console in both] == [token] * 2
        assert [url.partition("#token=")[2] for url in registry.urls(place)] == [token] * 2
    assert stat.S_IMODE(place.token.stat().st_mode) == 0o600


def test_a_first_start_on_a_full_disk_serves_with_a_token(owcl, small_disk):  # noqa: F811
    fill(small_disk)
    with owcl.serving("console", "--port", 0) as console, connect(console.address) as http:
        assert "is full" in console.said()
        assert http.post("/api/teach", json={}).status_code == 422  # so the token was accepted
        assert http.post("/api/teach", json={}, headers={"Authorization": ""}).status_code == 401


def test_the_token_stays_out_of_systemds_journal(owcl, state, tmp_path, monkeypatch):
    state.mkdir()
    with (journal := tmp_path / "journal").open("w") as log:
        monkeypatch.setenv("JOURNAL_STREAM", f"{journal.stat().st_dev}:{journal.stat().st_ino}")
        with owcl.running("console", "--port", 0, log=log):
            eventually(lambda: "owcl status" in journal.read_text())
            address, token = printed_by_status(owcl).split("#token=")
    assert address in journal.read_text()
    assert token not in journal.read_text()


def test_a_refused_run_leaves_no_state(owcl, state, tmp_path):
    run = ["run", "--source", save(tmp_path / "a.png", view("red")), "--host", "0.0.0.0"]
    owcl.refuses(*run, "--port", 0, "--head", "pro-kt")
    assert not state.exists()
