"""Classes from words alone, with a tiny SigLIP that knows the names of the colours."""

import shutil
from importlib.util import find_spec

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.api.local_client import LocalClient
from owcl_stream.protocol import replies, requests
from owcl_stream.storage.state import State
from tests import bundles
from tests.things import COLOURS, save_folder, view, views
from tests.traces import found_in


@pytest.fixture
def recognizer(state, word_bundle):
    return Recognizer(state, model=word_bundle.folder)


def named(recognizer):
    found = {colour: recognizer.classify(view(colour, 99)).label for colour in COLOURS}
    return {colour: label for colour, label in found.items() if label}


def test_described_things_are_named_and_others_stay_unknown(recognizer):
    receipt = recognizer.describe("red", "Green", "green")
    assert (receipt.summary, receipt.samples) == ("described 2 classes in words", 2)
    recognizer.describe("pen", text="blue")
    assert named(recognizer) == {"red": "red", "green": "green", "blue": "pen"}
    assert [(c.name, c.descriptions) for c in recognizer.classes()][1] == ("pen", ["blue"])
    known, unknown = (recognizer.classify(view(colour)) for colour in ("red", "yellow"))
    assert known.confidence > 0.5 > unknown.confidence
    assert known.score >= known.threshold > unknown.score


def test_a_description_is_a_lesson_like_any_other(recognizer, state):
    lesson = recognizer.describe("red", "green").lesson
    recognizer.rename("red", "mug")
    assert named(recognizer) == {"red": "mug", "green": "green"}
    recognizer.forget("green")
    assert named(recognizer) == {"red": "mug"}
    undo = recognizer.undo(lesson)
    assert named(recognizer) == {}
    recognizer.undo(undo.lesson)
    assert named(recognizer) == {"red": "mug"}
    recognizer.describe(
        "pen", text=(secret := "blue, and with a long and secret inscription on its side")
    )
    assert found_in(state, [secret.encode()]) == 1
    recognizer.purge("pen")
    assert [info.name for info in recognizer.classes()] == ["mug"]
    assert found_in(state, [secret.encode()]) == 0


def test_pictures_take_over_from_the_words(recognizer):
    recognizer.describe("red", "green")
    recognizer.teach("tomato", views("red"))
    recognizer.teach("green", views("blue", 4))
    assert named(recognizer) == {"red": "tomato", "green": "green", "blue": "green"}
    recognizer.teach("green", view("blue", 4))
    assert named(recognizer) == {"red": "tomato", "blue": "green"}


@pytest.mark.skipif(not find_spec("torch"), reason="its second bundle is made with torch")
def test_a_description_is_shared_sent_to_a_fleet_and_migrated_as_words(
    owcl, recognizer, state, word_bundle, bundle, tiny_siglip, tmp_path
):
    recognizer.describe("mug", text="red")
    other = bundles.of_siglip(tiny_siglip, tmp_path, blocks=[1, 2])
    owcl("share", file := tmp_path / "classes.owcl")
    owcl("import", file, "--state", tmp_path / "imported", "--model", other.folder)
    assert named(Recognizer(tmp_path / "imported")) == {"red": "mug"}

    peer, ours = Recognizer(tmp_path / "peer", model=other.folder), LocalClient(State(state))
    ids = [sample.id for sample in recognizer.samples("mug")]
    samples = ours.send(requests.GetSamples(ids), replies.Shared).samples
    receive = requests.Receive(ours.send(requests.GetLog(), replies.Log).lessons, samples)
    LocalClient(State(tmp_path / "peer")).send(receive, replies.Received)
    assert named(peer) == {"red": "mug"}

    for model, expected in ((bundle, {}), (other, {"red": "mug"})):
        (migrated,) = owcl("migrate", "--model", model.folder)
        assert (migrated["samples"], named(Recognizer(state))) == (len(expected), expected)


def test_the_command_describes_and_an_unknown_gets_guesses(owcl, word_bundle, tmp_path):
    model = "--model", word_bundle.folder
    owcl("describe", "mug", "--as", "red", *model)
    folder = save_folder(tmp_path / "frames", views("red") + views("blue"))
    predictions = owcl("run", "--source", folder, "--no-console", *model)
    assert [prediction["label"] for prediction in predictions] == ["mug"] * 6 + [None] * 6
    (group,) = owcl("unknowns")
    assert (group["guesses"][0], group["suggestions"]) == ("blue", ["mug"])


def test_what_cannot_be_described_is_refused_and_changes_nothing(owcl, word_bundle, state):
    model = "--model", word_bundle.folder
    assert "has no text encoder" in owcl.refuses("describe", "red")
    assert "one class" in owcl.refuses("describe", "a", "b", "--as", "red", *model)
    assert "is empty" in owcl.refuses("describe", "a", "--as", " ", *model)
    assert "over the limit" in owcl.refuses("describe", "a", "--as", "x" * 201, *model)
    assert "to 128" in owcl.refuses("describe", *range(129), *model)
    assert not state.exists()


def test_a_damaged_text_encoder_is_named_and_pictures_still_teach(word_bundle, state, tmp_path):
    folder = shutil.copytree(word_bundle.folder, tmp_path / "bundle")
    (folder / "text.onnx").write_bytes(b"")
    recognizer = Recognizer(state, model=folder)
    recognizer.teach("mug", views("red"))
    with pytest.raises(OwclError, match=r"text\.onnx is missing or damaged"):
        recognizer.describe("blue")
    assert named(recognizer) == {"red": "mug"}
