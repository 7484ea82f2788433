"""A program that acts on what a pipeline sees. These tests share one, on the program's frames."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import PIL.Image
import pytest
import zmq
from msgspec.structs import replace

from owcl_stream import Client, OwclError, Pipeline
from owcl_stream.domain.events import ObjectEvent
from owcl_stream.protocol import replies, requests
from owcl_stream.storage.state import State
from owcl_stream.tools import sharing
from tests.command import connect, eventually
from tests.things import COLOURS, box_at, scene

ROOT = Path(__file__).parents[2]
MUG, BOTTLE, NEW = {"red": (150, 110)}, {"green": (20, 30)}, {"blue": (300, 200)}
PATIENT = {"stale_after_s": 60}


@pytest.fixture(scope="module")
def state(teach_two, tmp_path_factory):
    return teach_two(tmp_path_factory.mktemp("acting") / "my-robot")


@pytest.fixture(scope="module")
def pipeline(state):
    with Pipeline(state, zones={"bin": (0, 0, 0.3, 0.5)}, port=0) as pipeline:
        yield pipeline


@contextmanager
def filming(pipeline, things):
    """Push frames of the things, which a test may change, from when they are all in view."""
    stopping = threading.Event()

    def push():
        while not stopping.wait(0.1):
            pipeline.push(scene(dict(things)))

    pipeline.classify(scene(things))
    (thread := threading.Thread(target=push)).start()
    try:
        yield things
    finally:
        stopping.set()
        thread.join()


@contextmanager
def started(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as program:
        try:
            yield program
        finally:
            program.kill()


def colour_in(picture, box):
    x0, y0, x1, y1 = map(round, box)
    mean = picture[y0:y1, x0:x1].mean(axis=(0, 1))
    return min(COLOURS, key=lambda name: np.linalg.norm(mean - COLOURS[name]))


def test_own_frames_get_their_own_predictions_and_reach_the_inbox_and_the_console(pipeline):
    pipeline.wait_until_ready()
    found = pipeline.classify(scene(MUG | BOTTLE)).objects
    assert {(each.label, *each.zones) for each in found} == {("mug",), ("bottle", "bin")}
    (cyan,) = pipeline.classify(scene({"cyan": (90, 200)})).objects
    assert cyan.status == "unknown"
    eventually(lambda: cyan.sighting in {s.id for g in pipeline.unknowns() for s in g.sightings})
    with connect(pipeline.console_url) as console:
        assert cyan.sighting in console.post("/api/unknowns", json={}).text
    own = [box_at(*BOTTLE["green"]), box_at(*MUG["red"])]
    assert [each.box for each in pipeline.classify(scene(MUG | BOTTLE), own).objects] == own


def test_events_tell_what_appears_is_renamed_and_leaves_and_each_has_its_picture(pipeline, state):
    client = Client(state)
    with (
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
        filming(pipeline, dict(MUG)) as things,
    ):
        subscriber.subscribe(b"")
        subscriber.connect(State(state).address("predictions"))
        subscriber.recv()
        events = client.events(**PATIENT)

        def next_event():
            event = next(events)
            return event, (event.kind, event.object.steady_label)

        assert next_event()[1] == ("appeared", "mug")
        things["yellow"] = 300, 20
        event, what = next_event()
        assert what == ("appeared", None)
        picture = client.picture(event)
        assert (picture.shape, colour_in(picture, event.object.box)) == ((300, 400, 3), "yellow")
        client.correct(event, "sponge")
        event, what = next_event()
        assert (what, event.previous.steady_status) == (("changed", "sponge"), "unknown")
        del things["yellow"]
        assert next_event()[1] == ("left", "sponge")
        events.close()
        published = []
        while ("left", "sponge") not in published:
            for each in msgpack.unpackb(subscriber.recv()).get("events", []):
                if each["object"]["box"][0] > 290 and each["object"]["box"][1] < 30:
                    published.append((each["kind"], each["object"]["steady_label"]))
    assert published == [("appeared", None), ("changed", "sponge"), ("left", "sponge")]


def exported_scene(state, label, folder):
    """The one scene in the class's COCO export, and the box in it."""
    sharing.write(State(state), folder, [label], True, "coco")
    coco = json.loads((folder / "annotations" / "instances_train.json").read_bytes())
    (image,) = [each for each in coco["images"] if each["file_name"].startswith("scene-")]
    (annotation,) = [each for each in coco["annotations"] if each["image_id"] == image["id"]]
    picture = PIL.Image.open(folder / "images" / "train" / image["file_name"])
    return np.asarray(picture).astype(int), annotation["bbox"]


def test_a_sighting_is_corrected_in_its_first_frame_and_exported_in_its_scene(
    pipeline, state, tmp_path
):
    frame = scene({"pink": (220, 40)})
    pipeline.correct(pipeline.classify(frame), "eraser")
    assert pipeline.classify(frame).label == "eraser"
    picture, box = exported_scene(state, "eraser", tmp_path)
    assert box == pytest.approx([220, 40, 64, 64], abs=5)
    assert np.abs(picture - frame).mean() < 5


