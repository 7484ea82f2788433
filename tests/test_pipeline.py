"""The real processes, watching a real network camera."""

import itertools
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgpack
import pytest
import zmq

from owcl_stream import OwclError, Stale
from owcl_stream.api.running import running
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.sources import images
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from tests.command import eventually, processes
from tests.things import save_folder, save_video, view, views


@pytest.fixture
def supervisor(owcl, camera, client):
    with owcl.running("run", "--source", camera.address) as supervisor:
        eventually(client.latest)
        client.status()  # the other processes start after the first prediction
        yield supervisor


def is_alive(pid):
    found = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return found.stdout.strip()[:1] not in ("", "Z")


def test_an_unknown_that_is_labelled_is_recognised_also_after_a_restart(owcl, camera, client):
    with owcl.running("run", "--source", camera.address) as supervisor:
        assert eventually(client.latest).unknown
        group = eventually(lambda: owcl("unknowns", status=0))[0]
        (receipt,) = owcl("label", group["id"], "mug")
        taught = (
            one for one in client.predictions() if one.head_version >= receipt["head_version"]
        )
        assert next(taught).steady_label == "mug"
        taught.close()
        camera.sees = "blue"
        eventually(lambda: client.latest().steady_status == "unknown" and client.unknowns())
        children = processes(supervisor)
    assert supervisor.returncode == 0
    assert not any(map(is_alive, children.values()))

    camera.sees = "red"
    with owcl.running("run", "--source", camera.address):
        assert eventually(client.latest).label == "mug"
        assert client.unknowns()


def test_every_frame_is_predicted_while_lessons_are_learnt(owcl, client, tmp_path_factory):
    """Each frame follows the last one's prediction, so only a wait or a loss can fail this."""
    address, numbers = f"ipc://{tmp_path_factory.mktemp('p')}/frames", itertools.count()

    def predict():
        number = next(numbers)
        sender.send(msgpack.packb({"image": images.encode(view("red", number % 40))}))
        latest = partial(client.latest, stale_after_s=60)
        return eventually(lambda: (found := latest()).frame == number and found)

    def teach():
        client.teach("red", sightings=group.id)
        return [client.teach(name, views(name, 20)) for name in ("green", "blue", "pink")][-1]

    with (
        owcl.running("run", "--source", address) as supervisor,
        zmq.Context() as context,
        context.socket(zmq.PUSH) as sender,
        ThreadPoolExecutor() as pool,
    ):
        sender.connect(address)
        assert ((first := predict()).head_version, first.steady_label) == (0, None)
        group = eventually(lambda: predict() and client.unknowns())[0]
        os.kill(learner := processes(supervisor)["learner"], signal.SIGSTOP)
        lessons = pool.submit(teach)
        assert [predict().head_version for _ in range(5)] == [0] * 5
        os.kill(learner, signal.SIGCONT)
        eventually(lambda: predict() and lessons.done())
        eventually(lambda: predict().head_version == lessons.result().head_version)
        assert predict().steady_label == "red"
        assert [source.dropped for source in client.sources()] == [0]


def test_a_source_that_is_too_quick_counts_what_it_drops(owcl, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 20) * 50)
    done = owcl.run("run", "--source", video, "--fps", 10_000)
    seen = len(done.stdout.splitlines())
    assert seen < 1000
    assert f"{seen} frame" in done.stderr
    assert f" {1000 - seen} dropped" in done.stderr


def test_a_still_scene_is_marked_and_still_follows_a_lesson(owcl, camera, client):
    camera.is_still = True
    with owcl.running("run", "--source", camera.address):
        assert eventually(lambda: (one := client.latest()).reused and one).unknown
        version = client.teach("red", views("red")).head_version
        eventually(lambda: client.latest().head_version == version)
        assert eventually(lambda: (one := client.latest()).reused and one).label == "red"
        camera.sees = "blue"
        eventually(lambda: client.latest().label is None)
        assert 0 < (beat := client.sources()[0]).reused < beat.frames


