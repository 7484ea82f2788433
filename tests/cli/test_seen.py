"""The record, through real processes and the real command."""

from owcl_stream import Client
from owcl_stream.storage.state import State
from tests.command import eventually
from tests.things import save_folder, view, views


def test_a_wrong_name_is_found_after_a_restart_and_corrected(
    owcl, recognizer, camera, state, tmp_path
):
    recognizer.teach("mug", views("red"))
    recognizer.teach("pen", views("green"))
    client, run = Client(state), ("run", "--source", camera.address, "--no-console")
    with owcl.running(*run):
        eventually(lambda: client.seen("mug"))
        camera.sees = "green"
        (pen, *_) = eventually(lambda: client.seen("pen"))
        assert not pen.ended
        assert client.label(pen.id, "pen").samples > 0  # while it is in view
    assert State(state).record.stat().st_mode & 0o077 == 0
    (mug, *_) = owcl("seen", "--label", "mug", "--since", "1h", "--export", tmp_path / "out")
    assert (mug["ended"], mug["called"], mug["source"]) == (True, "mug", pen.source)
    assert len(list((tmp_path / "out" / mug["id"]).iterdir())) == len(mug["views"]) > 0
    owcl("label", mug["id"], "cup")
    assert recognizer.seen("cup")[0].answer == "corrected"
    recognizer.label(mug["id"], "cup", correct=True)  # the first lesson was wrong too
    assert recognizer.classify(view("red", 99)).label == "cup"
    assert [(each.name, each.precision, each.reviewed) for each in recognizer.classes()] == [
        ("cup", None, 0),
        ("pen", 1.0, 1),
    ]
    assert recognizer.seen(called="mug", limit=None)[0].label == "cup"
    assert "is not a time" in owcl.refuses("seen", "--until", "soon")


def test_a_state_remembers_that_its_record_is_off(owcl, state, tmp_path):
    photos = save_folder(tmp_path / "photos", views("red", 2))
    owcl("run", "--source", photos, "--no-console")
    assert State(state).record.exists()
    owcl("run", "--source", photos, "--no-console", "--keep-days", 0)
    assert not State(state).record.exists()
    assert "the record is turned off" in owcl.run("seen").stderr
