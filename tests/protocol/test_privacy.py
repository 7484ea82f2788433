"""The state's files and sockets are not accessible to other users."""

import stat
from pathlib import Path

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from tests.things import view, views


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_empty_folder_is_made_private_and_so_are_the_files_of_a_copied_state(state):
    state.mkdir()
    state.chmod(0o777)
    State(state).create()
    assert mode(state) == 0o700
    names = ("store.sqlite", "store.sqlite-wal", "store.sqlite-shm", "regions.json")
    for path in (*(state / name for name in names), *head_file.files(state / "head.npz")):
        path.write_text("kept")
        path.chmod(0o666)
    State(state).create()
    assert {(mode(path), path.read_text()) for path in state.iterdir()} == {(0o600, "kept")}


def test_the_folder_for_a_long_paths_sockets_is_private_and_is_not_a_link(tmp_path):
    place = State(tmp_path / ("s" * 100))
    folder = Path(place.address("learner").removeprefix("ipc://")).parent
    folder.chmod(0o777)
    place.address("learner")
    assert mode(folder) == 0o700
    folder.rmdir()
    folder.symlink_to(tmp_path)
    with pytest.raises(OwclError, match="not a folder of yours"):
        place.address("learner")
    folder.unlink()


def test_the_longest_path_works_and_a_longer_one_is_refused(tmp_path, bundle):
    parent = tmp_path.resolve() / ("é" * 100)
    state = parent / ("s" * (479 - len(bytes(parent))))
    recognizer = Recognizer(state, model=bundle.folder)
    recognizer.teach("mug", views("red"))
    assert recognizer.classify(view("red", 9)).label == "mug"
    with pytest.raises(OwclError, match=r"481 bytes.*shorter --state"):
        State(f"{state}s")