def test_only_a_live_scene_is_reused_and_only_if_wanted(owcl, tmp_path):
    run = ["run", "--source", save_folder(tmp_path / "still", views("red", 1) * 12), "--no-console"]
    assert [one["reused"] for one in owcl(*run)] == [False] * 12
    assert not any(one["reused"] for one in owcl(*run, "--fps", 20, "--no-reuse"))


def test_each_source_gets_its_own_verdicts_in_order(owcl, recognizer, tmp_path):
    names, sources = ("red", "green", "blue"), []
    for name in names:
        recognizer.teach(name, views(name))
        sources += ["--source", save_video(tmp_path / f"{name}.mp4", views(name, 60, 9))]
    predictions = owcl("run", *sources, "--no-console")
    for name in names:
        own = [one for one in predictions if one["source"].endswith(f"{name}.mp4")]
        assert [(one["frame"], one["nearest"]) for one in own] == [(at, name) for at in range(60)]


def test_teaching_what_the_pipelines_camera_sees(owcl, supervisor, camera, client):
    teach = ["teach", "--label", "mug", "--source", camera.address, "--seconds", 1]
    assert "its own region" in owcl.refuses(*teach, "--roi", "0,0,.5,.5")
    owcl(*teach)
    eventually(lambda: client.latest().label == "mug")
    (status,) = owcl("status")
    assert (status["running"], status["classes"]) == (True, 1)
    assert status["sources"][0]["provider"] == client.sources()[0].provider


def test_inference_keeps_the_last_eight_captures(supervisor, client, state):
    def ask(request):
        return sockets.ask(State(state).address("control"), request, replies.Recording, 30)

    latest = eventually(client.latest)
    period = (latest.source, 0, latest.captured_at)
    clips = ask(requests.Capture(*period)).clips
    dropped, kept, *_ = [ask(requests.Capture(*period, keep=True)) for _ in range(9)]
    assert (kept.clips, kept.previews) == ([], [view.image for view in clips[0][:6]])
    assert ask(requests.GetRecording(kept.id)).clips == clips
    with pytest.raises(OwclError) as error:
        ask(requests.GetRecording(dropped.id))
    assert error.value.code == "not_found"
    assert ask(requests.Capture(latest.source, 0, 1, keep=True)) == replies.Recording([])


def test_a_paced_file_is_not_played_twice_when_inference_dies(owcl, client, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 10) * 30)
    with owcl.running("run", "--source", video, "--fps", 10) as supervisor:
        eventually(client.latest)
        os.kill(processes(supervisor)["inference"], signal.SIGKILL)
        assert supervisor.wait() == 1


def test_a_supervisor_that_is_killed_leaves_no_orphan(supervisor):
    children = processes(supervisor)
    assert set(children) == {"learner", "inference", "console"}
    supervisor.kill()
    eventually(lambda: not any(map(is_alive, children.values())))


def test_a_silent_camera_raises_stale_instead_of_repeating_its_last_verdict(
    supervisor, camera, client
):
    camera.sees = None
    with pytest.raises(Stale):
        list(client.predictions(stale_after_s=1))
    with pytest.raises(Stale):
        client.latest()
    camera.sees = "red"
    eventually(client.latest)


def test_a_live_camera_does_not_hide_a_silent_one(owcl, camera, client, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 10) * 100)
    with owcl.running("run", "--source", video, "--source", camera.address, "--fps", 5):
        eventually(lambda: client.latest(camera.address))
        camera.sees = None
        with pytest.raises(Stale, match=f"no prediction from {camera.address} for 2 s"):
            list(client.predictions(stale_after_s=2))


def test_a_second_pipeline_on_one_state_is_refused(owcl, supervisor, camera, client):
    assert "running" in owcl.refuses("run", "--source", camera.address)
    assert eventually(client.latest)


def test_a_client_says_when_there_is_no_pipeline(client):
    with pytest.raises(OwclError, match="no pipeline is running"):
        client.classes()


def test_the_learner_has_been_started_when_the_first_prediction_is_yielded(
    bundle, state, camera, client, monkeypatch
):
    monkeypatch.setattr("owcl_stream.services.supervisor.supervisor._START_DELAY_S", 1000)
    with running(State(state), bundle, "cpu", [SourceSpec(camera.address)]) as supervisor:
        next(supervisor.predictions())
        assert client.classes() == []
