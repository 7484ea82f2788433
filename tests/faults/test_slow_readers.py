"""Outputs and learners that do not keep up."""

import fcntl
import json
import os
import signal
import subprocess
import time
from contextlib import closing

import pytest

from owcl_stream.domain.events import Heartbeat
from owcl_stream.protocol import requests
from owcl_stream.protocol.publishing import Publisher, Subscriber
from owcl_stream.protocol.sightings import SightingReceiver, SightingSender
from owcl_stream.services.supervisor import prediction_writer
from owcl_stream.storage.state import State
from tests.bridges.conftest import prediction
from tests.command import eventually, processes
from tests.things import save_folder, save_video, view, views


@pytest.fixture
def full_pipe():
    """The two ends of a pipe that is filled with empty lines."""
    ends = os.pipe()
    os.write(ends[1], b"\n" * fcntl.fcntl(ends[1], fcntl.F_GETPIPE_SZ))
    with os.fdopen(ends[0], "rb") as reader, os.fdopen(ends[1], "wb") as writer:
        yield reader, writer


def frames_when_paused(client, at_least):
    def paused():
        before = client.sources()[0].frames
        time.sleep(0.5)
        return at_least <= before == client.sources()[0].frames and before

    return eventually(paused)


def test_a_recording_waits_for_its_reader(owcl, other_bundle, client, full_pipe, tmp_path):
    reader, writer = full_pipe
    video = save_video(tmp_path / "a.mp4", views("red", 20) * 70)
    run = owcl._call(["run", "--source", video, "--no-console", "--model", other_bundle.folder])
    with subprocess.Popen(**run, stdout=writer) as supervisor:
        writer.close()
        try:
            assert frames_when_paused(client, at_least=1000) < 1400
        finally:
            lines = reader.read().split()
    assert [json.loads(line)["frame"] for line in lines] == list(range(1400))
    assert supervisor.returncode == 0


def test_blocked_readers_stop_neither_a_restart_nor_the_stop(
    owcl, camera, client, full_pipe, tmp_path
):
    _, writer = full_pipe
    (log := tmp_path / "log.jsonl").write_text('{"type":"predi')
    run = owcl._call(["run", "--source", camera.address, "--no-console", "--json", "--jsonl", log])
    with subprocess.Popen(**run, stdout=writer, stderr=writer) as supervisor:
        try:
            eventually(lambda: log.read_text().count("\n") > 3)
            os.kill(victim := processes(supervisor)["inference"], signal.SIGKILL)
            eventually(lambda: processes(supervisor).get("inference", victim) != victim)
            eventually(client.latest)
            supervisor.terminate()
            assert supervisor.wait(60) == 0
        finally:
            supervisor.kill()
    half, *lines = log.read_text().splitlines()
    assert half == '{"type":"predi'
    assert json.loads(lines[0])["frame"] >= 0


def test_what_a_slow_output_loses_is_bounded_and_counted(full_pipe, monkeypatch):
    monkeypatch.setattr(prediction_writer, "MAX_UNWRITTEN", 10)
    reader, writer = full_pipe
    slow = prediction_writer.PredictionWriter(writer.fileno(), "the pipe")
    for frame in range(25):
        slow.write(prediction("cam", frame=frame))
    lines = (line for line in reader if line.strip())
    assert [json.loads(next(lines))["frame"] for _ in range(10)] == list(range(10))
    slow.close(timeout_s=60)
    assert slow.dropped == {"cam": 15}


def test_predictions_that_never_reach_the_supervisor_are_counted(state):
    (place := State(state)).create()
    with (
        closing(Publisher(place.address("predictions"))) as publisher,
        closing(Subscriber(place.address("predictions"), "supervisor")) as subscriber,
    ):
        publisher.await_subscribers(["supervisor"])
        publisher.send(prediction("cam"))
        publisher.send(Heartbeat("cam", "running", 5, 0, 0, 0, 0.0, {}, "cpu", "fp32", 1, None))
        eventually(lambda: subscriber.receive(0) is None and publisher.acknowledged("cam") == 5)
        assert subscriber.missed == {"cam": 4}
        subscriber.close()
        eventually(lambda: publisher.acknowledged("cam") > 5)  # it no longer waits for it


def test_a_recording_waits_for_a_learner_that_stalls_and_dies(
    owcl, other_bundle, client, state, tmp_path
):
    things = [view(("red", "green", "blue")[number % 3], number) for number in range(300)]
    run = ["run", "--source", save_folder(tmp_path / "things", things), "--no-console"]
    with owcl.running(*run, "--model", other_bundle.folder) as supervisor:
        learner = eventually(lambda: processes(supervisor).get("learner"))
        eventually((state / "sightings.sock").exists)
        os.kill(learner, signal.SIGSTOP)
        try:
            assert frames_when_paused(client, at_least=64) < 300
        finally:
            os.kill(learner, signal.SIGKILL)
        assert supervisor.wait() == 0
    groups = owcl("unknowns")
    assert sum(sighting["frames"] for group in groups for sighting in group["sightings"]) == 300


def test_sightings_for_a_learner_that_is_absent_are_bounded_and_counted(state, monkeypatch):
    (place := State(state)).create()
    sender = SightingSender(place.address("sightings"))
    for ended in (False, True):
        sender.send(
            requests.Sighting(str(id), "cam", 0, 1, 2, 0, 1, ended, []) for id in range(300)
        )
    sender.exchange()
    assert (sender.dropped, sender.is_behind, sender.is_done) == ({"cam": 44}, True, False)
    monkeypatch.setattr("owcl_stream.protocol.sightings.MAX_LEARNER_ABSENCE_S", 0)
    eventually(lambda: sender.exchange() or (sender.is_done and not sender.is_behind))
    sender.close()
    assert sender.dropped == {"cam": 300}


def test_a_sighting_that_a_dead_learner_had_not_stored_is_sent_once_more(state):
    (place := State(state)).create()
    sighting = requests.Sighting("a", "cam", 0, 1, 2, 0, 1, True, [])
    with closing(SightingSender(place.address("sightings"))) as sender:
        sender.send([sighting])
        for _ in range(2):
            with closing(SightingReceiver(place.address("sightings"))) as learner:
                assert eventually(lambda: sender.exchange() or [*learner.waiting()]) == [sighting]
        eventually(lambda: sender.exchange() or sender.is_done)
        assert sender.dropped == {"cam": 1}
