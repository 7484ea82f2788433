"""`run --save` and `classify --save`."""

import os
import shutil
import signal
import threading

import av
import numpy as np
import PIL.Image
import pytest

from owcl_stream import Client
from owcl_stream.services.inference.video_saver import VideoSaver
from owcl_stream.storage.annotated import drawing, fonts
from owcl_stream.storage.annotated.video_file import VideoFile
from tests.command import eventually
from tests.keyring import Keyring, free_ports
from tests.predictions import found, frame
from tests.programs import program
from tests.things import save, save_video, scene

TWO = {"red": (150, 110), "blue": (300, 200)}
GREY = np.full((120, 200, 3), 128, np.uint8)


def of(*objects):
    return frame(*objects, width=200, height=120)


def drawn(label, sighting="a"):
    return drawing.annotated(GREY, of(found(sighting, label, box=(40, 30, 160, 100))))


def decoded(path):
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return [each.to_ndarray(format="rgb24") for each in container.decode(video=0)]


def has_box(picture, box, label):
    """Whether the middle of the box's right edge has the colour of this label."""
    _, y0, x1, y1 = map(round, box)
    colour = np.array(drawing.colour_of(found("a", label)))
    return np.abs(picture[(y0 + y1) // 2, x1 - 1] - colour).max() < 60


def test_the_box_the_name_and_the_id_are_drawn_on_a_copy():
    mug = drawn("mug")
    assert has_box(mug, (40, 30, 160, 100), "mug")
    assert (mug[50:70, 50:150] == 128).all()
    assert (GREY == 128).all()
    is_text = [picture.max(axis=2) < 100 for picture in (mug, drawn("jug"), drawn("mug", "b"))]
    assert np.flatnonzero((is_text[0] != is_text[1]).any(axis=1)).max() < 30
    assert np.flatnonzero((is_text[0] != is_text[2]).any(axis=1)).min() > 80


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (501, 7)])
def test_a_long_name_at_the_edge_of_a_tiny_picture_is_saved(shape, tmp_path):
    picture = np.zeros((*shape, 3), np.uint8)
    video = VideoFile(tmp_path / "a.mkv", picture)
    video.add(picture, of(found("a", "W" * 100, box=(190, 0, 200, 120))), 0.0)
    video.close()
    assert [each.shape[:2] for each in decoded(video.path)] == [tuple(s + s % 2 for s in shape)]


def test_a_name_is_drawn_in_its_own_script_or_as_code_points_but_never_as_blanks(caplog):
    program("fc-list")
    assert fonts.drawable("кружка", 12)[0] == "кружка"
    assert fonts.drawable("\U000f0042", 12)[0] == r"\U000f0042"
    assert "no installed font can draw" in caplog.text
    for names in (("ж", "ю"), ("猫", "犬"), ("Ä", "Ö"), ("ب", "ك")):
        first, second = (drawn(name).max(axis=2) < 100 for name in names)
        assert (first != second).any()


def test_a_video_plays_even_if_its_writer_never_finishes_and_is_never_replaced(tmp_path):
    video = VideoFile(tmp_path / "a.mp4", GREY)
    for number in range(70):
        video.add(GREY, of(), number / 30)
    assert len(decoded(shutil.copy(video.path, tmp_path / "crashed.mp4"))) == 60
    video.close()
    again = VideoFile(video.path, GREY)
    again.close()
    assert (len(decoded(video.path)), again.path.name) == (70, "a (2).mp4")
    assert video.path.stat().st_mode & 0o077 == 0


def test_a_slow_disk_drops_live_frames_but_blocks_nobody(tmp_path, monkeypatch):
    is_released, add = threading.Event(), VideoFile.add
    monkeypatch.setattr(VideoFile, "add", lambda *given: is_released.wait() and add(*given))
    saver = VideoSaver(tmp_path / "a.mp4")
    for number in range(30):
        saver.add(GREY, of(), number / 30, may_drop=number < 20)
    assert (saver.is_behind, saver.unsaved) == (True, 12)
    is_released.set()
    saver.close()
    assert (len(decoded(tmp_path / "a.mp4")), saver.unsaved) == (18, 12)


