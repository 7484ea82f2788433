"""`owcl teach` on data sets as people keep them."""

import shutil

from owcl_stream import Recognizer
from tests.things import save, save_folder, view, views


def test_a_zip_of_splits_a_csv_and_a_dangling_link_teach_their_classes(owcl, state, tmp_path):
    for split, first in (("Training", 0), ("val", 10), ("test", 20)):
        for name in ("red", "green"):
            save_folder(tmp_path / "set" / split / name, views(name, 3, first))
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    save_folder(tmp_path / "table" / "images", views("blue", 2))
    (tmp_path / "table" / "labels.csv").write_text("file;label\n0.png;blue\n1.png;Blue\n")
    save_folder(tmp_path / "links" / "pink", views("pink", 2))
    save(tmp_path / "links" / "Unknown" / "a.png", view("yellow"))
    (tmp_path / "links" / "pink" / "00.png").symlink_to("nowhere.png")

    (receipt,) = owcl("teach", archive, tmp_path / "table", tmp_path / "links", status=3)
    (skipped,) = receipt["skipped"]
    assert "00.png cannot be read: it is a link to nowhere.png" in skipped
    taught = {info.name: info.samples for info in Recognizer(state).classes()}
    assert taught == {"red": 3, "green": 3, "blue": 2, "pink": 2}
    assert receipt["samples"] == 11
    predictions = owcl("classify", f"{archive}/set/Training")
    assert [prediction["label"] for prediction in predictions] == ["green"] * 3 + ["red"] * 3


def test_boxes_around_whole_images_teach_a_state_of_whole_frames(owcl, state, tmp_path):
    save_folder(tmp_path / "set" / "images", views("red", 2))
    rows = "file,label,xmin,ymin,xmax,ymax\n0.png,red,0,0,64,64\n1.png,red,0,0,64,{}"
    (tmp_path / "set" / "a.csv").write_text(rows.format(40))
    assert "judges whole frames" in owcl.refuses("teach", tmp_path / "set")
    (tmp_path / "set" / "a.csv").write_text(rows.format(64))
    owcl("teach", tmp_path / "set")
    assert Recognizer(state).classify(view("red")).label == "red"
