"""Reading data sets, and embedding each image once."""

import pickle
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import cache
from owcl_calibration.evaluation.embedded import embed
from owcl_stream import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from tests.calibration import cifar
from tests.things import save, save_core50, save_folder, save_video, view, views


@pytest.mark.parametrize("version", ["binary", "python"])
def test_cifar100_is_read_packed_or_not(tmp_path, version):
    archive, (labels, images) = cifar.cifar_archive(tmp_path, version), cifar.half("test")
    for root in (archive, tmp_path / f"cifar-100-{version}", tmp_path):
        pictures = layouts.load(root, seed=0)
        test = [picture for picture in pictures if picture.is_test]
        assert len(pictures) - len(test) == 48
        assert [picture.label for picture in test] == [cifar.NAMES[label] for label in labels]
        assert np.array_equal([picture.image() for picture in test], images)


def test_a_pickle_cannot_run_anything(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    cifar.cifar_archive(tmp_path, "python")
    (tmp_path / "cifar-100-python" / "test").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(OwclError, match=r"refers to .*'open'.*no array"):
        layouts.load(tmp_path / "cifar-100-python", seed=0)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("version", "file"),
    [
        ("binary", "cifar-100-binary.tar.gz"),
        ("binary", "cifar-100-binary/train.bin"),
        ("binary", "cifar-100-binary/fine_label_names.txt"),
        ("python", "cifar-100-python/train"),
    ],
)
def test_cifar100_cut_short_is_refused(tmp_path, version, file):
    cifar.cifar_archive(tmp_path, version)
    content = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(content[: len(content) // 2 - 1])
    with pytest.raises(OwclError, match=r"is not CIFAR-100 as published \(.*\); get it again"):
        layouts.load(tmp_path / file.split("/")[0], seed=0)


def test_core50_is_split_by_session_as_the_paper_or_a_replay_does(tmp_path):
    def sessions(root, *named):
        pictures = layouts.load(root, 0, "category", *named)
        assert {picture.label for picture in pictures} == {"cup", "can", "pen"}
        return [
            {picture.take[0] for picture in pictures if picture.is_test == side}
            for side in (False, True)
        ]

    root = save_core50(tmp_path / "core50", frames=1)
    assert sessions(root) == [{1, 2}, {3}]
    for session in range(4, 11):
        shutil.copytree(root / "s1", root / f"s{session}")
    shutil.make_archive(root, "zip", root.parent, root.name)
    assert sessions(root.with_suffix(".zip")) == [{1, 2, 3, 4}, {10}]
    assert sessions(root, [2], [8]) == [{2}, {8}]


def test_a_plain_folder_is_split_by_the_seed(tmp_path, caplog):
    for name in ("red", "green"):
        save_folder(tmp_path / name, views(name, 12))
    save_video(tmp_path / "red" / "video.mp4", views("red"))

    def test(seed):
        return [
            (picture.label, picture.name)
            for picture in layouts.load(tmp_path, seed)
            if picture.is_test
        ]

    assert Counter(label for label, _ in test(0)) == {"red": 4, "green": 4}
    assert test(0) == test(0) != test(1)
    assert len(test(None)) == 24
    assert "video.mp4 is a video" in caplog.text


def test_names_that_differ_in_case_are_one_class(tmp_path):
    save(tmp_path / "Train" / "Red cup" / "a.png", view("red"))
    save(tmp_path / "test" / "red  CUP" / "a.png", view("red", 1))
    found = [(picture.label, picture.is_test) for picture in layouts.load(tmp_path, 0)]
    assert found == [("Red cup", False), ("Red cup", True)]


def test_a_path_that_is_not_a_data_set_is_refused(tmp_path):
    with pytest.raises(OwclError, match="is no data set"):
        layouts.load(save(tmp_path / "a.png", view("red")), 0)
    with pytest.raises(OwclError, match="no subfolder of images"):
        layouts.load(tmp_path, 0)


class Counting(Encoder):
    embedded = 0

    def embed(self, crops):
        self.embedded += len(crops)
        return super().embed(crops)


@pytest.fixture
def encoder(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    encoder = Counting(bundle, "cpu")
    encoder.batch_size = 2
    return encoder


@pytest.fixture
def pictures(tmp_path):
    return layouts.load(save_folder(tmp_path / "data" / "red", views("red", 20)).parent, None)


def test_an_image_is_embedded_once_for_each_model(encoder, other_bundle, pictures, tmp_path):
    first, _ = embed("data", pictures, encoder)
    save(tmp_path / "data" / "red" / "0.png", view("blue"))
    shutil.move(tmp_path / "data", tmp_path / "moved")
    second, _ = embed("moved", moved := layouts.load(tmp_path / "moved", None), encoder)
    assert encoder.embedded == 21
    assert np.array_equal(second.embeddings[1:], first.embeddings[1:])
    assert np.allclose(second.embeddings[0], encoder.embed([crop(view("blue"), encoder.size)]))
    embed("moved", moved, other := Counting(other_bundle, "cpu"))
    assert other.embedded == 20


def test_an_interrupted_run_keeps_what_it_has_embedded(encoder, pictures):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed("data", [*pictures[:17], replace(pictures[17], read=interrupt)], encoder)
    assert encoder.embedded == 16
    embed("data", pictures, encoder)
    assert encoder.embedded == 20


@pytest.mark.parametrize("damage", ["header", "cut", "row"])
def test_a_damaged_cache_is_rebuilt(encoder, pictures, damage):
    good, _ = embed("data", pictures, encoder)
    file = cache.path(encoder.bundle, encoder.precision)
    if damage == "row":
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE embeddings SET embedding = zeroblob(length(embedding))")
    else:
        file.write_bytes(b"junk" * 2000 if damage == "header" else file.read_bytes()[:8192])
    for _ in range(2):
        assert np.array_equal(embed("data", pictures, encoder)[0].embeddings, good.embeddings)
    assert encoder.embedded == 40


def test_a_damaged_image_is_reported_and_skipped(encoder, pictures, tmp_path):
    (tmp_path / "data" / "red" / "3.png").unlink()
    (tmp_path / "data" / "red" / "19.png").write_bytes(b"")
    data, skipped = embed("data", pictures, encoder)
    assert len(data.pictures) == len(data.embeddings) == 18
    assert ["3.png cannot" in skipped[0], "19.png cannot" in skipped[1]] == [True, True]
