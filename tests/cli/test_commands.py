"""The commands, with no pipeline running."""

import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.things import save, save_folder, save_video, view, views


@pytest.fixture
def classes(tmp_path):
    save_folder(tmp_path / "classes" / "Rosé mug", views("red"))
    save_folder(tmp_path / "classes" / "pen", views("green"))
    return tmp_path / "classes"


def counts(owcl):
    return {row["name"]: row["samples"] for row in owcl("classes")}


def on_a_terminal(*arguments):
    reader, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "owcl_stream.cli", *arguments], stdout=terminal, check=True
    )
    return os.read(reader, 4096).decode()


def test_the_help_starts_with_six_commands_and_tells_five_similar_ones_apart(owcl, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    _, _, first, second, *_ = owcl.run("--help").stdout.split("╭")
    # A summary that wraps would add a word to these lists.
    first, second = (re.findall(r"^│ +(\S+)", panel, re.MULTILINE) for panel in (first, second))
    assert first == ["demo", "run", "teach", "unknowns", "label", "status"]
    assert second == ["ignore", "mark-unknown", "dismiss", "forget", "purge"]


def test_teach_classify_and_undo(owcl, classes, tmp_path):
    for system_file in (".DS_Store", "notes.txt", "pen/._0.png", "pen/Thumbs.db"):
        (classes / system_file).write_text("not an image")
    owcl("teach", classes)
    assert counts(owcl) == {"pen": 6, "Rosé mug": 6}
    photos = [save(tmp_path / f"{name}.JPG", view(name, 99)) for name in ("red", "blue", "green")]
    found = [(row["file"], row["label"]) for row in owcl("classify", *photos)]
    assert found == list(zip(map(str, photos), ["Rosé mug", None, "pen"], strict=True))
    owcl("undo")
    assert counts(owcl) == {}


def test_system_files_from_a_shell_pattern_are_skipped_silently(owcl, classes):
    for system_file in ("._0.png", "Thumbs.db", "notes.txt"):
        (classes / "pen" / system_file).write_text("not an image")
    everything = sorted((classes / "pen").iterdir())
    assert owcl("teach", "--label", "pen", *everything)[0]["samples"] == 6
    assert len(owcl("classify", *everything)) == 6


def test_an_image_in_two_classes_gives_a_warning(owcl, classes):
    save(classes / "pen" / "stray.png", view("red", 3))
    assert f"3.png repeats {classes / 'pen' / 'stray.png'}" in owcl.run("teach", classes).stderr
    assert counts(owcl) == {"pen": 6, "Rosé mug": 6}


def test_an_interrupted_lesson_says_what_it_kept(owcl, classes, recognizer, capfd):
    os.mkfifo(endless := classes / "Rosé mug" / "9.png")
    with owcl.running("teach", classes) as teaching:
        with endless.open("wb"):  # opens once the first class has been taught
            teaching.send_signal(signal.SIGINT)
        assert teaching.wait() == 130
    (lesson,) = recognizer.history()
    assert (
        f"after 6 samples; give it again to finish it, or `owcl undo {lesson.id}`"
        in capfd.readouterr().err
    )


def test_an_unused_state_has_a_status(owcl, state):
    state.mkdir()
    (status,) = owcl("status")
    assert (status["running"], status["classes"]) == (False, 0)


def test_a_head_without_its_store_is_not_used(owcl, classes, state):
    owcl("teach", classes)
    (state / "store.sqlite").unlink()
    assert "no state" in owcl.refuses("classify", classes)


def test_rename_relabel_forget_merge_and_purge_change_the_classes(owcl, classes, tmp_path):
    owcl("teach", classes)
    owcl("rename", "rose\u0301 MUG", "mug")
    first, second, *_ = owcl("samples", "pen", "--export", tmp_path / "pens")
    assert len(list((tmp_path / "pens").glob("*.jpg"))) == 6
    owcl("relabel", first["id"], "marker")
    owcl("forget", "--sample", second["id"])
    owcl("merge", "marker", "mug")
    assert counts(owcl) == {"mug": 7, "pen": 4}
    owcl("purge", "pen")
    assert owcl("history")[-1]["summary"] == "erased 5 samples for good"


def test_a_long_video_is_taught_as_a_few_views(owcl, tmp_path):
    video = save_video(tmp_path / "a.mp4", (views("red") + views("pink") + views("yellow")) * 50)
    owcl("teach", "--label", "mug", video)
    assert 1 < counts(owcl)["mug"] <= 64
    assert {row["label"] for row in owcl("classify", video)} == {"mug"}


def test_teaching_from_a_source_records_only_the_given_seconds(owcl, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 10) + views("blue", 10))
    owcl("teach", "--label", "mug", "--source", video, "--seconds", 0.9)
    assert [row["label"] for row in owcl("classify", video)] == ["mug"] * 10 + [None] * 10


