"""`owcl share` and `owcl import`."""

import io
import json
import zipfile

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.storage.class_folders import folder_names
from owcl_stream.storage.shared_file import SharedFile
from tests.things import view, views
from tests.tiny import WIDTH


@pytest.fixture
def taught(recognizer):
    recognizer.teach("red", views("red")), recognizer.teach("../Grün", views("green"))
    recognizer.ignore(views("blue")), recognizer.adapt(views("pink", 20) + views("cyan", 20))
    return recognizer


def sample_counts(recognizer):
    return {entry.name: entry.samples for entry in recognizer.classes()}


def test_a_file_gives_another_robot_the_same_head_and_only_once(owcl, taught, tmp_path):
    file, there = tmp_path / "all.owcl", ["--state", tmp_path / "there"]
    assert [row["samples"] for row in owcl("share", file)] == [6, 6, 6, 40]
    assert "exists" in owcl.refuses("share", file)
    owcl("import", file, *there)
    other = Recognizer(tmp_path / "there")
    for name in ("red", "green", "blue", "yellow"):
        ours, theirs = (robot.classify(view(name, 99)) for robot in (taught, other))
        assert (theirs.status, theirs.label) == (ours.status, ours.label)
        assert theirs.score == pytest.approx(ours.score, abs=1e-6)
    other.rename("red", "ruby")
    before = other.status()
    assert "here already" in owcl.run("import", file, *there).stderr
    assert other.status() == before
    other.undo(other.history()[0].id)
    assert (sample_counts(other), other.status().scene_samples) == ({}, 0)


def test_another_bundle_embeds_the_images_and_reports_samples_without_one(
    owcl, taught, other_bundle, tmp_path
):
    taught.teach("red", embeddings=[[1.0] * WIDTH])
    owcl("share", file := tmp_path / "red.owcl", "--class", "RED")
    done = owcl.run(
        "import", file, "--state", tmp_path / "b", "--model", other_bundle.folder, status=3
    )
    assert "1 sample in" in done.stderr
    other = Recognizer(tmp_path / "b")
    assert sample_counts(other) == {"red": 6}
    assert other.classify(view("red", 99)).label == "red"
    owcl("share", bare := tmp_path / "bare.owcl", "--no-images")
    assert not [name for name in zipfile.ZipFile(bare).namelist() if name.endswith(".jpg")]


def test_class_folders_can_be_taught_again(owcl, taught, tmp_path):
    owcl("share", folder := tmp_path / "out" / "classes", "--folders")
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 12
    owcl("teach", folder, "--state", tmp_path / "there")
    assert sample_counts(Recognizer(tmp_path / "there")) == {"red": 6, "../Grün": 6}


def test_folder_names_are_safe_and_distinct():
    names = [
        "a/b",
        "a_b",
        "A:B",
        "..",
        ".",
        "NUL.txt",
        "__MACOSX",
        "dot.",
        "😀" * 100,
        "😀" * 99,
        "mug",
    ]
    found = folder_names(names)
    assert [found[name] for name in names[:8]] == [
        *("a_b (2)", "a_b", "A_B (3)", "_._", "_", "_NUL.txt", "___MACOSX", "dot_")
    ]
    assert len(set(found.values())) == len(names)
    assert max(len(name.encode()) for name in found.values()) < 256


def test_a_file_that_is_damaged_or_newer_is_refused(owcl, taught, tmp_path):
    owcl("share", file := tmp_path / "all.owcl")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:5000] + b"rot" + whole[5003:]):
        file.write_bytes(damaged)
        with pytest.raises(OwclError, match="is damaged"):
            SharedFile(file)
    assert "is damaged" in owcl.refuses("import", file, "--state", tmp_path / "there")
    assert not (tmp_path / "there").exists()
    with zipfile.ZipFile(io.BytesIO(whole)) as good, zipfile.ZipFile(file, "w") as short:
        last = [name for name in good.namelist() if name.endswith(".f32")][-1]
        for name in good.namelist():
            short.writestr(name, good.read(name)[: 8 if name == last else None])
    with pytest.raises(OwclError, match=r"is damaged.*2 numbers"):
        SharedFile(file)
    with zipfile.ZipFile(file, "w") as newer:
        newer.writestr("owcl-classes.json", json.dumps({"format": 2}))
    with pytest.raises(OwclError, match="upgrade owcl"):
        SharedFile(file)
