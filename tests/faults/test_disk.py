"""A disk that is full, and files that are damaged."""

import base64
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.sources import images
from tests.command import connect, eventually, processes
from tests.programs import program
from tests.things import view, views


@pytest.fixture
def small_disk(owcl, state):
    """Mounts 16 MiB on the state, for `owcl` alone. Gives the path by which the test reaches it."""
    state.mkdir()
    mount = 'mount -t tmpfs -o size=16m,mode=700 none "$0" && echo mounted && cat'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system lets no user mount a small disk of their own")
        spaces = ["--user", "--mount", "--preserve-credentials", "--wd"]
        owcl.prefix = [program("nsenter"), f"--target={holder.pid}", *spaces]
        yield Path(f"/proc/{holder.pid}/root{state}")


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**16))


def test_a_full_disk_refuses_lessons_and_stops_no_frame(owcl, camera, state, small_disk):
    run = ["run", "--source", camera.address, "--jsonl", state / "log.jsonl"]

    def ask(supervisor, kind, **fields):
        with connect(supervisor.address) as http:
            return http.post(f"/api/{kind}", json=fields)

    def teach(supervisor, name):
        pictures = [base64.b64encode(images.encode(one)).decode() for one in views(name)]
        return ask(supervisor, "teach", label=name, images=pictures).json()

    def await_frames_named_red(supervisor):
        def frames():
            sources = ask(supervisor, "sources").json().get("sources", [{}])
            latest = sources[0].get("latest") or {}
            return latest.get("label") == "red" and latest["frame"] + 1

        before = eventually(frames)
        eventually(lambda: frames() > before + 40)

    with owcl.serving(*run) as supervisor:
        assert teach(supervisor, "red")["head_version"] == 1
        fill(small_disk)
        assert "is full, and nothing was changed" in teach(supervisor, "green")["message"]
        await_frames_named_red(supervisor)
    assert supervisor.returncode == 1  # for the predictions that its file lacks
    fill(small_disk)
    with owcl.serving(*run) as supervisor:  # a start on the full disk
        await_frames_named_red(supervisor)
        (small_disk / "filler").unlink()
        assert eventually(lambda: teach(supervisor, "green").get("head_version")) == 2
    assert [(one["name"], one["samples"]) for one in owcl("classes")] == [("green", 6), ("red", 6)]
    assert all(map(json.loads, (small_disk / "log.jsonl").read_text().splitlines()))
    copy = shutil.copy(small_disk / "store.sqlite", state.parent)
    with closing(sqlite3.connect(copy)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_head_that_rots_while_the_pipeline_runs_is_written_again(owcl, camera, client, state):
    with owcl.running("run", "--source", camera.address, "--no-console") as supervisor:
        eventually(client.latest)
        client.teach("red", views("red"))
        head = state / "head.npz"
        before = head.stat()
        with head.open("r+b") as file:
            file.seek(before.st_size // 2)
            file.write(b"rot")
        os.utime(head, ns=(before.st_atime_ns, before.st_mtime_ns))
        os.kill(victim := processes(supervisor)["inference"], signal.SIGKILL)
        eventually(lambda: processes(supervisor).get("inference", victim) != victim)
        eventually(lambda: client.latest().label == "red")


@pytest.mark.parametrize("keep", [0, 0.01, 0.5])
def test_a_head_that_was_cut_short_is_rebuilt(recognizer, state, keep):
    recognizer.teach("red", views("red"))
    os.truncate(head := state / "head.npz", int(keep * head.stat().st_size))
    assert Recognizer(state).classify(view("red", 9)).label == "red"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(100) + data[100:],
        lambda data: data[:60] + bytes(4) + data[64:],  # its format number
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
)
def test_a_damaged_store_is_reported_and_left_as_it_is(recognizer, state, bundle, tmp_path, damage):
    recognizer.teach("red", views("red"))
    with closing(sqlite3.connect(state / "store.sqlite")) as store:
        store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(state / "head.npz", copy)
    (copy / "store.sqlite").write_bytes(damaged := damage((state / "store.sqlite").read_bytes()))
    with pytest.raises(OwclError, match=r"store.sqlite cannot be used.*owcl restore"):
        Recognizer(copy, model=bundle.folder).teach("green", views("green"))
    assert (copy / "store.sqlite").read_bytes() == damaged
