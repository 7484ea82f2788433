"""Adapting to a scene, and the strictness, through the commands."""

import pytest

from owcl_stream import OwclError, Recognizer
from tests.things import COLOURS, save_folder, view, views


def scores(recognizer):
    return [round(recognizer.classify(view(name, 99)).score, 6) for name in COLOURS]


@pytest.fixture
def taught(recognizer):
    recognizer.teach("mug", views("red"))
    recognizer.teach("can", views("blue"))
    return recognizer


def test_adapting_to_images_is_one_lesson_that_undo_takes_back(owcl, taught, tmp_path):
    before, scene = scores(taught), [one for name in COLOURS for one in views(name, 50)]
    (receipt,) = owcl("adapt", save_folder(tmp_path / "scene", scene))
    assert receipt["summary"] == "adapted to the scene from 300 samples"
    (status,) = owcl("status")
    assert (status["scene_samples"], status["classes"], status["samples"]) == (300, 2, 12)
    assert scores(taught) != before
    labels = [taught.classify(view(name, 99)).label for name in ("red", "blue", "green")]
    assert labels == ["mug", "can", None]
    owcl("undo")
    assert (scores(taught), taught.status().scene_samples) == (before, 0)


def test_with_no_images_it_adapts_to_the_inbox_and_leaves_it_waiting(owcl, taught, tmp_path):
    with pytest.raises(OwclError, match="the inbox holds 0 views"):
        taught.adapt()
    things = enumerate(["green", "yellow", "cyan", "pink"] * 6)
    frames = [one for turn, name in things for one in views(name, 6, first=10 * turn)]
    owcl("run", "--source", save_folder(tmp_path / "frames", frames), "--no-console")
    waiting = [group.id for group in taught.unknowns()]
    (receipt,) = owcl("adapt")
    assert receipt["samples"] == taught.status().scene_samples >= 20
    assert [group.id for group in taught.unknowns()] == waiting


def test_purging_a_class_erases_it_from_the_scene_too(taught):
    taught.adapt(views("red", 4, first=50) + views("green", 5))
    taught.purge("mug")
    assert taught.status().scene_samples == 5


def test_strictness_changes_verdicts_without_a_lesson(owcl, taught, state, tmp_path):
    folder = save_folder(tmp_path / "new", views("red", 3, first=50))
    assert {one["label"] for one in owcl("classify", folder, "--strictness", 1)} == {None}
    (preview,), (own,) = owcl("status", "--strictness", 1), owcl("status")
    assert (preview["strictness"], own["strictness"]) == (1, 0.5)
    predictions = owcl("run", "--source", folder, "--strictness", 1, "--no-console")
    assert {one["label"] for one in predictions} == {None}
    assert (taught.status().strictness, len(taught.history())) == (1, 2)
    assert Recognizer(state, strictness=0.5).classify(view("red", 50)).label == "mug"


@pytest.mark.parametrize("strictness", [-0.1, 50, float("nan"), "high"])
def test_a_strictness_outside_its_range_is_refused(taught, state, strictness):
    with pytest.raises(OwclError, match="from 0 to 1"):
        Recognizer(state, strictness=strictness)
