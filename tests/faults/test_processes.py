"""Processes that die, freeze or hang, and what the supervisor reports."""

import itertools
import os
import re
import signal
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from owcl_stream import Client, OwclError
from owcl_stream.services.supervisor import endpoint, metrics_server
from tests.command import eventually, processes
from tests.things import views

# A sitecustomize module for faults that no signal can cause. A file beside it turns each one on.
_FAULTS = """
import os, sys, time
here = os.path.dirname(__file__)
def has(name):
    return os.path.exists(os.path.join(here, name))

real_time = time.time
time.time = lambda: real_time() + 86400 * (4000 * has("later") - 20000 * has("earlier"))

if sys.orig_argv[-1] == "owcl_stream.services.learner" and has("crash"):
    os._exit(9)
if sys.orig_argv[-1] == "owcl_stream.services.inference":
    from owcl_stream.runtime.buffers import Buffers
    real_run = Buffers.run
    def run(*arguments):
        if has("hang"):
            os.remove(os.path.join(here, "hang"))
            time.sleep(1e6)
        return real_run(*arguments)
    Buffers.run = run
"""


@pytest.fixture
def faults(tmp_path, monkeypatch):
    (folder := tmp_path / "faults").mkdir()
    (folder / "sitecustomize.py").write_text(_FAULTS)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.fixture
def supervisor(faults, owcl, camera, client):
    run = ["run", "--source", camera.address.replace("//", "//me:hunter2@"), "--metrics", 0]
    with owcl.serving(*run) as supervisor:
        found = eventually(lambda: re.search(r"metrics are at (\S+)/metrics", supervisor.said()))
        with httpx.Client(base_url=found[1], trust_env=False, timeout=60) as supervisor.http:
            eventually(lambda: supervisor.http.get("/health").status_code == 200)
            client.teach("red", views("red"))
            yield supervisor


def metric(supervisor, name, **labels):
    text = supervisor.http.get("/metrics").text
    assert "hunter2" not in text
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return sum(
        one.value for one in samples if one.name == name and labels.items() <= one.labels.items()
    )


def problems(supervisor):
    reply = supervisor.http.get("/health")
    assert reply.status_code == (503 if reply.json()["problems"] else 200)
    return reply.json()["problems"]


def test_a_frozen_learner_stops_no_frame_and_is_restored(supervisor, client, state):
    before = processes(supervisor)
    os.kill(before.pop("learner"), signal.SIGSTOP)
    assert [one.label for one in itertools.islice(client.predictions(), 20)][-1] == "red"
    with pytest.raises(OwclError, match="did not answer"):
        Client(state, timeout_s=0.5).classes()
    Client(state, timeout_s=120).teach("green", views("green"))
    assert [one.samples for one in client.classes()] == [6, 6]
    assert before.items() < processes(supervisor).items()
    assert metric(supervisor, "owcl_restarts_total", process="learner") == 1


def test_inference_returns_with_the_current_head_however_it_fails(supervisor, client, faults):
    failures = {
        "green": lambda pid: (faults / "hang").touch(),
        "blue": lambda pid: os.kill(pid, signal.SIGSTOP),
        "pink": lambda pid: os.kill(pid, signal.SIGKILL),
    }
    for name, fail in failures.items():
        before = processes(supervisor)
        fail(victim := before.pop("inference"))
        version = client.teach(name, views(name)).head_version
        eventually(lambda: processes(supervisor).get("inference", victim) != victim)
        back = eventually(client.latest)
        assert (back.head_version, back.label) == (version, "red")
        assert before.items() < processes(supervisor).items()
    assert supervisor.said().count("the inference process hangs") == 2


def test_a_crash_loop_backs_off_is_reported_and_ends_with_its_cause(supervisor, client, faults):
    (faults / "crash").touch()
    os.kill(processes(supervisor)["learner"], signal.SIGKILL)
    eventually(lambda: "trying again in 2 s" in supervisor.said())
    assert re.findall(r"crash loop: .* in (\S+) s", supervisor.said())[:2] == ["1", "2"]
    assert problems(supervisor) == ["the learner process is in a crash loop"]
    assert eventually(client.latest).label == "red"
    (faults / "crash").unlink()
    assert eventually(client.classes)[0].name == "red"


def test_the_clock_may_jump_and_health_fails_when_frames_stop(supervisor, client, camera, faults):
    before = processes(supervisor)
    for jump, name in (("later", "green"), ("earlier", "blue")):
        (faults / jump).touch()
        camera.sees = name
        eventually(lambda: client.latest().steady_status == "unknown")
        client.teach(name, sightings=eventually(client.unknowns)[0].id)
        eventually(lambda: client.latest().label == name)  # noqa: B023
        assert 0 <= eventually(client.latest).latency_ms < 1e6
        assert not problems(supervisor)
    first, second, third = (one.time for one in client.history())
    assert third < first < second
    assert "blue" in client.undo().summary
    assert metric(supervisor, "owcl_predictions_total", status="known") > 0
    assert metric(supervisor, "owcl_latency_seconds_count") > 0
    assert [metric(supervisor, f"owcl_{one}") for one in ("classes", "source_up")] == [2, 1]

    camera.sees = None
    (problem,) = eventually(lambda: problems(supervisor))
    assert problem.startswith(camera.address)
    assert metric(supervisor, "owcl_source_up") == metric(supervisor, "owcl_healthy") == 0
    camera.sees = "red"
    eventually(lambda: not problems(supervisor))
    assert processes(supervisor) == before


def test_systemd_gets_ready_and_the_watchdog_even_with_no_camera(owcl, camera, monkeypatch):
    name, camera.sees = f"owcl-test-{os.getpid()}", None
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        with owcl.running("run", "--source", camera.address, "--no-console"):
            heard = iter(lambda: systemd.recv(4096).decode(), None)
            assert "READY" not in next(heard)
            ready = next(one for one in heard if camera.address in one)
            assert ready.startswith("READY=1\nWATCHDOG=1\nSTATUS=")
            camera.sees = "red"
            assert "WATCHDOG=1" in next(one for one in heard if "frames flow" in one)


def test_the_metrics_server_closes_a_connection_that_sends_nothing(monkeypatch):
    monkeypatch.setattr(metrics_server, "_CONNECTION_TIMEOUT_S", 0.1)
    with (
        endpoint.listen("0") as listener,
        endpoint.serving(listener, None, None),
        socket.create_connection(listener.getsockname(), timeout=30) as idle,
    ):
        assert idle.recv(1) == b""


def test_a_wrong_address_for_metrics_is_refused(owcl, camera):
    run = ["run", "--source", camera.address, "--metrics"]
    assert "takes a port" in owcl.refuses(*run, "localhost")
    assert "cannot listen" in owcl.refuses(*run, camera.address.removeprefix("http://"))
