"""COCO and YOLO data sets, in the layouts that labelling tools export."""

import json

import numpy as np
import PIL.Image
import pytest

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import images
from owcl_stream.sources.datasets import boxed

BOX = (0.1, 0.2, 0.5, 0.8)  # of an image of 100 × 50 pixels
BBOX, LINE = [10, 10, 40, 30], "1 0.3 0.5 0.4 0.6\n"
IMAGE = None


def write(root, contents):
    for name, content in contents.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            PIL.Image.new("RGB", (100, 50)).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def coco(file_name="a.jpg", annotations=({},), size=(100, 50), **others):
    return {
        "images": [{"id": 0, "file_name": file_name, "width": size[0], "height": size[1]}],
        "categories": [
            {"id": 0, "name": "tools", "supercategory": "none"},  # Roboflow's placeholder
            {"id": 1, "name": " claw  hammer", "supercategory": "tools"},
        ],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": BBOX} | a for a in annotations],
        **others,
    }


def yolo(root, text, config="names: [saw, claw hammer]\ntrain: images"):
    return write(root, {"data.yaml": config, "images/a.jpg": IMAGE, "labels/a.txt": text})


def found(dataset):
    return [
        (image.split, label, tuple(round(value, 6) for value in box))
        for image in dataset.images
        for label, box in image.objects
    ]


NAMES = "saw\r\nclaw hammer\r\n"
LAYOUTS = {
    "Roboflow's COCO": (
        {f"{split}/_annotations.coco.json": coco() for split in ("test", "train", "valid")}
        | {f"{split}/a.jpg": IMAGE for split in ("test", "train", "valid")},
        ["test", "train", "valid"],
    ),
    "CVAT's COCO": (
        {f"annotations/instances_{name}.json": coco() for name in ("Validation", "default")}
        | {"images/default/a.jpg": IMAGE, "images/Validation/a.jpg": IMAGE},
        ["valid", None],
    ),
    "COCO's own": (
        {f"annotations/{kind}_train2017.json": coco() for kind in ("instances", "person_keypoints")}
        | {"train2017/a.jpg": IMAGE},
        ["train"],
    ),
    "Label Studio's COCO on Windows": (
        {"result.json": coco("..\\..\\media\\upload\\4\\a%20b.jpg"), "images/a b.jpg": IMAGE},
        [None],
    ),
    "Label Studio's COCO without sizes, in an extra folder": (
        {"x/result.json": coco("images/1/a.jpg", size=(None, None)), "x/images/a.jpg": IMAGE},
        [None],
    ),
    "Roboflow's YOLO": (
        {
            "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
            "nc: 2\nnames: ['saw', 'claw hammer']\nroboflow:\n  version: 1",
        }
        | {f"{split}/images/a.rf.1.jpg": IMAGE for split in ("train", "valid")}
        | {f"{split}/labels/a.rf.1.txt": LINE for split in ("train", "valid")},
        ["train", "valid"],
    ),
    "Roboflow's Darknet": (
        {"train/_darknet.labels": NAMES, "train/a.jpg": IMAGE, "train/a.txt": LINE},
        ["train"],
    ),
    "Ultralytics": (
        {
            "tools.yml": "path: /content/tools\nval: images/train\ntrain: [images/train]\ntest:\n"
            "names:\n  0: saw\n  1: claw hammer",
            "images/train/a.png": IMAGE,
            "labels/train/a.txt": LINE,
        },
        ["train"],
    ),
    "CVAT's Ultralytics": (
        {
            "data.yaml": "path: .\nday: day.txt\nnames:\n  1: claw hammer",
            "day.txt": "data/images/day/a.jpg\n",
            "images/day/a.jpg": IMAGE,
            "labels/day/a.txt": LINE,
        },
        [None],
    ),
    "CVAT's YOLO 1.1": (
        {
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\nbackup = b/",
            "obj.names": NAMES,
            "train.txt": "data/obj_train_data/a.PNG\n",
            "obj_train_data/a.PNG": IMAGE,
            "obj_train_data/a.txt": LINE,
        },
        ["train"],
    ),
    "Label Studio's YOLO with its own class numbers": (
        {
            "classes.txt": "claw hammer\nsaw\n",
            "notes.json": {"categories": [{"id": 1, "name": "claw hammer"}]},
            "images/a.jpg": IMAGE,
            "labels/a.txt": LINE,
        },
        [None],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_gives_its_boxes_and_splits(tmp_path, layout):
    contents, splits = LAYOUTS[layout]
    dataset = boxed.read(write(tmp_path / "test", contents))
    assert found(dataset) == [(split, "claw hammer", BOX) for split in splits]
    assert len({image.path for image in dataset.images}) == len(splits)
    assert dataset.skipped == []


@pytest.mark.parametrize(
    ("layout", "file"),
    [
        ("Roboflow's COCO", "test/_annotations.coco.json"),
        ("CVAT's COCO", "annotations/instances_default.json"),
        ("Roboflow's YOLO", "data.yaml"),
        ("CVAT's YOLO 1.1", "obj.data"),
    ],
)
def test_the_describing_file_can_be_given_instead_of_the_folder(
    tmp_path, monkeypatch, layout, file
):
    path = write(tmp_path, LAYOUTS[layout][0]) / file
    monkeypatch.chdir(path.parent)
    for given in (path, path.relative_to(path.parent)):
        [image] = boxed.read(given).to_teach()
        assert image.path.is_file() and image.objects == [("claw hammer", pytest.approx(BOX))]


def test_absolute_names_inside_the_data_set_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(yolo(tmp_path, LINE, f"names: [a, b]\ntrain: {tmp_path}/images"))
    assert found(boxed.read(tmp_path.relative_to(tmp_path))) == [("train", "b", BOX)]


def test_teaching_takes_the_train_split_or_else_all_but_test(tmp_path):
    all_images = [boxed.BoxedImage(tmp_path, s, []) for s in ("train", "valid", "test", None)]
    assert boxed.BoxedDataset(all_images, []).to_teach() == all_images[:1]
    assert boxed.BoxedDataset(all_images[1:], []).to_teach() == all_images[1::2]


def test_class_folders_and_other_files_are_no_data_set_with_boxes(tmp_path):
    others = {"classes.txt": "cat", "info.json": {"images": 1}, "camera.yaml": "%YAML:1.0\nfx: ["}
    write(tmp_path, {"train/cat/a.jpg": IMAGE, "test/cat/a.jpg": IMAGE} | others)
    for name in ("", "train", "train/cat/a.jpg", "missing", "missing.json", *others):
        assert boxed.read(tmp_path / name) is None


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff1.0\t0.3  0.5 0.4 6e-1\r\n\r\n",
        "1 0.3 0.5 0.4 0.6 0.93",
        "1 0.3 0.5 0.4 0.6 17",
        "1 0.1 0.2 0.5 0.3 0.2 0.8",
        "1 0.1 0.3 0.4 0.2 0.5 0.7 0.2 0.8",
        "1 0.1 0.3 0.4 0.2 0.5 0.7 0.2 0.8 0.93",
    ],
)
def test_confidences_polygons_and_oriented_boxes_give_the_enclosing_box(tmp_path, line):
    assert found(boxed.read(yolo(tmp_path, line))) == [("train", "claw hammer", BOX)]


