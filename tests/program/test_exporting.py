"""`share --format`: data sets that other tools read, and that teach the same classes again."""

import csv
import io

import numpy as np
import pytest
import yaml

from owcl_stream import OwclError, Recognizer
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.perception.cropper import crop_object
from owcl_stream.sources import images
from owcl_stream.sources.datasets import boxed, folder_labels, reader
from owcl_stream.storage.state import State
from owcl_stream.tools import sharing
from owcl_stream.tools.exporting.boxed_samples import box_in_crop
from tests.things import COLOURS, box_at, scene, view

NAMES = dict(zip(["=1+1", "../猫", "no", "007", 'a, "b": #c', "train"], COLOURS, strict=True))


@pytest.fixture(scope="module")
def taught(object_bundle, tmp_path_factory):
    recognizer = Recognizer(state := tmp_path_factory.mktemp("taught"), model=object_bundle.folder)
    for label, colour in NAMES.items():
        pictures = [scene({colour: (100, 80)}, seed=seed) for seed in (1, 2)]
        recognizer.teach(label, pictures, boxes=[box_at(100, 80)] * 2)
    recognizer.ignore(scene({}))
    return state


@pytest.mark.parametrize("format", ["coco", "yolo", "folders"])
def test_teach_reads_each_format_back_to_the_same_classes(
    owcl, taught, object_bundle, state, tmp_path, format
):
    written = owcl("share", out := tmp_path / "out", "--format", format, "--state", taught)
    assert {each["name"]: each["samples"] for each in written} == dict.fromkeys(NAMES, 2)
    assert {path.stat().st_mode & 0o077 for path in [out, *out.rglob("*")]} == {0}
    owcl("teach", out, "--model", object_bundle.folder)
    again = Recognizer(state)
    assert {each.name: each.samples for each in again.classes()} == dict.fromkeys(NAMES, 2)
    found = again.classify(scene({colour: (30, 150)}, seed=9) for colour in NAMES.values())
    assert [each.nearest for each in found] == list(NAMES)


def test_pycocotools_reads_the_coco_export_and_scores_its_own_boxes_as_perfect(taught, tmp_path):
    coco = pytest.importorskip("pycocotools.coco")
    from pycocotools.cocoeval import COCOeval

    sharing.write(State(taught), tmp_path, [], True, "coco")
    truth = coco.COCO(tmp_path / "annotations" / "instances_train.json")
    assert {each["name"] for each in truth.cats.values()} == set(NAMES)
    for annotation in truth.anns.values():
        entry = truth.imgs[annotation["image_id"]]
        picture = images.decode(tmp_path / "images" / "train" / entry["file_name"], "image")
        assert picture.shape[:2] == (entry["height"], entry["width"])
        x, y, width, height = map(round, annotation["bbox"])
        colour = COLOURS[NAMES[truth.cats[annotation["category_id"]]["name"]]]
        mean = picture[y : y + height, x : x + width].mean(axis=(0, 1))
        assert mean == pytest.approx(colour, abs=35)
    results = [{**annotation, "score": 1.0} for annotation in truth.anns.values()]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert (len(results), evaluation.stats[0]) == (12, pytest.approx(1))


def test_yolo_has_the_same_boxes_as_coco_and_names_that_stay_text(taught, tmp_path):
    read = []
    for format in ("coco", "yolo"):
        sharing.write(State(taught), tmp_path / format, [], True, format)
        read.append({each.path.name: each.objects for each in boxed.read(tmp_path / format).images})
    assert len(read[0]) == 12
    for name, ((label, box),) in read[0].items():
        assert read[1][name] == [(label, pytest.approx(box, abs=1e-3))]
    settings = yaml.safe_load((tmp_path / "yolo" / "data.yaml").read_bytes())
    assert set(settings["names"].values()) == set(NAMES)


@pytest.mark.parametrize(("width", "height"), [(60, 60), (64, 20), (17, 64), (300, 700)])
def test_the_box_in_a_crop_leaves_out_the_padding_and_the_margin(width, height):
    picture = np.zeros((900, 900, 3), np.uint8)
    picture[100 : 100 + height, 100 : 100 + width] = 255
    crop = crop_object(picture, (100, 100, 100 + width, 100 + height), 224).crop
    stored = images.decode(io.BytesIO(images.encode(crop)), "crop")
    rows, columns = np.nonzero(crop.min(axis=2) > 160)
    true = as_array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert iou(as_array(box_in_crop(stored, 0.05)), true).item() > 0.93


def test_a_spreadsheet_takes_no_label_for_a_formula_or_a_number(taught, tmp_path):
    sharing.write(State(taught), tmp_path / "all", [], True, "folders")
    with (tmp_path / "all" / folder_labels.FILE).open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'007", "'../猫", 'a, "b": #c'} <= cells
    assert not [cell for cell in cells if cell[0] in "=+-@0"]
    sharing.write(State(taught), tmp_path / "plain", ["no", "007"], True, "folders")
    assert {path.name for path in (tmp_path / "plain").iterdir()} == {"no", "007"}


def test_classes_with_the_names_of_a_data_sets_parts_are_read_back(recognizer, state, tmp_path):
    names = ["masks", "photos", "data", "labels", "data.yaml", "a.zip", "labels.csv"]
    for seed, name in enumerate(names):
        recognizer.teach(name, view(list(COLOURS)[seed % 6], seed))
    for number, chosen in enumerate([names[:2], names[2:4], ["labels"], ["masks"], names[4:]]):
        sharing.write(State(state), out := tmp_path / str(number), chosen, True, "folders")
        assert {each.label for each in reader.read(out).files} == set(chosen)


def test_an_export_without_images_or_into_a_used_folder_is_refused(recognizer, state, tmp_path):
    recognizer.teach("mug", embeddings=np.ones(recognizer.status().embedding_size))
    with pytest.raises(OwclError, match="no sample has an image"):
        sharing.write(State(state), tmp_path / "out", [], True, "yolo")
    recognizer.teach("mug", view("red"))
    with pytest.raises(OwclError, match="exists"):
        sharing.write(State(state), tmp_path, [], True, "coco")
    (written,) = sharing.write(State(state), tmp_path / "out", [], True, "coco")
    assert written.samples == 1
    assert [each.objects for each in boxed.read(tmp_path / "out").images] == [
        [("mug", (0, 0, 1, 1))]
    ]


def test_the_class_names_may_be_saved_again_by_a_spreadsheet(tmp_path):
    (tmp_path / "a_b").mkdir()
    (file := tmp_path / folder_labels.FILE).write_text("Label;Folder;\r\n'=a/b;a_b;\r\n;;\r\n")
    assert folder_labels.read(tmp_path) == {"a_b": "=a/b"}
    for content, cause in [("a_b,a/b", "no header"), ("folder,label\na_b", "line 2: .* empty")]:
        file.write_text(content)
        with pytest.raises(OwclError, match=cause):
            folder_labels.read(tmp_path)
