"""What a release wrote must open, whole. Never change its folder: add another beside it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgpack
import pytest

from owcl_stream import Recognizer
from owcl_stream.api.local_client import LocalClient
from owcl_stream.protocol import records, replies, requests
from owcl_stream.runtime.bundle import DEFAULT_MODEL, PAPER_MODEL
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State
from tests.things import scene, view
from tests.traces import found_in, pictures_of

_RELEASES = Path(__file__).parent


def each_release_with(name):
    """A release's folder holds only the formats that were new in it."""
    folders = [path.parent.name for path in sorted(_RELEASES.glob(f"[0-9]*/{name}"))]
    return pytest.mark.parametrize("release", folders, indirect=True)


@pytest.fixture
def release(request, tmp_path):
    shutil.copytree(_RELEASES / "1" / "bundle", tmp_path / "release" / "bundle")
    return shutil.copytree(_RELEASES / request.param, tmp_path / "release", dirs_exist_ok=True)


def opened(state, release, *aspects):
    """A recognizer on the state, once it has been found to hold what the release saw in it."""
    one = Recognizer(state, model=release / "bundle", strictness=0.4)
    expected = json.loads((release / "expected.json").read_text("utf-8"))
    verdicts = {name: one.classify(view(name)) for name in expected["verdicts"]}
    found = {
        "classes": {each.name: each.samples for each in one.classes()},
        "verdicts": {name: [each.status, each.label] for name, each in verdicts.items()},
        "history": [[each.summary, each.undone] for each in one.history()],
        "unknowns": len(one.unknowns()),
    }
    for aspect in ("classes", "verdicts", *aspects):
        assert found[aspect] == expected[aspect]
    return one


def check_complete(state, release):
    recognizer = opened(state, release, "history", "unknowns")
    assert Regions(State(state).regions).lookup("0", (0, 0, 1, 1)) == (0.25, 0.25, 0.5, 0.5)
    assert len(dict(recognizer.images(one.id for one in recognizer.samples("Grün")))) == 4
    recognizer.teach("new", sightings=recognizer.unknowns()[0].id)
    recognizer.undo(next(one.id for one in recognizer.history() if "2 lessons" in one.summary))
    assert recognizer.status().scene_samples == 36
    assert recognizer.classify(view("cyan")).nearest == "new"


@each_release_with("state")
def test_a_state_and_its_bundle(release):
    check_complete(release / "state", release)


@each_release_with("backup.zip")
def test_a_backup(owcl, release, state):
    owcl("restore", release / "backup.zip", "--model", release / "bundle")
    check_complete(state, release)


@each_release_with("classes.owcl")
def test_a_shared_file(owcl, release, state):
    owcl("import", release / "classes.owcl", "--model", release / "bundle")
    opened(state, release)


@each_release_with("fleet.msgpack")
def test_a_fleets_records(release, state):
    held = msgpack.unpackb((release / "fleet.msgpack").read_bytes())
    samples = [records.decode(one, requests.SharedSample) for one in held["samples"]]
    Recognizer(state, model=release / "bundle")
    LocalClient(State(state)).send(requests.Receive(held["lessons"], samples), replies.Received)
    opened(state, release, "history")


@pytest.mark.parametrize("release", ["1"], indirect=True)
def test_a_picture_of_release_1_is_known_when_it_is_taught_again(release):
    recognizer = Recognizer(release / "state", model=release / "bundle")
    pictures = pictures_of(recognizer, "Grün")
    assert recognizer.teach("again", pictures).taken[0].emptied
    recognizer.purge("again")
    assert found_in(release / "state", pictures) == 0


@pytest.mark.parametrize("release", ["1"], indirect=True)
def test_the_upgrade_takes_the_path_out_of_a_sightings_source(release):
    with closing(sqlite3.connect(release / "state" / "store.sqlite")) as store, store:
        store.execute("UPDATE sightings SET json = json_set(json, '$.source', 'rtsp://cam/s3cret')")
    (group,) = Recognizer(release / "state", model=release / "bundle").unknowns()
    assert {one.source for one in group.sightings} == {"rtsp://cam"}


@pytest.mark.parametrize("release", ["1"], indirect=True)
def test_what_goes_to_a_fleet_has_only_the_fields_that_release_1_reads(release):
    def shapes(found):
        contents = [msgpack.unpackb(record) for record in found]
        assert {one["format"] for one in contents} == {1}
        return {(*one["content"], *one["content"]["action"]) for one in contents}

    recognizer = Recognizer(release / "state", model=release / "bundle")
    recognizer.dismiss(recognizer.unknowns()[0].id)
    undo = recognizer.undo(recognizer.teach("pen", view("red", 99), correct=True).lesson)
    recognizer.teach("can", view("red", 99))
    recognizer.undo(undo.lesson)
    ours = LocalClient(State(release / "state")).send(requests.GetLog(), replies.Log).lessons
    assert shapes(ours) <= shapes(
        msgpack.unpackb((release / "fleet.msgpack").read_bytes())["lessons"]
    )


@each_release_with("words")
def test_a_bundle_a_state_and_a_shared_file_with_words(owcl, release, state):
    bundle = release / "words" / "bundle"
    owcl("import", release / "words" / "classes.owcl", "--model", bundle)
    for folder in (state, release / "words" / "state"):
        recognizer = Recognizer(folder, model=bundle)
        assert [(c.name, c.descriptions) for c in recognizer.classes()] == [("mug", ["red"])]
        recognizer.describe("green")
        labels = [recognizer.classify(view(name)).label for name in ("red", "green", "blue")]
        assert labels == ["mug", "green", None]


@each_release_with("objects")
def test_a_bundle_a_state_and_a_shared_file_with_objects(owcl, release, state):
    bundle = release / "objects" / "bundle"
    owcl("import", release / "objects" / "classes.owcl", "--model", bundle)
    for folder, samples in ((state, 1), (release / "objects" / "state", 2)):
        recognizer = Recognizer(folder, model=bundle)
        found = recognizer.classify(scene({"red": (170, 120), "blue": (20, 30)})).objects
        assert [each.label for each in found] == ["mug", None]
        context = HeadFileReader(State(folder).head).head.context
        assert (len(context.tokens), len(context.backgrounds)) == (samples, samples)
    ((sighting,),) = (group.sightings for group in recognizer.unknowns())
    assert sighting.box and dict(recognizer.images(sighting.id))
    (seen,), (mug,) = recognizer.seen("mug"), recognizer.classes()
    assert (seen.answer, mug.precision, len(recognizer.seen())) == ("confirmed", 1, 2)
    assert len(dict(recognizer.images([*seen.views, seen.scene]))) == 2
    contents = LocalClient(State(folder)).send(requests.GetContents(), replies.Contents)
    assert [scene.box for scene in contents.scenes.values()] == [seen.box]


@pytest.mark.parametrize("release", ["1"], indirect=True)
def test_a_state_on_the_former_default_model_is_told_of_the_new_one(release):
    assert Recognizer(release / "state", model=release / "bundle").status().better_model is None
    manifest = release / "bundle" / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"origin": PAPER_MODEL}))
    status = Recognizer(release / "state").status()
    assert (status.model, status.better_model) == (PAPER_MODEL, DEFAULT_MODEL)
