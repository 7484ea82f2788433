import json
import shutil
import sqlite3
import subprocess
import sys
import threading
import zipfile
from contextlib import closing, contextmanager

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.api.local_client import LocalClient
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.storage.backup import back_up, restore
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup
from tests.command import eventually
from tests.things import view, views

REGIONS = '{"0":{"region":[0,0,0.5,0.5],"instead_of":[0,0,1,1]}}'
WRITER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("CREATE TABLE only_in_the_log AS SELECT 42")
print(flush=True)
sys.stdin.read()
"""


def taught(folder, bundle, name):
    """A state that nothing has open."""
    scratch = folder.with_name(f"{folder.name}-open")
    Recognizer(scratch, model=bundle.folder).teach(name, views(name))
    back_up(State(scratch), file := scratch.with_suffix(".zip"))
    restore(State(folder), file, fit_head)
    return State(folder)


@pytest.fixture(scope="module")
def red(bundle, tmp_path_factory):
    """The backup of a state that knows red."""
    state = taught(tmp_path_factory.mktemp("red") / "state", bundle, "red")
    state.regions.write_text(REGIONS)
    back_up(state, file := state.folder.with_suffix(".zip"))
    return file


@pytest.fixture
def blue(state, bundle):
    return taught(state, bundle, "blue")


def names(folder):
    return [one.name for one in LocalClient(State(folder)).classes()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def writer(state):
    """Another program with the store open. It is killed at the end, and leaves its log."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, state.store], **pipes) as child:
        child.stdout.readline()
        try:
            yield
        finally:
            child.kill()


def test_a_backup_amid_lessons_has_all_that_were_acknowledged(
    owcl, state, camera, client, tmp_path, red
):
    acknowledged, stopping = [], threading.Event()

    def teach():
        while not stopping.wait(0.1):
            acknowledged.append(client.teach("green", view("green", len(acknowledged))).lesson)

    with owcl.running("run", "--source", camera.address, "--no-console"):
        eventually(client.status)
        (teacher := threading.Thread(target=teach)).start()
        try:
            before = eventually(acknowledged.copy)
            (done,) = owcl("backup", file := tmp_path / "é 1.zip")
        finally:
            stopping.set()
            teacher.join()
        assert "stop it first" in owcl.refuses("restore", red, "--replace")
        assert [one.name for one in client.classes()] == ["green"]
    assert file.stat().st_mode & 0o777 == 0o600
    (restored,) = owcl("restore", file, "--state", new := tmp_path / "new" / "state")
    assert restored["lessons"] == done["lessons"] >= len(before)
    assert [one.id for one in LocalClient(State(new)).history()] == acknowledged[: done["lessons"]]
    assert Recognizer(new).classify(view("green")).nearest == "green"
    assert read_setup(State(new).store).origin != read_setup(State(state).store).origin
    assert (new.stat().st_mode & 0o777, State(new).store.stat().st_mode & 0o777) == (0o700, 0o600)
    assert not list(tmp_path.rglob(".owcl-*"))


def test_a_state_is_replaced_only_when_told_and_is_kept_with_its_log(blue, red):
    version = read_setup(blue.store).head_version
    with pytest.raises(OwclError, match="--replace"):
        restore(blue, red, fit_head)
    with writer(blue), pytest.raises(OwclError, match="another program is using"):
        restore(blue, red, fit_head, may_replace=True)
    kept = State(restore(blue, red, fit_head, may_replace=True).replaced)
    assert read_setup(blue.store).head_version == version  # so the old head would have passed
    assert Recognizer(blue.folder).classify(view("red")).nearest == "red"
    assert blue.regions.read_text() == REGIONS
    assert names(kept.folder) == ["blue"]
    with closing(sqlite3.connect(kept.store)) as db:
        assert db.execute("SELECT * FROM only_in_the_log").fetchall() == [(42,)]


def test_a_damaged_store_is_not_backed_up_but_can_be_restored_over(blue, red, tmp_path):
    whole = blue.store.read_bytes()
    good = shutil.copy(red, tmp_path / "good.zip")
    for damaged in (whole[:8192] + b"\xff" * 8192 + whole[16384:], b"no database" * 100):
        blue.store.write_bytes(damaged)
        with pytest.raises(OwclError, match="is damaged"):
            back_up(blue, good, overwrite=True)
        assert good.read_bytes() == red.read_bytes()
        kept = State(restore(blue, good, fit_head, may_replace=True).replaced)
        assert kept.store.read_bytes() == damaged
    assert names(blue.folder) == ["red"]


def test_a_backup_overwrites_nothing_unasked_and_never_the_state(blue, tmp_path):
    (file := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OwclError, match="--overwrite"):
        back_up(blue, file)
    assert file.read_text() == "mine"
    for wrong, cause in (
        (blue.store, "the state's own folder"),
        (tmp_path, "not a regular file"),
        (tmp_path / "no" / "such.zip", "such.zip was not written"),
    ):
        with pytest.raises(OwclError, match=cause):
            back_up(blue, wrong, overwrite=True)
    assert back_up(blue, file, overwrite=True).lessons == 1
    assert zipfile.is_zipfile(file)


def test_a_bad_backup_is_refused_and_changes_nothing(blue, red, tmp_path):
    whole, file, before = red.read_bytes(), tmp_path / "bad.zip", files(blue.folder)
    with zipfile.ZipFile(red) as archive:
        index, store = archive.read("backup.json"), archive.read("store.sqlite")

    def refusal(data=None, **members):
        if data is None:
            with zipfile.ZipFile(file, "w") as archive:
                for name, member in members.items():
                    archive.writestr(name.replace("_", "."), member)
        else:
            file.write_bytes(data)
        for state in (blue, State(tmp_path / "new")):
            with pytest.raises(OwclError) as refused:
                restore(state, file, fit_head, may_replace=True)
        return str(refused.value)

    at = whole.index(b"JFIF") + 200  # in a picture, where SQLite would not notice
    for data in (b"", whole[:-100], store, whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
        assert "is damaged, or is not a backup" in refusal(data)
    for member in (b"", store[:8192]):
        assert "is damaged" in refusal(backup_json=index, store_sqlite=member)
    assert "is not a backup" in refusal(holiday_jpg=b"")
    assert "upgrade owcl" in refusal(backup_json=json.dumps({"format": 2}))
    newer = store[:60] + (99).to_bytes(4, "big") + store[64:]  # SQLite's user_version
    assert "upgrade owcl" in refusal(backup_json=index, store_sqlite=newer)
    assert files(blue.folder) == before
    assert not (tmp_path / "new").exists()


def test_the_bundle_may_lie_elsewhere_but_not_be_another(red, bundle, other_bundle, tmp_path):
    moved = bundle.open(shutil.copytree(bundle.folder, tmp_path / "moved"))
    for name, given, taken in (("one", moved, moved), ("two", other_bundle, bundle)):
        assert restore(state := State(tmp_path / name), red, fit_head, given).bundle == str(
            taken.folder
        )
        assert read_setup(state.store).bundle == taken