def test_keypoints_are_not_a_polygon_and_a_name_is_always_text(tmp_path):
    config = "names: [007, no]\ntrain: images\nkpt_shape: [2, 2]"
    dataset = boxed.read(yolo(tmp_path, "1 0.3 0.5 0.4 0.6 0.3 0.3 0.4 0.4", config))
    assert found(dataset) == [("train", "no", BOX)]


def test_an_empty_or_missing_label_file_means_no_objects(tmp_path):
    write(yolo(tmp_path, LINE), {"images/b.jpg": IMAGE, "labels/b.txt": "", "images/c.jpg": IMAGE})
    dataset = boxed.read(tmp_path)
    assert [len(image.objects) for image in dataset.images] == [1, 0, 0]
    assert dataset.skipped == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.3 0.5 0.4 0.6", "class 2 has no name"),
        ("1 30 25 40 30", "40 is not a fraction"),
        ("1 0,3 0,5 0,4 0,6", "decimal points"),
        ("1 0.3 0.5", "is not a box"),
        ("1 0.3 0.5 -0.4 0.6", "must be positive"),
        ("1 nan 0.5 0.4 0.6", "not a finite number"),
        ("1 1.5 0.5 0.4 0.6", "no area inside"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_kept(tmp_path, line, cause):
    dataset = boxed.read(yolo(tmp_path, f"{LINE}\n{line}"))
    assert found(dataset) == [("train", "claw hammer", BOX)]
    [message] = dataset.skipped
    assert "a.txt, line 3: " in message and cause in message


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({"category_id": 5}, "no category"),
        ({"image_id": 5}, "no image"),
        ({"bbox": [1, 2, 3]}, "x, y, width and height"),
        ({"bbox": [0.1, 0.2, 0.4, 0.6]}, "in fractions"),
        ({"bbox": "wide"}, "$.bbox"),
        ({"bbox": [], "segmentation": {"counts": "x"}}, "neither"),
    ],
)
def test_a_bad_annotation_is_named_and_the_others_are_kept(tmp_path, annotation, cause):
    document = coco(annotations=[{}, annotation])
    dataset = boxed.read(write(tmp_path, {"result.json": document, "a.jpg": IMAGE}))
    assert found(dataset) == [(None, "claw hammer", BOX)]
    [message] = dataset.skipped
    assert "result.json, annotations[1]: " in message and cause in message


