import shutil
from pathlib import Path

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.sources import photos
from owcl_stream.sources.core50 import Core50
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.spec import SourceSpec, open_source
from tests.things import save, save_core50, save_video, view, views


def frames(where):
    return list(open_source(SourceSpec(str(where))).frames())


def test_a_folder_plays_in_natural_order_without_system_files(tmp_path):
    names = ["f1.png", "F2.JPG", "f10.png", "the café/9.png", "the café/10.png"]
    for name in names:
        save(tmp_path / name, view("red"))
    (tmp_path / "__MACOSX").mkdir()
    for junk in (".DS_Store", "._f1.jpg", "Thumbs.db", "notes.txt", "__MACOSX/f1.png"):
        (tmp_path / junk).write_text("junk")
    (tmp_path / "the café" / "up").symlink_to(tmp_path / "the café")
    assert [frame.file for frame in frames(tmp_path)] == [str(tmp_path / name) for name in names]


@pytest.mark.parametrize("turns", [0, 1, 2, -1])
def test_a_phone_video_plays_upright(tmp_path, turns):
    upright = photos.photo("cat")[:288, :432]
    stored = np.ascontiguousarray(np.rot90(upright, -turns))
    found = frames(save_video(tmp_path / "12:30 é.MOV", [stored] * 3, rotation=90 * turns))
    assert len(found) == 3
    assert np.abs(found[0].image.astype(int) - upright).mean() < 5


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_camcorders_wide_pixels_are_made_square(tmp_path, name):
    shown = photos.photo("cat")[:288, :448]
    save_video(tmp_path / name, [np.ascontiguousarray(shown[:, ::2])] * 3, pixel_aspect=2)
    assert np.abs(frames(tmp_path)[0].image.astype(int) - shown).mean() < 6


def test_a_damaged_file_is_reported_and_the_rest_are_played(tmp_path):
    (tmp_path / "1.jpg").write_text("damaged")
    (tmp_path / "2.mp4").write_text("damaged")
    save_video(tmp_path / "3.mp4", views("red", 4))
    first, second, *rest = frames(tmp_path)
    assert "1.jpg cannot be read" in first.message
    assert "2.mp4 cannot be read" in second.message
    assert [frame.file for frame in rest] == [str(tmp_path / "3.mp4")] * 4


def test_a_text_file_is_not_played_as_a_video(tmp_path):
    (tmp_path / "notes.txt").write_text("some notes\n" * 500)
    assert [type(frame) for frame in frames(tmp_path / "notes.txt")] == [Damaged]


def test_core50_plays_alike_from_a_folder_and_from_its_zip(tmp_path):
    root = save_core50(tmp_path / "core50_128x128", frames=2)
    (root / "s1" / "o1" / "._C_01_01_000.png").write_text("junk")
    shutil.move(root / "s1", root / "s10")
    archive = shutil.make_archive(tmp_path / "core50", "zip", tmp_path, root.name)
    loose, zipped = frames(root), frames(archive)
    assert [Path(frame.file).parts[-3] for frame in loose] == ["s2"] * 12 + ["s3"] * 12 + [
        "s10"
    ] * 12
    assert np.array_equal([frame.image for frame in loose], [frame.image for frame in zipped])
    assert Core50(Path(archive)).object_names() == Core50(root).object_names()


@pytest.mark.parametrize(
    "text", ["\ufeffa1\r\nb1\r\nc\r\nd\r\ne\r\nf", "a1 \n b1\nc\nd\ne\nf\n\n\n"]
)
def test_labels_are_read_as_text_editors_save_them(tmp_path, text):
    (save_core50(tmp_path, frames=1) / "labels.txt").write_bytes(text.encode())
    assert list(Core50(tmp_path).object_names().values())[:6] == ["a1", "b1", "c", "d", "e", "f"]


def test_an_object_without_a_name_is_an_error(tmp_path):
    (save_core50(tmp_path, frames=1) / "labels.txt").write_text("a\nb\n")
    with pytest.raises(OwclError, match=r"o3 .* has no name"):
        Core50(tmp_path).object_names()


def test_the_real_core50_has_its_own_names(data):
    names = Core50(data / "core50-sample").object_names()
    assert (names[1], names[11], names[50]) == ("plug_adapter1", "scissor1", "remote_control5")
