"""A purge erases from every file of the state, or says what it could not reach."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.errors import DiskFull
from owcl_stream.protocol import requests
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources import images
from owcl_stream.storage import head_file, store
from owcl_stream.storage.backup import back_up, restore
from owcl_stream.storage.state import State
from tests.fleet.robots import Robot, meet
from tests.things import save_folder, views
from tests.tiny import WIDTH
from tests.traces import found_in, pictures_of

KILLED = """
import os, sys, pathlib
from owcl_stream.cli.main import main
replace = pathlib.Path.replace
def die(path, target):  # as the finished copy is about to be put in place
    if path.parent.name.startswith(".owcl-") and path.name != "head.partial":
        os.kill(os.getpid(), 9)
    return replace(path, target)
pathlib.Path.replace = die
main()
"""


@pytest.fixture
def watched(owcl, recognizer, tmp_path):
    """The pictures of the red thing and of the green: ten sightings of each are in the inbox."""
    turns = enumerate(["red", "green"] * 10)
    film = [one for turn, name in turns for one in views(name, 6, first=100 * turn)]
    owcl("run", "--source", save_folder(tmp_path / "film", film), "--no-console")
    sightings = [one for group in recognizer.unknowns() for one in group.sightings]
    ids = [[v for s in sightings if s.first_frame // 6 % 2 == at for v in s.views] for at in (0, 1)]
    return [list(dict(recognizer.images(own)).values()) for own in ids]


@pytest.mark.parametrize("then", ["forget", "undo", "be strict"])
def test_a_class_goes_from_the_inbox_and_the_scene_whatever_came_between(
    recognizer, watched, state, then
):
    red, green = watched
    recognizer.teach("alice", views("red", 8, first=900))
    recognizer.adapt()
    assert found_in(state, red) == len(red) > 10
    if then == "be strict":
        Recognizer(state, strictness=1)
    else:
        recognizer.forget("alice") if then == "forget" else recognizer.undo()
    assert recognizer.purge("alice").unreached == []
    assert (found_in(state, red), found_in(state, green)) == (0, len(green))


def test_a_purge_that_fails_changes_nothing(recognizer, watched, state, monkeypatch):
    recognizer.teach("alice", sightings=recognizer.unknowns()[0].sightings[0].id)

    def full(*_):
        raise DiskFull(state)

    with monkeypatch.context() as patched, pytest.raises(DiskFull):
        patched.setattr(head_file, "_write_archive", full)
        recognizer.purge("alice")
    recognizer.undo()
    ids = [v for group in recognizer.unknowns() for one in group.sightings for v in one.views]
    assert sorted(dict(recognizer.images(ids)).values()) == sorted(watched[0] + watched[1])


def test_a_reader_that_holds_up_a_purge_is_named_and_the_pictures_go_after_it(
    recognizer, state, monkeypatch
):
    monkeypatch.setattr(store, "_BUSY_TIMEOUT_MS", 50)
    recognizer.teach("alice", views("red"))
    pictures = pictures_of(recognizer, "alice")
    with closing(sqlite3.connect(state / "store.sqlite")) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM samples").fetchall()
        receipt = recognizer.purge("alice")
        assert "such as a backup, is reading" in receipt.unreached[0] in receipt.summary
    recognizer.classes()
    assert found_in(state, pictures) == 0


@pytest.fixture
def closed(state, bundle, tmp_path):
    """A state that nothing has open, with its backup, and the pictures of its class `alice`."""
    first = Recognizer(tmp_path / "first" / "state", model=bundle.folder)
    first.teach("alice", views("red")), first.teach("bob", views("blue"))
    back_up(State(tmp_path / "first" / "state"), tmp_path / "first" / "backup.zip")
    restore(State(state), tmp_path / "first" / "backup.zip", fit_head)
    return tmp_path / "first" / "backup.zip", pictures_of(first, "alice")


@pytest.mark.parametrize("command", ["backup", "share", "restore"])
def test_the_copy_that_a_killed_command_leaves_is_deleted(closed, state, tmp_path, command):
    backup, pictures = closed
    (elsewhere := tmp_path / "usb").mkdir()
    words = [backup, "--replace"] if command == "restore" else [elsewhere / "file"]
    killed = subprocess.run([sys.executable, "-c", KILLED, command, *words, "--state", state])
    assert killed.returncode == -signal.SIGKILL
    (left,) = (path for path in tmp_path.rglob(".owcl-scratch-????????"))
    assert found_in(left, pictures) == len(pictures)
    if command == "restore":
        restore(State(state), backup, fit_head, may_replace=True)
    assert LocalClient(State(state)).purge("alice").unreached == []
    assert not list(tmp_path.rglob(".owcl-*"))
    assert found_in(state, pictures) == 0


def test_a_purge_reaches_replaced_states_and_names_one_that_is_damaged(owcl, closed, state):
    backup, pictures = closed
    kept, damaged = (
        State(restore(State(state), backup, fit_head, may_replace=True).replaced) for _ in "ab"
    )
    damaged.store.write_bytes(b"rot" * 40 + damaged.store.read_bytes()[120:])
    (receipt,) = owcl("purge", "alice", status=3)
    assert [place.partition(" ")[0] for place in receipt["unreached"]] == [str(damaged.folder)]
    shutil.rmtree(damaged.folder)
    assert found_in(state, pictures) == 0
    assert [one["name"] for one in owcl("classes", "--state", kept.folder)] == ["bob"]
    assert "brings back 6 samples" in owcl.run("restore", backup, "--replace").stderr


def test_a_class_that_only_a_replaced_state_has_can_be_purged(owcl, closed, state, tmp_path):
    owcl("teach", "--label", "carol", save_folder(tmp_path / "carol", views("pink")))
    owcl("samples", "carol", "--export", tmp_path / "out")
    pictures = [file.read_bytes() for file in (tmp_path / "out").iterdir()]
    restore(State(state), closed[0], fit_head, may_replace=True)
    assert LocalClient(State(state)).purge("carol").summary == "erased 6 samples for good"
    assert found_in(state, pictures) == 0
    with pytest.raises(OwclError, match="no samples are kept"):
        LocalClient(State(state)).purge("carol")


def test_an_import_brings_back_what_was_purged_only_when_told(owcl, recognizer, state, tmp_path):
    recognizer.teach("alice", views("red"))
    pictures = pictures_of(recognizer, "alice")
    owcl("share", file := tmp_path / "all.owcl")
    recognizer.purge("alice")
    assert "left out 6 samples that had been purged" in owcl.run("import", file).stderr
    assert found_in(state, pictures) == 0
    owcl("import", file, "--purged")
    assert pictures_of(recognizer, "alice") == pictures


def test_a_purge_from_the_fleet_takes_views_of_the_scene_that_its_robot_lacked(tmp_path, bundle):
    a, b = (Robot(tmp_path / name, bundle, name) for name in "ab")
    a.teach("alice", views("red")), meet(a, b)
    b.adapt(views("red", 4, first=50) + views("green", 5))
    a.purge("alice"), meet(a, b)
    assert a.status().scene_samples == b.status().scene_samples == 5


def test_a_folder_that_is_named_much_like_a_scratch_folder_is_left_alone(bundle, tmp_path):
    for name in (".owcl-kitchen1", ".owcl-frontcam"):
        Recognizer(tmp_path / name, model=bundle.folder).teach("mug", views("red"))
    back_up(State(tmp_path / ".owcl-kitchen1"), tmp_path / "backup.zip")
    assert len(list(tmp_path.glob(".owcl-*/store.sqlite"))) == 2


def test_a_replaced_state_loses_the_sightings_of_a_class_that_it_never_knew(
    recognizer, watched, state, tmp_path
):
    back_up(State(state), tmp_path / "backup.zip")
    restore(later := State(tmp_path / "later"), tmp_path / "backup.zip", fit_head)
    restore(later, tmp_path / "backup.zip", fit_head, may_replace=True)
    LocalClient(later).teach("alice", views("red", 8, first=900))
    assert LocalClient(later).purge("alice").unreached == []
    assert [found_in(later.folder, pictures) for pictures in watched] == [0, len(watched[1])]


def test_every_frame_of_a_still_scene_is_a_copy(recognizer):
    frames = [views("red", 1)[0].copy() for _ in range(20)]
    for number, frame in enumerate(frames):
        frame[number : number + 8, 8:40] ^= 1
    recognizer.teach("before", frames[1:])
    assert recognizer.teach("after", frames[0]).taken[0].emptied
    assert recognizer.purge(samples=recognizer.samples("after")[0].id).samples == 19


def test_a_purge_takes_what_was_forgotten_under_an_earlier_name(recognizer, state):
    recognizer.teach("alice", views("red"))
    pictures = pictures_of(recognizer, "alice")
    recognizer.forget("alice")
    recognizer.teach("alice", views("blue")), recognizer.rename("alice", "Alice Smith")
    assert recognizer.purge("Alice Smith").samples == 12
    assert found_in(state, pictures) == 0


def test_a_view_that_a_sighting_has_replaced_in_memory_is_erased_too(recognizer, state):
    handler = RequestHandler(State(state))

    def report(seed):
        view = requests.View(
            [float(seed), *[1.0] * (WIDTH - 1)], images.encode(views("red", 1, seed)[0])
        )
        handler.inbox.put(requests.Sighting("s", "camera", 0, 9, 10, 0, 1, False, [view]))
        return view.image

    picture = report(1)
    handler.answer(requests.Teach("alice", sightings=["s"]))
    report(99)
    handler.answer(requests.Purge("alice"))
    assert found_in(state, [picture]) == 0


def test_an_import_knows_another_robots_copy_of_a_purged_picture(
    owcl, recognizer, bundle, tmp_path
):
    recognizer.teach("alice", views("red"))
    other = Recognizer(tmp_path / "other", model=bundle.folder)
    other.teach("alice", [one ^ 1 for one in views("red")])
    owcl("share", file := tmp_path / "other.owcl", "--state", tmp_path / "other")
    owcl("import", file)
    assert recognizer.purge("alice").samples == 6
    assert "left out 6 samples" in owcl.run("import", file).stderr
