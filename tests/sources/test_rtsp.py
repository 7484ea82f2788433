"""A real RTSP server, and its faults. `benchmark.py` times the same faults."""

import re
import signal
from contextlib import closing
from threading import Event
from urllib.parse import quote

import numpy as np
import pytest

from owcl_stream.sources.frame import SourceFailed, SourceInterrupted
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import programs, rtsp
from tests.command import connect, eventually
from tests.things import view
from tests.watching import watching

SECRETS = re.compile("s3cr|qz|100%|wr0ng|locked")


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """The address, without its scheme, of a stream that needs the password."""
    port = programs.free_port()
    place = f"127.0.0.1:{port}/locked"
    with rtsp.mediamtx(tmp_path_factory.mktemp("rtsp"), port), rtsp.Camera(f"rtsp://{place}"):
        eventually(lambda: first(f"rtsp://me:{rtsp.PASSWORD}@{place}"))
        yield place


def first(where):
    with closing(open_source(SourceSpec(where)).frames()) as frames:
        return next(frames)


def test_a_camera_returns_from_each_fault_of_its_server_while_another_goes_on(camera, tmp_path):
    port = programs.free_port()
    with (
        rtsp.Link(port) as link,
        rtsp.Camera(f"rtsp://127.0.0.1:{port}/open") as sender,
        watching(f"rtsp://127.0.0.1:{link.port}/open", camera.address) as (ours, other),
    ):

        def goes_down(cause=""):
            eventually(lambda: ours.feed.state == "down" and cause in (ours.feed.error or ""))
            other.next_frame()

        goes_down()  # absent at the start
        with rtsp.mediamtx(tmp_path, port):
            ours.next_frame()
        goes_down()  # killed
        with rtsp.mediamtx(tmp_path, port) as server:
            ours.next_frame()
            server.send_signal(signal.SIGSTOP)
            goes_down("does not speak RTSP")  # silent during the stream, and then at the handshake
            server.send_signal(signal.SIGCONT)
            ours.next_frame()
            link.is_dead = True
            goes_down()
            link.is_dead = False
            assert ours.next_frame().shape == (64, 64, 3)
            sender.side = 96
            eventually(lambda: ours.next_frame().shape == (96, 96, 3))
        assert ours.feed.damaged == 0


def test_a_slow_model_gets_undamaged_new_frames_though_others_are_not_decoded(tmp_path):
    def counter(number):
        sent.append(number)
        return np.full((64, 64, 3), 16 + 4 * (number % 56), np.uint8)

    def slowly(frame):
        ages.append((sent[-1] - round((frame.picture.mean() - 16) / 4)) % 56)
        spreads.append(frame.picture.std())
        Event().wait(0.5)

    sent, ages, spreads = [], [], []
    url = f"rtsp://127.0.0.1:{(port := programs.free_port())}/open"
    with rtsp.mediamtx(tmp_path, port), rtsp.Camera(url, picture=counter):
        eventually(lambda: first(url))
        with watching(url, model=slowly) as (ours,):
            eventually(lambda: len(ours.taken) >= 8)
    assert ours.feed.damaged == 0
    assert ours.feed.dropped > 30
    assert max(spreads) < 2
    assert np.median(ages[3:]) < 5  # frames, of the 10 between two that are taken


def test_a_camera_whose_frames_are_further_apart_than_the_timeout_stays_up(tmp_path):
    def slowly(number):
        stop.wait(3 * is_slow)
        return view("red", number)

    url, is_slow, stop = f"rtsp://127.0.0.1:{(port := programs.free_port())}/open", False, Event()
    with rtsp.mediamtx(tmp_path, port), rtsp.Camera(url, key_frames_s=0.05, picture=slowly):
        eventually(lambda: first(url))
        is_slow = True
        with closing(open_source(SourceSpec(url)).frames()) as frames:
            assert [next(frames).image.shape for _ in range(3)] == [(64, 64, 3)] * 3
        stop.set()


def test_a_password_may_also_be_percent_encoded(locked):
    url = f"rtsp://me:{quote(rtsp.PASSWORD, safe='')}@{locked}"
    assert eventually(lambda: first(url)).image.shape == (64, 64, 3)


@pytest.mark.parametrize("where", ["{}", "rtspsrc location={} protocols=tcp ! decodebin"])
def test_a_wrong_password_is_reported_and_not_retried(locked, where, capfd):
    programs.program("gst-launch-1.0")
    with pytest.raises(SourceFailed, match="password is wrong") as refusal:
        first(where.format(f"rtsp://me:wr0ng #1@{locked}"))
    assert not SECRETS.search(str(refusal.value) + "".join(capfd.readouterr()))


def test_a_pipeline_logs_in_and_is_retried_when_its_server_stops(tmp_path, capfd):
    """In VP8, which GStreamer's base and good plug-ins can decode."""
    programs.program("gst-launch-1.0")
    place = f"127.0.0.1:{(port := programs.free_port())}/locked"
    login = f"location=rtsp://me:{rtsp.PASSWORD}@{place}"
    source = open_source(SourceSpec(f"rtspsrc {login} protocols=tcp latency=0 ! decodebin"))
    with rtsp.mediamtx(tmp_path, port), rtsp.Camera(f"rtsp://{place}", codec="libvpx"):
        frames = eventually(lambda: next(frames := source.frames()) and frames)
        assert next(frames).image.mean(axis=(0, 1)).argmax() == 0
    with pytest.raises(SourceInterrupted) as interruption:
        list(frames)
    assert not SECRETS.search(str(interruption.value) + "".join(capfd.readouterr()))


def test_a_pipeline_shows_its_passwords_nowhere(owcl, client, locked, tmp_path):
    logins = [f"me:{rtsp.PASSWORD}@{locked}", f"me:wr0ng@{locked}"]
    sources = [part for login in logins for part in ("--source", f"rtsp://{login}")]
    log, lines = tmp_path / "log", tmp_path / "predictions.jsonl"
    with log.open("w") as file, owcl.running("run", *sources, "--jsonl", lines, log=file):
        eventually(lambda: "password is wrong" in log.read_text() and client.unknowns())
        address = re.search(r"console is at (\S+)\n", log.read_text())[1]
        with connect(address) as http:
            page = http.post("/api/sources", json={}).text
        shown = [page, repr(client.sources()), repr(client.unknowns())]
    for text in [*shown, log.read_text(), lines.read_text()]:
        assert f"rtsp://{locked.removesuffix('/locked')} (" in text
        assert not SECRETS.search(text)
