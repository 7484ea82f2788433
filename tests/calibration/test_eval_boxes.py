"""`owcl eval` with a bundle that has a finder."""

import json
from dataclasses import replace

import numpy as np
import pytest

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation.detection import product, protocol
from owcl_calibration.evaluation.embedded import embed
from owcl_stream import Recognizer
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.sources.datasets import boxed
from owcl_stream.tools import evaluation
from tests.calibration.owlvit import save_owlvit
from tests.things import box_at, save, scene

ODD = "<img src=x onerror=alert(1)>"
NAMES = {"red": "red", "green": "green", "blue": ODD}


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def corners(number):
    return {name: (20 + 130 * n, 20 + 25 * ((number + n) % 8)) for n, name in enumerate(NAMES)}


@pytest.fixture
def data(tmp_path):
    """Eight scenes to teach, and two to score. In the last one, red is labelled as green."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "classes.txt").write_text("\n".join(NAMES.values()))
    for number in range(10):
        path = tmp_path / "data" / ("train" if number < 8 else "test") / f"{number}.png"
        save(path, scene(corners(number), seed=number))
        lines = (
            f"{index or int(number == 9)} {(x + 32) / 400} {(y + 32) / 300} {64 / 400} {64 / 300}"
            for index, (x, y) in enumerate(corners(number).values())
        )
        path.with_suffix(".txt").write_text("\n".join(lines))
    return tmp_path / "data"


def test_owcl_and_the_peer_are_scored_on_the_test_split(owcl, object_bundle, data, tmp_path):
    peer = save_owlvit(tmp_path / "owlvit")
    (figures,) = owcl("eval", data, "--model", object_bundle.folder, "--peer", peer, "--boxes", 6)
    assert json.loads((tmp_path / "owcl-eval" / "results.json").read_text()) == figures
    (result,) = figures["results"]
    assert result["taught_boxes"] == dict.fromkeys(NAMES.values(), 6)
    ours, theirs = result["methods"]["owcl"], result["methods"]["owl-vit"]
    assert [ours["overall"][key] for key in ("objects", "detections", "f1")] == [6, 6, 5 / 6]
    assert (ours["classes"]["red"]["precision"], ours["classes"]["green"]["recall"]) == (0.5, 2 / 3)
    rotations = {
        tuple(r["untaught"]): (r["boxed_as_unknown"], r["misnamed"]) for r in ours["rotations"]
    }
    assert rotations == {("red",): (1, 0), (ODD,): (1, 0), ("green",): (2 / 3, 1 / 3)}
    assert ours["untaught"]["misnamed"] == pytest.approx(1 / 9)
    assert theirs["overall"]["objects"] == 6 and theirs["untaught"]["boxed_as_unknown"] is None
    (_, classes), (_, methods) = evaluation.detection_tables(figures)
    assert len(classes) == 3 and [methods[0]["F1"], methods[1]["unknown"]] == ["0.833", "n/a"]
    page = (tmp_path / "owcl-eval" / "report.html").read_text()
    assert "9.png: 2 errors" in page and "8.png" not in page and ODD not in page


def test_the_boxes_are_those_of_a_recognizer_and_no_work_is_repeated(
    object_bundle, data, tmp_path, monkeypatch
):
    plan = protocol.for_teaching("data", boxed.read(data), 8, 0)
    runner, searches, crops = product.ProductRunner(object_bundle, "cpu"), [], []
    submit, run = Finder.submit, Encoder.run
    with monkeypatch.context() as patch:
        patch.setattr(Finder, "submit", lambda *args: searches.append(1) or submit(*args))
        patch.setattr(Encoder, "run", lambda *args: crops.append(1) or run(*args))
        runs = runner.run(plan)
        assert len(searches) == 10 and crops
        crops.clear()
        assert runner.run(plan) == runs and not crops
    for number, (classes, boxes) in enumerate(zip(plan.class_sets, runs, strict=True)):
        recognizer = Recognizer(tmp_path / f"state{number}", model=object_bundle.folder)
        for colour in (colour for colour, label in NAMES.items() if label in classes):
            images = [scene(corners(n), seed=n) for n in range(8)]
            recognizer.teach(
                NAMES[colour], images, boxes=[box_at(*corners(n)[colour]) for n in range(8)]
            )
        expected = product.scored_boxes(recognizer.classify(scene(corners(8), seed=8)))
        assert boxes[0] == [
            replace(box, score=pytest.approx(box.score, abs=1e-3)) for box in expected
        ]


def test_a_state_is_scored_without_teaching(owcl, object_bundle, data, tmp_path):
    recognizer = Recognizer(tmp_path / "state", model=object_bundle.folder)
    for name in ("red", "green"):
        recognizer.teach(name.upper(), [scene({name: (150, 100)}, seed=n) for n in range(6)])
    (data / "test" / "9.png").write_bytes(b"")
    (figures,) = owcl("eval", data, "--state", "state", "--model", object_bundle.folder, status=3)
    ((name, ours),) = figures["results"][0]["methods"].items()
    assert (name, list(ours["classes"]), ours["overall"]["f1"]) == ("owcl", ["GREEN", "RED"], 1)
    assert ours["rotations"][0]["untaught"] == [ODD] and ours["untaught"]["boxed_as_unknown"] == 1
    assert len(recognizer.history()) == 2 and "9.png" in figures["skipped"][0]


def test_what_does_not_suit_boxes_is_refused(owcl, bundle, object_bundle, data, tmp_path):
    model = "--model", object_bundle.folder
    assert "finds no boxes" in owcl.refuses("eval", data, *model, "--whole-frame")
    assert "--case does not apply" in owcl.refuses("eval", data, *model, "--case", "2x5")
    assert "has no finder" in owcl.refuses("eval", data, "--model", bundle.folder)
    assert "--peer none" in owcl.refuses("eval", data, *model, "--peer", data)
    folders = save(tmp_path / "folders" / "red" / "0.png", scene({})).parents[1]
    assert "--boxes does not apply" in owcl.refuses("eval", folders, *model, "--boxes", 3)
    assert "has no boxes" in owcl.refuses("eval", data, folders, *model)
    whole = Recognizer(tmp_path / "state", model=object_bundle.folder, whole_frame=True)
    whole.teach("red", scene(corners(0)))
    assert "judges whole frames" in owcl.refuses("eval", data, *model, "--state", "state")


def test_each_kind_of_crop_has_its_own_cached_embedding(object_bundle, tmp_path):
    """The object is outside the centre square, so only the finder's crop is mostly of it."""
    for name, things in {"empty": {}, "red": {"red": (0, 20)}}.items():
        save(tmp_path / "photos" / name / "0.png", scene(things)[:200])
    pictures, encoder = layouts.load(tmp_path / "photos", None), Encoder(object_bundle, "cpu")
    distances = {}
    for mode in ("centre", None, "objects"):
        empty, red = embed("photos", pictures, encoder, mode)[0].embeddings
        distances[mode] = np.linalg.norm(empty - red)
    assert 0 == distances["centre"] < distances[None] < distances["objects"]


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ((), "objects"),
        (("--whole-frame",), "padded"),
        (("--finetune", "ssf", "--epochs", 1), "padded"),
    ],
)
def test_class_folders_are_cropped_as_on_the_robot(owcl, object_bundle, tmp_path, options, mode):
    for name in NAMES:
        for number in range(6):
            save(tmp_path / "photos" / name / f"{number}.png", scene({name: (9, 9)}, seed=number))
    quick = "--case", "2x4", "--method", "nearest-mean", "--draws", 1
    (figures,) = owcl("eval", "photos", "--model", object_bundle.folder, *quick, *options)
    assert figures["mode"] == mode