def test_a_listed_sighting_is_corrected_as_it_is(pipeline):
    id = pipeline.classify(scene(MUG)).sighting
    pipeline.classify(scene({}), boxes=[])
    (listed,) = eventually(lambda: [each for each in pipeline.seen("mug") if each.id == id])
    lesson = pipeline.correct(listed, "mug").lesson
    assert [each.lesson for each in pipeline.seen("mug") if each.id == id] == [lesson]


def test_what_is_taught_by_recording_the_camera_is_exported_in_its_scene(pipeline, state, tmp_path):
    with filming(pipeline, {"cyan": (100, 180)}) as things:
        record = requests.Record("program", seconds=0.3)
        clips = eventually(lambda: pipeline._send("control", record, replies.Recording).clips)
    pipeline._ask(requests.Teach("lid", clips=clips), replies.Learned)
    picture, box = exported_scene(state, "lid", tmp_path)
    assert box == pytest.approx([100, 180, 64, 64], abs=5)
    assert np.abs(picture - scene(things)).mean() < 5


def test_waiting_for_a_label_heeds_the_zone_and_the_time(pipeline):
    with filming(pipeline, dict(MUG)) as things:
        assert pipeline.wait_for("MUG", **PATIENT).object.steady_label == "mug"
        with pytest.raises(OwclError, match="no 'mug' was seen in the zone 'bin'") as refusal:
            pipeline.wait_for("mug", zone="bin", timeout_s=0.3, **PATIENT)
        assert refusal.value.code == "timeout"
        things["red"] = 20, 30
        assert pipeline.wait_for("mug", zone="bin", **PATIENT).object.zones == ["bin"]


def test_an_old_frame_is_refused_and_never_mistaken_for_another(pipeline):
    first = pipeline.classify(scene(MUG))
    pipeline.classify(scene(NEW))
    assert colour_in(pipeline.picture(first), first.objects[0].box) == "red"
    with pytest.raises(OwclError, match="no longer kept"):
        pipeline.picture(replace(first, captured_at=first.captured_at - 100))


def test_the_tutorial_and_the_examples_that_are_clients(pipeline, state, tmp_path):
    manual = (ROOT / "docs" / "tutorial.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(code.splitlines()) < 15
    with filming(pipeline, MUG | BOTTLE | NEW):
        eventually(lambda: pipeline.latest().objects[2:])
        with started("-c", code, cwd=state.parent) as robot:
            actions = {robot.stdout.readline().partition(" (")[0] for _ in range(3)}
        assert actions == {
            "put it in the dishwasher",
            "put it in the recycling bin",
            "ask the operator",
        }
        with started(ROOT / "examples" / "pick_named_thing.py", state, "mug") as pick:
            x, y = re.fullmatch(r"pick the mug at x=(\d+), y=(\d+)\n", pick.stdout.read()).groups()
        assert (int(x), int(y)) == pytest.approx((182, 142), abs=4)
        with started(ROOT / "examples" / "alert_on_unknown.py", state, tmp_path) as alert:
            file = re.match(r"unknown object in (.*);", alert.stdout.readline())[1]
        assert colour_in(np.asarray(PIL.Image.open(file)), box_at(*NEW["blue"])) == "blue"


def test_mistakes_get_a_clear_error_and_leave_the_pipeline_running(pipeline, state, tmp_path):
    empty = pipeline.classify(scene({}), boxes=[])
    for mistake, cause in [
        (lambda: pipeline.push(np.zeros((8, 8, 4), np.uint8)), "uint8"),
        (lambda: pipeline.classify(np.zeros((5000, 5000), np.uint8)), "20 megapixels"),
        (lambda: pipeline.classify(scene(MUG), [(0, 0, 9.5, 9.5)] * 2000), "64 KiB"),
        (lambda: pipeline.push(scene(MUG), stream="door"), "choose from 'program'"),
        (lambda: pipeline.wait_until_ready("door"), "no source 'door'"),
        (lambda: pipeline.wait_for("mug", zone="Bin"), "no zone 'Bin'; choose from 'bin'"),
        (lambda: pipeline.picture(ObjectEvent("left", None)), "give its prediction"),
        (lambda: pipeline.correct(empty, "mug"), "no object"),
        (lambda: pipeline.correct("0123456789ab", "mug"), "0123456789ab"),
        (Pipeline(state, console=False).start, "running on .* already"),
        (Pipeline(tmp_path / "new", "absent.mp4").start, "absent.mp4 does not exist"),
        (Pipeline(state).latest, "is not running"),
        (lambda: Pipeline(state, [scene(MUG)]), "give your own frames to `push`"),
        (lambda: Pipeline(state, {"a": 0}, streams="a"), "two sources have the name 'a'"),
        (lambda: Pipeline(state, {"a": {"adress": 0}}), "unknown field `adress`"),
        (lambda: Pipeline(state, save=tmp_path / "out.gif"), "ends in .mp4"),
        (lambda: Client(tmp_path).wait_until_ready(timeout_s=0.1), "not ready.*no pipeline"),
    ]:
        with pytest.raises(OwclError, match=cause):
            mistake()
    assert not (tmp_path / "new").exists()
    assert pipeline.classify(scene(MUG)).label == "mug"