def test_frames_that_cannot_be_written_are_counted(tmp_path):
    saver = VideoSaver(tmp_path / "unplugged" / "a.mp4")
    for number in range(20):
        saver.add(GREY, of(), number / 30, may_drop=False)
    saver.close()
    assert (saver.unsaved, saver.is_done, saver.is_behind) == (20, True, False)


def test_a_remote_client_gets_events_and_ctrl_c_finishes_the_video(
    owcl, teach_two, object_bundle, state, tmp_path
):
    teach_two(state)
    film = save_video(tmp_path / "film.mp4", [scene(TWO)] * 600)
    ring, address = Keyring(tmp_path / "keys"), f"127.0.0.1:{free_ports(3)}"
    options = ["--source", film, "--fps", 5, "--model", object_bundle.folder, "--no-console"]
    options += ["--listen", address, "--key", ring.secret("robot"), "--allow", ring.allowed]
    client = Client(f"tcp://{address}", key=ring.secret("laptop"), server_key=ring.public("robot"))

    def taken():
        (beat,) = client.sources()
        return beat.frames - beat.unsaved

    with owcl.running("run", *options, "--save", tmp_path / "out.mp4") as run:
        client.wait_until_ready()
        event = client.wait_for("mug", stale_after_s=60)
        assert client.picture(event).shape == (300, 400, 3)
        predictions = client.predictions(stale_after_s=60)
        next(predictions)
        client.rename("mug", "cup")
        (change,) = next(prediction.events for prediction in predictions if prediction.events)
        assert (change.previous.steady_label, change.object.steady_label) == ("mug", "cup")
        predictions.close()
        # A busy machine may leave frames out of the video, so wait until a later one is taken.
        before = taken()
        frames = eventually(lambda: (now := taken()) > before and now)
        os.kill(run.pid, signal.SIGINT)
        assert run.wait() == 0
    saved = decoded(tmp_path / "out.mp4")
    assert len(saved) >= frames
    assert has_box(saved[-1], change.object.box, "cup")
    assert b"moof" not in (tmp_path / "out.mp4").read_bytes()[:4096]  # no longer in fragments


def test_classify_saves_a_copy_of_each_file_and_replaces_none(
    owcl, teach_two, object_bundle, state, tmp_path
):
    teach_two(state)
    given, out = tmp_path / "given", tmp_path / "out"
    for name in ("a/1.png", "b/1.png", "b/1.jpg"):
        save(given / name, scene(TWO)[:299, :399])
    film = save_video(tmp_path / "12:30 猫.avi", [scene(TWO)] * 4)
    predictions = owcl("classify", given, film, "--save", out, "--model", object_bundle.folder)
    files = {str(file.relative_to(out)) for file in out.rglob("*.*")}
    assert files == {"a/1.jpg", "b/1.jpg", "b/1 (2).jpg", "12:30 猫.mp4"}
    photo, frames = np.asarray(PIL.Image.open(out / "a/1.jpg")), decoded(out / "12:30 猫.mp4")
    assert (photo.shape, len(frames)) == ((299, 399, 3), 4)
    for picture, prediction in ((photo, predictions[0]), (frames[-1], predictions[-1])):
        assert [each["label"] for each in prediction["objects"]] == ["mug", None]
        assert all(has_box(picture, each["box"], each["label"]) for each in prediction["objects"])
    assert [len(each["events"]) for each in predictions[-4:]] == [2, 0, 0, 0]


def test_the_captions_of_a_small_object_do_not_hide_it_in_a_large_photo():
    photo, box = np.zeros((3000, 4000, 3), np.uint8), (1000, 1000, 1200, 1200)
    prediction = frame(found("a", "a long name", box=box), width=4000, height=3000)
    is_drawn = drawing.annotated(photo, prediction).any(axis=2)
    assert is_drawn[1000, 1100]
    assert is_drawn.sum() < 200 * 200 / 4
