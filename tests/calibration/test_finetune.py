"""`owcl finetune`, from its command line to a robot that names things with the result."""

import onnx
import pytest

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import comparison
from owcl_calibration.training.split import split
from owcl_stream import OwclError, Recognizer
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.jobs import Measured
from tests.things import COLOURS, save_folder, save_video, view, views

QUICK = ("--epochs", 3, "--batch", 8, "--precision", "int8")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def photos(tmp_path):
    for name in COLOURS:
        save_folder(tmp_path / "photos" / name, views(name, 12))
    return tmp_path / "photos"


def test_teach_finetune_from_the_state_migrate_and_stream(owcl, recognizer, state, tmp_path):
    for name in ("red", "green", "blue", "yellow"):
        recognizer.teach(name, views(name, 12))
    out = tmp_path / "tuned"
    (report,) = owcl("finetune", "--method", "ssf", "--out", out, *QUICK)
    assert sorted(report["tuned"] + report["left_out"]) == ["blue", "green", "red", "yellow"]
    assert (len(report["left_out"]), report["images"]) == (2, 16)
    for figures in (report["before"], report["after"]):
        assert figures["tuned_classes"]["closed_set_accuracy"] == 1
        assert figures["left_out_classes"]["auroc"] > 0.9
    assert Bundle.open(out).manifest.tuning == "ssf"
    assert not list(tmp_path.glob("*.unfinished"))
    with pytest.raises(OwclError, match="owcl migrate"):
        Recognizer(state, model=out)

    (moved,) = owcl("migrate", "--model", out)
    assert (moved["samples"], moved["set_aside"]) == (48, 0)
    frames = [frame for name in ("red", "yellow", "blue") for frame in views(name, 4, first=70)]
    video = save_video(tmp_path / "video.mp4", frames)
    predictions = owcl("run", "--source", video, "--model", out, "--no-console")
    assert [prediction["label"] for prediction in predictions] == ["red"] * 4 + ["yellow"] * 4 + [
        "blue"
    ] * 4
    assert "still needed" in owcl.refuses("finetune", "--out", out)


def test_a_bank_serves_its_own_classifier_and_goes_on_learning(owcl, photos, state, tmp_path):
    (photos / "red" / "broken.jpg").write_bytes(b"no image")
    out, options = tmp_path / "bank", ("--epochs", 15, "--tasks", 2, "--precision", "int8")
    options += "--prompts", 20
    (report,) = owcl("finetune", photos, "--method", "pro-kt", "--out", out, *options, status=3)
    assert "broken.jpg" in report["skipped"][0]
    assert [40, 5, 32] in [tensor.dims for tensor in onnx.load(out / "int8.onnx").graph.initializer]
    assert [len(losses) for losses in report["losses"]] == [15, 15]
    assert report["own_classifier"]["closed_set_accuracy"] > 0.7

    known, untaught = report["tuned"][-1], report["left_out"][0]
    video = save_video(tmp_path / "video.mp4", views(known, 6, first=70))
    predictions = owcl("run", "--source", video, "--model", out, "--head", "pro-kt", "--no-console")
    assert {prediction["nearest"] for prediction in predictions} == {known}
    assert sum(prediction["label"] == known for prediction in predictions) >= 4
    with pytest.raises(OwclError, match="--head weighed"):
        Recognizer(state).teach(untaught, views(untaught))
    recognizer = Recognizer(state, head="weighed")
    recognizer.teach(untaught, views(untaught))
    assert recognizer.classify(view(untaught, 70)).label == untaught


def test_a_stock_bundle_has_no_pro_kt_head(state, bundle):
    with pytest.raises(OwclError, match="has no pro-kt head"):
        Recognizer(state, model=bundle.folder, head="pro-kt")
    assert not state.exists()


class JobOptions:
    data, seed, tuned, left_out, tasks = "photos", 0, None, None, 1

    def __init__(self, **changes):
        vars(self).update(changes)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [({}, (4, 2)), ({"tuned": 3}, (3, 3)), ({"left_out": 0}, (6, 0)), ({"tasks": 3}, (6, 0))],
)
def test_no_test_image_and_no_class_left_out_is_trained_on(photos, options, sizes):
    parts = split(layouts.load(photos, 0), JobOptions(**options))
    assert (len(parts.tuned), len(parts.left_out)) == sizes
    assert {(picture.label, picture.is_test) for picture in parts.training} == {
        (n, False) for n in parts.tuned
    }
    assert {picture.label for picture in parts.measured if picture.is_test} == {
        *parts.tuned,
        *parts.left_out,
    }


def test_a_state_is_split_by_whole_sightings(owcl, state, tmp_path):
    videos = [save_video(tmp_path / f"{n}.mp4", views("red", 10, 10 * n)) for n in range(3)]
    owcl("teach", "--label", "red", *videos)
    pictures = layouts.load(state, 0)
    assert len(pictures) > 3
    assert sorted(is_test for _, is_test in {(p.take, p.is_test) for p in pictures}) == [0, 0, 1]


def test_a_worse_result_is_reported():
    def measured(tuned, left_out):
        return Measured({"open_set_accuracy": tuned}, {"open_set_accuracy": left_out}, 1)

    before = measured(0.7, 0.7)
    assert comparison.worse_on(before, measured(0.9, 0.7)) == []
    assert comparison.worse_on(before, measured(0.9, 0.6)) == ["the classes left out"]


def test_other_blocks_of_a_bundles_model_are_exported_on_demand(bundle):
    last = locate.stock(str(bundle.folder), [2])
    assert (last.manifest.origin, last.manifest.blocks) == (bundle.manifest.origin, [2])
    assert locate.stock(str(bundle.folder)) == bundle


def test_invalid_input_gives_a_one_line_error(owcl, photos, other_bundle, tmp_path):
    out = ("--out", tmp_path / "out")
    assert "teach first" in owcl.refuses("finetune", *out)
    assert ".onnx" in owcl.refuses("finetune", photos, "--model", other_bundle.folder, *out)
    assert "one task" in owcl.refuses("finetune", photos, "--tasks", 2, *out)
    with pytest.raises(OwclError, match="6 classes to train on, too few"):
        split(layouts.load(photos, 0), JobOptions(left_out=5))
    assert not (tmp_path / "out").exists()
