"""Folders and zips as sources: nothing is dropped unmentioned, and one bad entry ends nothing."""

import shutil
import struct
import zipfile

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.sources import disk, images
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.spec import SourceSpec, open_source
from tests.things import save, save_folder, save_video, view, views

PNG = images.encode(view("red"), lossless=True)


def frames(where):
    return list(open_source(SourceSpec(str(where))).frames())


def write_zip(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_what_is_passed_over_is_named_except_system_files(tmp_path, caplog):
    save(tmp_path / "a.png", view("red"))
    for name in ("1.CR2", "2.cr2", "3.cr2", "old.zip", "Thumbs.db", "desktop.ini", ".DS_Store"):
        (tmp_path / name).write_text("other")
    (tmp_path / "moved").symlink_to("nowhere")
    assert len(frames(tmp_path)) == 1
    assert [message.removeprefix(f"{tmp_path}/") for message in caplog.messages] == [
        "1.CR2 does not have the suffix of an image or video; skipped, with 2 other files like it",
        "moved is a link to nothing; skipped",
        "old.zip is a zip, which is read only if it is given itself; skipped",
    ]


def test_a_dangling_link_is_reported_and_the_rest_are_played(tmp_path):
    (tmp_path / "1.jpg").symlink_to("nowhere.jpg")
    (tmp_path / "2.mp4").symlink_to("2.mp4")
    save(tmp_path / "4.png", view("red"))
    first, second, good = frames(tmp_path)
    assert "1.jpg cannot be read: it is a link to nowhere.jpg" in first.message
    assert "2.mp4 cannot be read: it is a link" in second.message
    assert np.array_equal(good.image, view("red"))


def test_a_zip_plays_as_its_folder(tmp_path):
    folder = save_folder(tmp_path / "in" / "café", views("red", 12)).parent
    save_video(folder / "clip.mp4", views("blue", 3))
    save(folder / "__MACOSX" / "café" / "0.png", view("green"))
    archive = shutil.move(shutil.make_archive(tmp_path / "a", "zip", folder), tmp_path / "a.ZIP")
    loose, zipped = frames(folder), frames(archive)
    assert len(loose) == 15 and SourceSpec(str(archive)).is_on_disk
    assert [f.file.replace("/in/", "/a.ZIP/") for f in loose] == [f.file for f in zipped]
    assert [frame.seconds for frame in loose] == [frame.seconds for frame in zipped]
    assert np.array_equal([frame.image for frame in loose], [frame.image for frame in zipped])
    assert len(frames(archive / "café")) == 12


def test_names_from_windows_and_macos_are_read_and_none_leaves_the_zip(tmp_path):
    path = write_zip(tmp_path / "a.zip", dict.fromkeys(["a\\1.png", "../2.png", "/cafXX.png"], PNG))
    path.write_bytes(path.read_bytes().replace(b"XX.png", "é.png".encode()))  # without the flag
    assert [f.file for f in frames(path)] == [f"{path}/{n}.png" for n in ("2", "a/1", "café")]
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_member_costs_only_itself(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"1.png": PNG, "2.png": PNG})
    path.write_bytes(path.read_bytes().replace(b"IDAT", b"XXXX", 1))
    bad, good = frames(path)
    assert isinstance(bad, Damaged) and "1.png cannot be read: the zip is damaged" in bad.message
    assert np.array_equal(good.image, view("red"))


@pytest.mark.parametrize(
    ("offset", "value", "count", "cause"),
    [
        (24, 2**31, 17, "limit of 32 GiB unpacked"),
        (24, 2**27, 1, "limit of 100 times its own size"),
        (8, 1, 1, "has a password"),
        (0, 0, 1, "is damaged"),
    ],
)
def test_a_zip_is_refused_from_its_directory(tmp_path, offset, value, count, cause):
    path = write_zip(tmp_path / "a.zip", {f"{number}.png": b"x" for number in range(count)})
    content, start = bytearray(path.read_bytes()), -1
    for _ in range(count):
        start = content.index(b"PK\1\2", start + 1)
        struct.pack_into("<I", content, start + offset, value)
    path.write_bytes(content)
    with pytest.raises(OwclError, match=cause):
        open_source(SourceSpec(str(path)))


def test_a_zip_with_too_many_files_or_folders_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "MAX_ZIP_FILES", 3)
    assert len(frames(write_zip(tmp_path / "a.zip", {f"{n}.png": PNG for n in range(3)}))) == 3
    for names, cause in ((["1", "2", "3", "4"], "3 files"), (["a/" * 2000 + "1"], "64 nested")):
        with pytest.raises(OwclError, match=f"limit of {cause}") as refusal:
            frames(write_zip(tmp_path / "b.zip", {f"{name}.png": PNG for name in names}))
        assert refusal.value.code == "over_limit"
