import json

import numpy as np
import pytest

from owcl_stream import Recognizer
from tests import ros, servers
from tests.bridges.test_mqtt_counts import counts, mentions
from tests.cli.test_commands import on_a_terminal
from tests.command import eventually
from tests.things import save_folder, save_video, scene, views

THINGS = {"green": (20, 30), "red": (170, 120), "blue": (300, 40)}
ZONES = "--zone", "bin=0,0,0.3,0.5", "--zone", "floor=0,0.9,1,0.1"


@pytest.fixture
def two_taught(state, object_bundle):
    recognizer = Recognizer(state, model=object_bundle.folder)
    for colour in ("red", "green"):
        recognizer.teach(colour, [scene({colour: (170, 120)}, seed=seed) for seed in range(6)])
    return "--state", state, "--model", object_bundle.folder, "--no-console"


def test_all_of_a_short_recording_reaches_ros_and_mqtt(
    owcl, recognizer, mosquitto, tmp_path, monkeypatch
):
    for colour in ("red", "green"):
        recognizer.teach(colour, views(colour))
    frames = [*views("red"), *views("blue"), *views("green")]
    stamps = [1_700_000_000_000_000_001 + at * 10**8 for at in range(len(frames))]
    stamps[3] = 0  # as many nodes leave it
    messages = [ros.image(one, time_ns=at) for one, at in zip(frames, stamps, strict=True)]
    bag = ros.write_bag(tmp_path / "bag", {"/cam": messages})
    folder = save_folder(tmp_path / "stills", views("green", 2))
    left, right = ros.Listener("/seen/left"), ros.Listener("/seen/right")
    monkeypatch.setenv("OWCL_MQTT", mosquitto.url)
    with mosquitto.running(), mosquitto.watched() as home:
        sources = ["--source", bag, "--source", folder, "--ros", "seen/left", "--ros", "seen/right"]
        done = owcl.run("run", *sources, "--name", "r2", "--no-console")
        eventually(lambda: home.held.get("owcl/r2/availability") == "offline")
    assert "s3cret" not in done.stderr + done.stdout

    assert all(json.loads(line)["captured_at"] > 1e9 for line in done.stdout.splitlines())
    labels = [one.results[0].class_id for one in left.heard()]
    assert labels == ["red"] * 6 + [""] * 6 + ["green"] * 6
    assert [one.header for one in left.heard()] == [one.header for one in messages]
    assert [one.header.frame_id for one in right.heard()] == [str(folder)] * 2
    verdicts = [
        json.loads(text)["text"] for topic, text in home.heard if topic.endswith("bag/verdict")
    ]
    assert verdicts == ["red", "(unknown)", "green"]


def test_ros_and_the_terminal_follow_objects_through_an_occlusion(two_taught, tmp_path):
    without_green = scene({name: THINGS[name] for name in ("red", "blue")})
    frames = ([scene(THINGS)] * 15 + [without_green] * 10) * 2 + [without_green] * 30
    video = save_video(tmp_path / "table.mp4", frames)
    listener = ros.Listener("/seen/detections", ros.DETECTIONS)
    text = on_a_terminal("run", *two_taught, *ZONES, "--source", video, "--ros", "seen")

    assert sorted(line.split(maxsplit=3)[3] for line in text.splitlines()) == [
        "appeared  (unknown)",
        "appeared  green [bin]",
        "appeared  red",
        "left      green [bin]",
    ]
    assert len(listener.heard()) == len(frames)
    before, after, last = (
        {found.results[0].hypothesis.class_id: found for found in listener.heard()[n].detections}
        for n in (10, 35, -1)
    )
    assert (before.keys(), last.keys()) == ({"green", "red", ""}, {"red", ""})
    assert len({found.id for found in before.values()}) == 3
    assert all(after[label].id == found.id for label, found in before.items())
    box = after["green"].bbox
    place = box.center.position.x, box.center.position.y, box.size_x, box.size_y
    assert place == pytest.approx((52, 62, 64, 64), abs=10)


def test_home_assistant_counts_objects_and_loses_a_purged_name(owcl, two_taught, client, mosquitto):
    def above_zero():
        named = {name.split(maxsplit=1)[1]: count for name, count in counts(home.held).items()}
        return {name.removesuffix(" count"): n for name, n in named.items() if n != "0"}

    things, plain = dict(THINGS), np.full_like(scene({}), 128)
    with (
        mosquitto.running(),
        mosquitto.watched() as home,
        servers.serving(servers.camera(lambda: scene(things) if things else plain)) as camera,
        owcl.running("run", *two_taught, *ZONES, "--source", camera, "--mqtt", mosquitto.url),
    ):
        others = {"red": "1", "(unknown)": "1"}
        eventually(lambda: above_zero() == others | {"green": "1", "bin green": "1"})
        eventually(lambda: len(counts(home.held)) == 9)  # with those of the empty zone
        client.rename("green", "leaf/#")
        eventually(lambda: above_zero() == others | {"leaf/#": "1", "bin leaf/#": "1"})
        eventually(lambda: not mentions(home, "green"))
        client.purge("leaf/#")
        eventually(lambda: above_zero() == {"red": "1", "(unknown)": "2", "bin (unknown)": "1"})
        eventually(lambda: not mentions(home, "leaf"))
        things.clear()
        eventually(lambda: not above_zero() and mentions(home, "(empty)"))
        assert len(counts(home.held)) == 6
