"""Class folders, splits and CSV files, zipped or not, through the reader of `teach` and `eval`."""

import csv
import io
import json
import shutil
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.domain import labels
from owcl_stream.sources import images
from owcl_stream.sources.datasets import reader
from owcl_stream.sources.files import Files
from tests.things import save_core50, view

PNG = images.encode(view("red")[:50, :, :].repeat(2, 1)[:, :100], lossless=True)  # 100 × 50
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def write(root, contents):
    """`contents` has the text of each file, or None for an image. A root may be a zip."""
    encoded = {
        name: PNG if content is None else content.encode() if isinstance(content, str) else content
        for name, content in contents.items()
    }
    if root.suffix == ".zip":
        with zipfile.ZipFile(root, "w") as archive:
            for name, content in encoded.items():
                archive.writestr(name, content)
    else:
        for name, content in encoded.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
    return root


def pictures(*names):
    return dict.fromkeys(names)


def found(dataset):
    return sorted((file.path.stem, file.label, file.split) for file in dataset.files)


@pytest.fixture(params=["folder", "zip", "zip from macOS"])
def read(request, tmp_path):
    def read(contents):
        if request.param == "zip from macOS":
            forks = {f"__MACOSX/top/._{name.replace('/', '')}": "fork" for name in contents}
            contents = {f"top/{name}": content for name, content in contents.items()} | forks
        root = tmp_path / ("set" if request.param == "folder" else "set.zip")
        return reader.read(write(root, contents))

    return read


@pytest.mark.parametrize(
    "names",
    [
        ("train", "valid", "test"),
        ("Training", "Validation", "Testing"),
        ("training_set", "val-set", "Test Set"),
        ("TrainData", "dev", "testset"),
        ("train2017", "val2017", "test2017"),
        ("tools_train", "tools_eval", "tools_test"),
        ("seg_train/seg_train", "val/images", "seg_test/seg_test"),
        ("data/train", "data/val", "data/test"),
        ("archive/fruit/train", "archive/fruit/val", "archive/fruit/test"),
    ],
)
def test_splits_are_not_classes(read, names):
    dataset = read(
        pictures(*(f"{name}/{label}/{n}.png" for n, name in enumerate(names) for label in "ab"))
    )
    splits = enumerate(["train", "valid", "test"])
    assert found(dataset) == [(str(n), label, split) for n, split in splits for label in "ab"]
    assert [file.split for file in dataset.to_teach()] == ["train"] * 2


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["car/1.png", "train/2.png", "test/3.png"], ["car", "train", "test"]),
        (["toy train/day1/1.png", "test tube/day1/2.png"], ["toy train", "test tube"]),
        (["train/1.png"], ["train"]),
        (["mugs/1.png", "pictures/2.png", "notes.txt"], ["mugs", "pictures"]),
        (["train/a/1.png", "test/2.png", "more/3.png"], ["a"]),
        (["images/a/1.png", "images/b/2.png", "meta/notes.txt"], ["a", "b"]),
    ],
)
def test_a_class_may_be_called_like_a_split(read, names, classes):
    assert [label for _, label, _ in found(read(pictures(*names)))] == classes


def test_a_sole_class_may_have_subfolders(tmp_path):
    dataset = reader.read(write(tmp_path, pictures("mug/day1/1.png", "mug/day2/2.png")))
    assert {file.label for file in dataset.files} == {"mug"}


def test_exact_labels_are_read_from_a_zip_too(read):
    names = {"class-names.csv": "folder,label\ntrain,train\na_b,a/b"}
    dataset = read(pictures("train/x/1.png", "a_b/2.png") | names)
    assert found(dataset) == [("1", "train", None), ("2", "a/b", None)]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n1.png,café\n2.png,saw\n",
        "\ufeffLabel;Image Name\r\ncafé;1.PNG\r\n;\r\nsaw;2.png",
        "sep=;\nfile;label\n1.png;café\n2.png;saw",
        "filename\tclass\n1.png\tcafé\n2.png\tsaw\n".encode("utf-16"),
        "1.png,café\n2.png,saw",
        "café,images/1.png\nsaw,images/2.png",
        "id,breed\n1,café\n2,saw",
        ",id,sort\n1,2,saw\n2,1,café",  # pandas's index also looks like the files' names
        "My tools,\n\nDatei,Klasse\n1.png,café\n2.png,saw",
        "path, class_id, class_name, width\nC:\\me\\images\\1.png, 0, café, 9\n./2.png, 1, saw, 9",
        "filename, café, saw\n1.png, 1, 0\n2.png, 0, 1",
        'annotator,choice,id,image\n1,"café",2,/data/upload/3/1.png\n1,saw,1,/data/upload/3/2.png',
    ],
)
def test_a_csv_gives_each_images_label(read, text, caplog):
    dataset = read(pictures("images/1.png", "images/2.png") | {"labels.csv": text})
    assert found(dataset) == [("1", "café", None), ("2", "saw", None)]
    assert dataset.skipped == caplog.messages == []


