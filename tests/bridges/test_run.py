import json

from tests import ros
from tests.command import eventually
from tests.things import save_folder, views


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
