"""Evaluation reads what teaching reads, and tests on a split that was not taught."""

import shutil

import numpy as np
import pytest

from owcl_calibration.datasets import layouts
from tests.things import save, view


@pytest.mark.parametrize(
    ("splits", "trained", "tested"),
    [
        (["Training", "Validation", "Testing"], 0, 2),
        (["train", "val"], 0, 1),
        (["valid", "test"], 0, 1),
    ],
)
def test_splits_are_read_from_folders_a_csv_and_a_zip(tmp_path, splits, trained, tested):
    rows = ["file,label,split", "gone.png,red,train"]
    for number, split in enumerate(splits):
        save(tmp_path / "folders" / split / "red" / "a.png", view("red", number))
        save(tmp_path / "table" / "images" / f"{number}.png", view("red", number))
        rows.append(f"{number}.png,red,{split}")
    (tmp_path / "table" / "labels.csv").write_text("\n".join(rows))
    for name in ("folders", "table"):
        shutil.make_archive(tmp_path / name, "zip", tmp_path, name)
        for path in (tmp_path / name, tmp_path / f"{name}.zip"):
            pictures = layouts.load(path, 0, skipped=(skipped := []))
            assert [(one.label, one.is_test) for one in pictures] == [("red", False), ("red", True)]
            expected = [view("red", trained), view("red", tested)]
            assert np.array_equal([picture.image() for picture in pictures], expected)
            assert len(skipped) == (name == "table")