def test_the_unknowns_of_a_run_can_be_answered_afterwards(owcl, tmp_path):
    scenes = [*views("red", 9), *views("green", 8), *views("blue", 7), *views("yellow", 6)]
    folder = save_folder(tmp_path / "frames", scenes)
    owcl("run", "--source", folder)
    red, green, blue, yellow = (row["id"] for row in owcl("unknowns", "--export", tmp_path / "out"))
    assert list((tmp_path / "out" / red).glob("*.jpg"))
    owcl("label", red, "mug")
    owcl("ignore", green)
    owcl("mark-unknown", blue)
    owcl("dismiss", yellow)
    statuses = [row["status"] for row in owcl("run", "--source", folder)]
    assert statuses == ["known"] * 9 + ["ignored"] * 8 + ["unknown"] * 13
    assert [row["frames"] for row in owcl("unknowns")] == [6]


def test_each_source_can_have_its_own_region(owcl, classes, tmp_path):
    owcl("teach", classes)
    pairs = [np.hstack(pair) for pair in zip(views("red"), views("green"), strict=True)]
    folder = save_folder(tmp_path / "frames", pairs)
    found = owcl(
        "run", "--source", folder, "--roi", "0,0,.5,1", "--source", folder, "--roi", ".5,0,.5,1"
    )
    assert len(found) == 12
    assert {(row["source"], row["label"]) for row in found} == {
        (f"{folder}", "Rosé mug"),
        (f"{folder} #2", "pen"),
    }


@pytest.mark.parametrize("command", [["classify"], ["run", "--source"], ["teach"]])
def test_a_damaged_image_is_named_and_skipped(owcl, recognizer, classes, command):
    (classes / "pen" / "3.png").write_text("damaged")
    done = owcl.run(*command, classes, status=3)
    assert f"{classes / 'pen' / '3.png'} cannot be read" in done.stderr
    assert (
        sum(counts(owcl).values()) if command == ["teach"] else len(done.stdout.splitlines())
    ) == 11


@pytest.mark.parametrize("command", [["classify"], ["run", "--source"], ["teach"], ["replay"]])
def test_a_wrong_path_or_an_empty_folder_changes_nothing(owcl, state, tmp_path, command):
    assert "does not exist" in owcl.refuses(*command, tmp_path / "absent")
    (tmp_path / "empty").mkdir()
    assert "holds no" in owcl.refuses(*command, tmp_path / "empty")
    assert not state.exists()


def test_another_bundle_changes_nothing(owcl, classes, other_bundle, state):
    owcl("teach", classes)
    before = {file: file.read_bytes() for file in state.iterdir()}
    for command in (["classify"], ["run", "--source"], ["teach"]):
        assert "another bundle" in owcl.refuses(*command, classes, "--model", other_bundle.folder)
    assert {file: file.read_bytes() for file in state.iterdir()} == before


def test_mistakes_in_the_options_get_one_line(owcl, classes, tmp_path):
    assert "--label" in owcl.refuses("teach", classes / "pen")
    assert "not inside" in owcl.refuses("classify", classes, "--roi", "10,10,200,200")
    assert "no state" in owcl.refuses("classes", "--state", tmp_path / "absent")
    assert "no bundle" in owcl.refuses("teach", classes, "--model", tmp_path)
    assert "--sauce" in owcl.refuses("run", "--sauce", "0", status=2)


def test_a_terminal_gets_a_table_in_which_labels_stay_text(recognizer, state):
    recognizer.teach("[red]mug :cat:", views("red"))
    heading, row = on_a_terminal("classes", "--state", state).splitlines()
    assert "samples" in heading
    assert row.split() == ["[red]mug", ":cat:", "6", "6"]


def test_a_narrow_terminal_shows_an_id_in_one_piece(recognizer, state, monkeypatch):
    monkeypatch.setenv("COLUMNS", "70")
    lesson = recognizer.teach("a mug with a long name, by the kitchen window", views("red")).lesson
    assert lesson in on_a_terminal("history", "--state", state)


def test_closing_standard_output_ends_the_run_without_an_error(bundle, state, tmp_path):
    video = save_video(tmp_path / "a.mp4", views("red", 10) * 100)
    run = ["run", "--source", video, "--state", state, "--model", bundle.folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "owcl_stream.cli", *run], **pipes) as child:
        child.stdout.readline()
        child.stdout.close()
        assert b"Error" not in child.stderr.read()