@pytest.mark.parametrize(
    "contents",
    [
        pictures("1.png", "2.png") | {"a.csv": "file,label,split\n1.png,a,Train\n2.png,b,test"},
        pictures("x/1.png", "x/2.png")
        | {"labels.csv": "TRAIN,gs://b/1.png,a\nTEST,gs://b/2.png,b"},
        pictures("train_images/1.png", "test_images/1.png", "test_images/2.png")
        | {"train.csv": "id,label\n1,a", "test.csv": "id,label\n2,b"}
        | {"sample_submission.csv": "id,label\n2,x"},
        pictures("train/1.png", "test/2.png")
        | {"train/_classes.csv": "filename, a, b\n1.png, 1, 0"}
        | {"test/_classes.csv": "filename, a, b\n2.png, 0, 1"},
        pictures("train/1.png", "test/2.png") | {"labels.tsv": "1.png\ta\n2.png\tb"},
    ],
)
def test_a_csv_data_set_has_its_splits(read, contents):
    assert found(read(contents)) == [("1", "a", "train"), ("2", "b", "test")]


def test_a_label_of_0_or_1_beside_another_flag_is_the_label(read):
    text = "file,label,is_valid\n1.png,0,False\n2.png,1,False"
    dataset = read(pictures("1.png", "2.png") | {"labels.csv": text})
    assert found(dataset) == [("1", "0", None), ("2", "1", None)]


def test_a_csv_may_be_given_itself_and_one_about_something_else_changes_nothing(tmp_path):
    others = {"dates.csv": "file,date\n1.png,May", "prices.csv": b"caf\xe9,3"}
    write(tmp_path, pictures("mug/1.png") | others)
    assert found(reader.read(tmp_path)) == [("1", "mug", None)]
    assert found(reader.read(tmp_path / "dates.csv")) == [("1", "May", None)]


def test_a_list_of_the_classes_does_not_label_the_files_that_have_its_numbers(read):
    classes = {"labels.csv": "id,label\n0,mug\n1,saw"}
    dataset = read(pictures("mug/0.png", "mug/1.png", "saw/2.png") | classes)
    assert [label for _, label, _ in found(dataset)] == ["mug", "mug", "saw"]


def test_a_bad_row_is_named_and_the_others_are_kept(read, caplog):
    rows = "1.png,a\n9.png,a\n2.png,\n3.png,a\n3.png,b\n4.png,a\nx/1.png,b"
    names = pictures("images/1.png", "images/2.png", "images/3.png", "x/4.png", "y/4.png")
    dataset = read(names | {"labels.csv": f"file,label\n{rows}"})
    assert found(dataset) == [("1", "a", None)]
    causes = [
        "3: '9.png' is not in",
        "4: the label is empty",
        "7: '4.png' may be",
        "8: 'x/1.png' is not",
    ]
    for cause, message in zip([*causes, "6: "], dataset.skipped, strict=True):
        assert f"labels.csv, line {cause}" in message
    assert "2.png has no label, like 2 other files" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n1.png,200,100,saw,20,20,100,80",
        "file;label;xmin;ymin;xmax;ymax\n1.png;saw;0,1;0,200;0,5;0,8",
        "image,x1,y1,x2,y2,label\n1.png,10,10,50,40,saw",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\nsaw,10,10,40,30,1.png",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\n1,saw,0.1,0.5,0.2,0.8",
    ],
)
def test_a_csv_may_have_boxes(read, text):
    (image,) = read({"train/1.png": None, "train/_annotations.csv": text}).images
    assert (image.split, image.objects) == ("train", [("saw", (0.1, 0.2, 0.5, 0.8))])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"labels.csv": "file,colour,shape\n1.png,red,round"}, "columns 'colour', 'shape'; call"),
        ({"labels.csv": "file\n1.png"}, "no column of labels"),
        ({"labels.csv": "file,label\n1.png,mug, red"}, "line 2: it has more cells than the"),
        ({"data.csv": "timestamp,filename\n1403636579,1.png"}, "no column of labels"),
        ({"labels.csv": "file,label\n7.png,a"}, "line 2: '7.png' is not in the data set"),
        ({"labels.csv": "file,label,x,y,w,h\n1.png,a,1,2,3,4"}, "'x' does not say where its box"),
        ({"labels.csv": b"file,label\n1.png,caf\xe9"}, "save it as UTF-8"),
        ({"labels.csv": 'file,label\n1.png,"a\n1.png,b'}, "close its quote"),
        ({"labels.csv": "file,width,height\n1.png,640,640"}, "no column of labels"),
        ({"labels.csv": "file,label,split\n1.png,a,x\n7.png,a,test"}, "line 2: 'x' is no split"),
        ({"masks/1.png": None}, "images is no class"),
        ({"labels.xlsx": "PK"}, "images is no class, and .*labels.xlsx holds no labels"),
        ({"Annotations/1.xml": "<a/>"}, "images is no class"),
    ],
)
def test_unclear_labels_are_refused_with_the_cause(read, contents, cause):
    with pytest.raises(OwclError, match=cause):
        read(pictures("images/1.png") | contents)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["train/1.png", "test/2.png"], "split into test and train, but has no class subfolders"),
        (["train/steam/1.png", "car/2.png"], "may be a split, or a class"),
        (["v1/train/a/1.png", "v1/test/a/2.png", "b/3.png"], "v1 may be a data set with splits"),
        (["images/1.png"], "images is no class, and there are no labels"),
        (["train/images/1.png", "test/images/2.png"], "images is no class"),
        (["train/images/1.png", "train/masks/1.png", "val/images/2.png"], "masks holds no labels"),
    ],
)
def test_unclear_folders_are_refused_with_the_cause(read, names, cause):
    with pytest.raises(OwclError, match=cause):
        read(pictures(*names))


