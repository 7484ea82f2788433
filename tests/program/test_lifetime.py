"""A `Pipeline` on recordings, in a thread, and in a script that ends or is killed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from owcl_stream import Client, OwclError, Pipeline, Stale
from owcl_stream.sources import seeking, video
from owcl_stream.storage.state import State
from tests.command import eventually
from tests.things import save_folder, save_video, scene, view, views

FORKING_SCRIPT = """
import multiprocessing, sys, time
from owcl_stream import Pipeline

Pipeline(sys.argv[1], model=sys.argv[2], console=False).start()
worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
worker.start()
print(worker.pid, flush=True)
time.sleep(600)
"""


def test_recordings_wait_for_a_program_in_a_thread_and_are_saved_whole(recognizer, state, tmp_path):
    recognizer.teach("red", views("red"))
    frames = views("blue", 20) + views("red", 20, first=10)
    film = save_video(tmp_path / "film.mp4", frames)
    odd = [view("green")[:33, :51], view("red")[:21], view("green", 1)]
    sources = {"кино": film, "photos": {"address": save_folder(tmp_path / "photos", odd)}}
    before = set(psutil.Process().children())

    def program():
        with Pipeline(state, sources, console=False, save=tmp_path / "out.mp4") as pipeline:
            photos = list(pipeline.predictions("photos"))
            assert np.array_equal(pipeline.picture(photos[1]), odd[1])
            event = pipeline.wait_for("red", "кино")
            assert np.abs(pipeline.picture(event) - frames[20].astype(int)).mean() < 8
            rest = [prediction.frame for prediction in pipeline.predictions()]
            assert (len(photos), event.prediction.frame, rest) == (3, 20, list(range(21, 40)))
            assert [(beat.state, beat.frames) for beat in pipeline.sources()] == [
                ("ended", 40),
                ("ended", 3),
            ]
            assert {s.source for g in pipeline.unknowns() for s in g.sightings} == {*sources}
            with pytest.raises(OwclError, match="before the sources ended"):
                pipeline.wait_for("red")
            with pytest.raises(Stale, match="the source is ended"):
                pipeline.latest()
            assert [beat.state for beat in Client(state).sources()] == ["ended", "ended"]
            with pytest.raises(OwclError, match="0123456789ab") as refusal:
                pipeline.correct("0123456789ab", "red")
            assert refusal.value.code == "not_found"
            raise ZeroDivisionError

    with ThreadPoolExecutor() as pool, pytest.raises(ZeroDivisionError):
        pool.submit(program).result()
    assert set(psutil.Process().children()) <= before
    assert not State(state).is_running()
    with av.open(tmp_path / "out-кино.mp4") as saved:
        assert [frame.time for frame in saved.decode()] == [number / 10 for number in range(40)]
    with av.open(tmp_path / "out-photos.mp4") as saved:
        assert [(frame.width, frame.height) for frame in saved.decode()] == [(52, 34)] * 3


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "m4v"])
def test_any_frame_of_a_video_is_read_again(tmp_path, suffix):
    file = save_video(tmp_path / f"film.{suffix}", views("red", 30))
    for frame in list(video.read(file))[::7]:
        assert np.array_equal(seeking.read_frame(file, frame.seconds), frame.image)


def test_a_killed_script_leaves_no_process_though_a_fork_of_it_lives_on(state, bundle):
    command = [sys.executable, "-c", FORKING_SCRIPT, state, bundle.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as script:
        worker = psutil.Process(int(script.stdout.readline()))
        children = set(psutil.Process(script.pid).children()) - {worker}
        script.kill()

    def is_alive(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE

    try:
        assert len(children) == 2
        eventually(lambda: not any(map(is_alive, children)))
    finally:
        worker.kill()


def test_the_example_with_its_own_detector(teach_two, state, tmp_path):
    frames = [scene({"red": (150, 110), "blue": (300, 200)})] * 5
    example = Path(__file__).parents[2] / "examples" / "own_detector.py"
    command = [sys.executable, example, teach_two(state), save_video(tmp_path / "a.mp4", frames)]
    address, *lines = subprocess.check_output(command, text=True).splitlines()
    assert address.startswith("teach at http://127.0.0.1:")
    assert [line.partition(" (")[0] for line in lines] == ["appeared mug", "appeared unknown"]
