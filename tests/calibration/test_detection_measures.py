"""The protocol, the metrics and the peer of `owcl eval` on data sets with boxes."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from owcl_calibration.evaluation.detection import metrics, protocol
from owcl_calibration.evaluation.detection.metrics import ScoredBox
from owcl_calibration.evaluation.detection.peer import ImageGuidedDetector
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.datasets.boxed import BoxedDataset, BoxedImage
from tests.calibration.owlvit import save_owlvit
from tests.things import save, view

A, B, C, D = ((x, 0.0, x + 0.25, 0.5) for x in (0.0, 0.25, 0.5, 0.75))


def scene(*objects, crowds=()):
    return BoxedImage(Path(), None, list(objects), list(crowds))


def test_duplicates_wrong_names_and_loose_boxes_are_false_positives():
    truth = [scene(("saw", A), ("saw", B), ("file", C)), scene(("file", A), ("untaught", B))]
    boxes = [
        [
            ScoredBox(A, "saw", 0.9, True),
            ScoredBox(A, "saw", 0.8, True),  # a duplicate
            ScoredBox(B, "saw", 0.3, False),  # it counts only for AP and in hindsight
            ScoredBox((0.5, 0, 0.75, 0.24), "file", 0.7, True),  # an IoU of 0.48
        ],
        [ScoredBox((0, 0, 0.25, 0.26), "file", 0.95, True), ScoredBox(B, "file", 0.6, True)],
    ]
    overall, classes = metrics.on_taught(truth, boxes, ["file", "saw", "absent"])
    saw, file = (51 + 50 * 2 / 3) / 101, 51 / 101  # COCO samples 101 levels of recall
    counts = {"objects": 4, "detections": 5, "precision": 2 / 5, "recall": 2 / 4, "f1": 4 / 9}
    assert overall == pytest.approx(counts | {"ap50": (saw + file) / 2, "hindsight_f1": 4 / 6})
    assert (classes["saw"]["ap50"], classes["saw"]["f1"]) == pytest.approx((saw, 2 / 4))
    assert classes["file"]["precision"] == 1 / 3
    assert classes["absent"]["ap50"] is classes["absent"]["f1"] is None


def test_finding_nothing_scores_zero():
    overall, _ = metrics.on_taught([scene(("saw", A))], [[]], ["saw"])
    assert (overall["ap50"], overall["f1"], overall["hindsight_f1"]) == (0, 0, 0)


def test_hindsight_cannot_separate_equal_scores():
    boxes = [[ScoredBox(A, "saw", 1, True), ScoredBox(B, "saw", 1, True)]]
    assert metrics.on_taught([scene(("saw", A))], boxes, ["saw"])[0]["hindsight_f1"] == 2 / 3


def test_a_box_on_a_crowd_is_neither_right_nor_wrong():
    truth = [scene(("saw", A), crowds=[("saw", (0.5, 0, 1, 1))])]
    overall, _ = metrics.on_taught(
        truth, [[ScoredBox(b, "saw", 1, True) for b in (A, C, D)]], ["saw"]
    )
    assert (overall["objects"], overall["detections"], overall["f1"]) == (1, 1, 1)


def test_an_untaught_object_is_boxed_as_unknown_misnamed_or_missed():
    truth = [scene(("saw", A), ("x", B), ("x", C), ("y", D)), scene(("y", A))]
    unknown = [ScoredBox(box, None, 0, False) for box in (A, B, B, D)]
    figures = metrics.on_untaught(truth, [[*unknown, ScoredBox(C, "saw", 1, True)], []], ["saw"])
    assert list(figures.values()) == [4, 2 / 4, 1 / 4, 2]


def data_set(folder, splits, objects=(("saw", A),)):
    paths = [save(folder / f"{number}.png", view("red", number)) for number in range(len(splits))]
    return BoxedDataset(
        [BoxedImage(*pair, list(objects)) for pair in zip(paths, splits, strict=True)], []
    )


def numbers(entries):
    return [int(entry.path.stem) for entry in entries]


@pytest.mark.parametrize(
    ("splits", "taught", "scored"),
    [
        (["test", "train", "valid"], [1], [0]),
        (["valid", "train", "train"], [1, 2], [0]),
        (["valid", "test", "test"], [0], [1, 2]),
        ([None] * 5, [0, 1], [2, 3, 4]),
        (["valid"] * 2, [0], [1]),
        (["test"] * 2, [0], [1]),
    ],
)
def test_no_image_is_both_taught_and_scored(tmp_path, splits, taught, scored):
    plan = protocol.for_teaching("data", data_set(tmp_path, splits), 10, 0)
    assert (numbers(plan.taught["saw"]), numbers(plan.scored)) == (taught, scored)


def test_taught_boxes_are_spread_over_the_images(tmp_path):
    data = data_set(tmp_path, ["train"] * 5 + ["test"], [("Saw", A), ("saw", B)])
    assert numbers(protocol.for_teaching("data", data, 3, 0).taught["Saw"]) == [0, 2, 4]
    seven = protocol.for_teaching("data", data, 7, 0).taught["Saw"]
    assert numbers(seven) == [0, 1, 2, 3, 4, 0, 4] and len(set(seven)) == 7


def test_each_class_is_untaught_in_one_of_three_seeded_rotations(tmp_path):
    data = data_set(tmp_path, [None] * 2, [(name, A) for name in "abcdefg"])
    first, again, other = (protocol.for_teaching("d", data, 1, s).class_sets for s in (0, 0, 1))
    untaught = [set(first[0]) - set(taught) for taught in first[1:]]
    assert sorted(map(len, untaught)) == [2, 2, 3] and set().union(*untaught) == set("abcdefg")
    assert first == again != other


def test_damaged_images_and_boxes_of_one_pixel_are_skipped(tmp_path):
    data = data_set(tmp_path, [None] * 4, [("saw", A), ("dot", (0, 0, 0.01, 0.01))])
    for number in (0, 3):
        (tmp_path / f"{number}.png").write_bytes(b"")
    plan = protocol.for_teaching("data", data, 10, 0)
    assert (list(plan.taught), numbers(plan.scored), len(plan.skipped)) == (["saw"], [2], 3)
    (tmp_path / "2.png").unlink()
    with pytest.raises(OwclError, match="no box to score"):
        protocol.for_teaching("data", data, 10, 0)


def test_the_peer_finds_the_boxes_of_transformers_own_method(tmp_path):
    tiny_owlvit = save_owlvit(tmp_path / "owlvit")
    plan = protocol.for_teaching("data", data_set(tmp_path, [None] * 2), 1, 0)
    [[ours]] = ImageGuidedDetector(tiny_owlvit, "cpu").run(plan)
    processor = transformers.AutoImageProcessor.from_pretrained(tiny_owlvit)
    model = transformers.OwlViTForObjectDetection.from_pretrained(tiny_owlvit).eval()
    pictures = view("red", 1), view("red", 0)[:32, :16].copy()
    pixels = (processor(images=image, return_tensors="pt").pixel_values for image in pictures)
    with torch.no_grad():
        outputs = model.image_guided_detection(*pixels)
    [theirs] = processor.post_process_image_guided_detection(outputs, threshold=0.6)
    named = sorted(box.box for box in ours if box.is_named)
    assert 0 < len(named) < len(ours) < outputs.logits.numel()
    assert np.allclose(named, sorted(theirs["boxes"].clip(0, 1).tolist()), atol=1e-5)
    assert ours[0].score == pytest.approx(outputs.logits.max().item(), abs=1e-4)