@pytest.mark.parametrize(("kind", "name"), [("tar", "a.tar"), ("gztar", "a.tgz"), ("zip", "a")])
def test_another_archive_is_not_played_as_a_video(tmp_path, kind, name):
    folder = write(tmp_path / "set", {"mug/1.jpg": images.encode(view("red"))})
    shutil.move(shutil.make_archive(folder, kind, folder), tmp_path / name)
    for open_it in (Files, reader.read):
        with pytest.raises(OwclError, match=r"is an archive.*unpack it"):
            open_it(tmp_path / name)


def test_core50_teaches_its_objects_and_not_its_sessions(tmp_path):
    root = save_core50(tmp_path / "core50", frames=1)
    for path in (root, root.with_suffix(".zip")):
        shutil.make_archive(root, "zip", tmp_path, root.name)
        names = [file.label for file in reader.read(path).files]
        assert names == ["cup1", "cup2", "can1", "can2", "pen1", "pen2"] * 3


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def layouts(names, delimiter):
    """One image for each name, with a box on it where the format has boxes."""
    numbers, files = range(len(names)), pictures(*(f"images/{n}.png" for n in range(len(names))))
    rows = [("file", "label"), *((f"{n}.png", names[n]) for n in numbers)]
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in numbers],
        "categories": [{"id": n, "name": names[n]} for n in numbers],
        "annotations": [{"image_id": n, "category_id": n, "bbox": [0, 0, 50, 25]} for n in numbers],
    }
    return {
        "csv": files | {"labels.csv": as_csv(rows, delimiter)},
        "coco": files | {"result.json": json.dumps(coco)},
        "yolo": files
        | {"data.yaml": f"train: images\nnames: {json.dumps(names, ensure_ascii=False)}"}
        | {f"labels/{n}.txt": f"{n} 0.25 0.25 0.5 0.5" for n in numbers},
        "folders": pictures(
            *(f"{s}/{names[n]}/{n}.png" for n in numbers for s in ("train", "val"))
        ),
    }


def taught(dataset):
    if hasattr(dataset, "files"):
        return sorted((file.path.stem, file.label) for file in dataset.to_teach())
    return sorted((i.path.stem, label) for i in dataset.to_teach() for label, _ in i.objects)


WORDS = st.sampled_from(["train", "test", "images", "label", "file", "0", "1", "no", "1.png"])
TEXT = st.text("ab É水1,;|\"'#=-_", min_size=1, max_size=8).filter(str.strip).map(labels.clean)
NAMES = st.lists(WORDS | TEXT, min_size=2, max_size=4, unique_by=labels.key)
KINDS = st.sampled_from(["csv", "coco", "yolo", "folders"])


@SEEDED
@given(NAMES, st.sampled_from(",;\t|"), st.sampled_from(["set", "set.zip"]), st.booleans())
def test_every_format_gives_the_same_labels(tmp_path_factory, names, delimiter, root, is_wrapped):
    for contents in layouts(names, delimiter).values():
        contents = {"export/" * is_wrapped + name: content for name, content in contents.items()}
        dataset = reader.read(write(tmp_path_factory.mktemp("set") / root, contents))
        assert taught(dataset) == [(str(number), name) for number, name in enumerate(names)]
        assert dataset.skipped == []


@settings(SEEDED, max_examples=250)
@given(KINDS, st.booleans(), st.randoms(use_true_random=False), st.binary(max_size=3))
def test_any_damage_gives_a_data_set_or_a_message(tmp_path_factory, kind, in_zip, random, junk):
    root = tmp_path_factory.mktemp("set") / ("set.zip" if in_zip else "set")
    write(root, contents := layouts(["mug", "saw"], ",")[kind])
    texts = [name for name, content in contents.items() if content] or list(contents)
    content = bytearray((file := root if in_zip else root / random.choice(texts)).read_bytes())
    start = random.randrange(len(content) // 2 if in_zip else 0, len(content))
    content[start : start + (len(junk) if in_zip else random.randrange(4))] = junk
    file.write_bytes(content)
    with suppress(OwclError):
        dataset = reader.read(root)
        assert dataset is None or all(label == labels.clean(label) for _, label in taught(dataset))