@pytest.mark.parametrize(
    "document",
    [
        coco(annotations=[{"bbox": ["10", "10", "40.0", "30"], "image_id": "0"}]),
        coco(annotations=[{"bbox": [], "segmentation": [[10, 10, 50, 20, 30, 40]]}]),
        coco(annotations=[{"bbox": [15, 5, 30, 40], "attributes": {"rotation": 90}}]),
        coco(annotations=[{"bbox": [40, 40, 160, 120]}], size=(400, 200)),  # resized since
    ],
)
def test_other_forms_of_a_coco_box(tmp_path, document):
    dataset = boxed.read(write(tmp_path, {"labels.json": document, "a.jpg": IMAGE}))
    assert found(dataset) == [(None, "claw hammer", BOX)]


def test_a_crowd_is_not_an_object(tmp_path):
    document = coco(annotations=[{"iscrowd": 0}, {"iscrowd": 1, "bbox": [0, 0, 200, 50]}])
    [image] = boxed.read(write(tmp_path, {"result.json": document, "a.jpg": IMAGE})).images
    assert len(image.objects) == 1 and image.crowds == [("claw hammer", (0, 0, 1, 1))]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("tool", ["upright", "stored", "Label Studio"])
def test_a_box_stays_on_its_object_in_a_rotated_photo(tmp_path, orientation, tool):
    pixels = np.zeros((50, 100, 3), np.uint8)
    pixels[5:25, 10:50] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    rows, columns = np.nonzero(images.decode(tmp_path / "a.png", "a")[..., 0])
    x0, y0, x1, y1 = map(int, (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))
    bbox = [10, 5, 40, 20] if tool == "stored" else [x0, y0, x1 - x0, y1 - y0]
    size = (50, 100) if tool == "upright" else (100, 50)
    write(tmp_path, {"x.json": coco("a.png", [{"bbox": bbox}], size, info={"contributor": tool})})
    expected = (x0 / 50, y0 / 100, x1 / 50, y1 / 100)
    assert found(boxed.read(tmp_path)) == [(None, "claw hammer", expected)]


@pytest.mark.parametrize("name", ["../private.jpg", "{}/private.jpg", "link.jpg"])
def test_a_name_cannot_lead_outside_the_data_set(tmp_path, name):
    name = name.format(write(tmp_path, {"private.jpg": IMAGE, "private.txt": LINE}))
    listing = {"data.yaml": "names: [a, b]\ntrain: train.txt", "train.txt": name, "link.txt": LINE}
    for folder, contents in {"coco": {"result.json": coco(name)}, "yolo": listing}.items():
        (write(tmp_path / folder, contents) / "link.jpg").symlink_to(tmp_path / "private.jpg")
        with pytest.raises(OwclError, match="leads outside the data set"):
            boxed.read(tmp_path / folder)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"train/_annotations.coco.json": '{"images": [\n{'}, "not valid COCO.*line 2"),
        ({"result.json": coco()}, "export it with its images"),
        ({"result.json": coco(), "a.jpg": "text"}, "a.jpg is not an image"),
        ({"result.json": coco(size=(50, 100)), "a.jpg": IMAGE}, "rotated after it was labelled"),
        ({"result.json": coco(images=coco()["images"] * 2)}, "id 0 is used twice"),
        ({"data.yaml": "train: a\nnames: [a\nnc: 1"}, "data.yaml, line 3 is not valid YAML"),
        ({"data.yaml": "names: saw"}, "must be a list"),
        ({"data.yaml": "nc: 2\nnames: [saw]"}, "`nc` is 2"),
        ({"data.yaml": "names: [saw]\ntrain: gone"}, "'gone' is not in the data set"),
        ({"classes.txt": NAMES, "labels/a.txt": LINE}, "with its images"),
        ({"train/images/a.jpg": IMAGE, "train/labels/a.txt": LINE}, "no class names"),
    ],
)
def test_an_unusable_data_set_is_refused_with_its_cause(tmp_path, contents, cause):
    with pytest.raises(OwclError, match=cause):
        boxed.read(write(tmp_path, contents))
