import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from owcl_stream import OwclError, Recognizer
from tests.things import view, views
from tests.tiny import WIDTH


def names(recognizer):
    return {one.name: one.samples for one in recognizer.classes()}


def verdicts(recognizer):
    predictions = [recognizer.classify(view(name, 99)) for name in ("red", "green", "blue")]
    return [(one.label, round(one.score, 6), round(one.threshold, 6)) for one in predictions]


@pytest.fixture
def taught(recognizer):
    recognizer.teach("red", views("red"))
    recognizer.teach("green", views("green"))
    return recognizer


@pytest.fixture
def other(tmp_path, bundle):
    return Recognizer(tmp_path / "other", model=bundle.folder)


def test_nothing_is_known_at_first(recognizer):
    prediction = recognizer.classify(view("red"))
    assert (prediction.unknown, prediction.label, prediction.nearest) == (True, None, None)


def test_other_objects_are_unknown_when_one_class_is_taught(recognizer):
    receipt = recognizer.teach("red", views("red"))
    assert [label for label, *_ in verdicts(recognizer)] == ["red", None, None]
    assert recognizer.classify(view("red")).head_version == receipt.head_version


def test_a_state_remembers_its_bundle_and_its_lessons(taught, state):
    assert verdicts(Recognizer(state)) == verdicts(taught)


@pytest.mark.parametrize("damage", [b"", b"PK\x03\x04 and no more"])
def test_a_damaged_head_is_rebuilt(taught, state, damage):
    before = verdicts(taught)
    (state / "head.npz").write_bytes(damage)
    assert verdicts(Recognizer(state)) == before


def test_labels_that_differ_in_case_form_or_space_are_one_class(recognizer):
    for seed, label in enumerate(["Café", " cafe\u0301 ", "CAFÉ\u00a0", "\ufeffcafé \u200b"]):
        recognizer.teach(label, view("red", seed))
    assert names(recognizer) == {"Café": 4}


@pytest.mark.parametrize("label", ["None", "../up", "'; DROP TABLE lessons; --", "[b]", "猫"])
def test_a_label_stays_text(recognizer, label):
    recognizer.teach(label, views("red"))
    prediction = recognizer.classify(view("red"))
    assert (prediction.label, prediction.unknown) == (label, False)


def test_numpys_and_pillows_own_types_are_taken(recognizer):
    recognizer.teach(np.array(["red"])[0], np.stack(views("red")))
    in_a_palette = PIL.Image.fromarray(view("red", 99)).quantize()
    assert recognizer.classify(in_a_palette).label == "red"
    recognizer.teach("red", in_a_palette)
    assert names(recognizer) == {"red": 7}


def test_a_picture_taught_twice_counts_once(taught):
    before = verdicts(taught)
    taught.teach("red", views("red"))
    assert (names(taught)["red"], verdicts(taught)) == (6, before)


def test_corrections_equal_having_taught_it_correctly(recognizer, other):
    recognizer.teach("rde", views("red", 3))
    recognizer.teach("crimson", views("red", 3, first=3))
    recognizer.teach("green", [*views("green"), view("red", 6)])
    recognizer.teach("blue", views("blue"))
    recognizer.rename("rde", "red")
    recognizer.merge("crimson", into="red")
    recognizer.relabel(recognizer.samples("green")[-1].id, "red")
    recognizer.forget("blue")
    other.teach("red", views("red", 7))
    other.teach("green", views("green"))
    assert (names(recognizer), verdicts(recognizer)) == (names(other), verdicts(other))


def test_undo_reverts_the_last_lesson_and_can_be_undone(taught):
    both = verdicts(taught)
    taught.forget("red")
    taught.undo()
    assert verdicts(taught) == both
    undo = taught.undo()
    assert names(taught) == {"red": 6}
    taught.undo(undo.lesson)
    assert verdicts(taught) == both


def test_ignored_things_and_confirmed_unknowns_are_not_classes(taught):
    taught.ignore(views("blue"))
    taught.mark_unknown(views("pink"))
    statuses = [taught.classify(view(name, 99)).status for name in ("red", "blue", "pink")]
    assert statuses == ["known", "ignored", "unknown"]
    assert list(names(taught)) == ["green", "red"]


@pytest.mark.parametrize("forgotten", [False, True])
def test_purge_leaves_no_trace_of_a_picture_or_an_embedding(recognizer, state, forgotten):
    secret = np.random.default_rng(0).normal(size=WIDTH).astype("<f4")
    recognizer.teach("green", views("green"))
    lesson = recognizer.teach("red", views("red"), embeddings=secret).lesson
    pictures = dict(recognizer.images(one.id for one in recognizer.samples("red")))
    traces = [secret.tobytes()[:32], *(jpeg[-60:-20] for jpeg in pictures.values())]

    def on_disk():
        files = b"".join(file.read_bytes() for file in state.iterdir())
        return sum(trace in files for trace in traces)

    assert on_disk() >= 6
    if forgotten:
        recognizer.forget("red")
    purge = recognizer.purge("red")
    assert on_disk() == 0
    with pytest.raises(OwclError, match="cannot be undone"):
        recognizer.undo(purge.lesson)
    recognizer.undo(recognizer.undo(lesson).lesson)
    assert names(recognizer) == {"green": 6}


def test_purge_follows_a_class_through_its_names(taught):
    forgotten = taught.samples("red")[0].id
    taught.forget(samples=forgotten)
    taught.undo(taught.teach("red", view("red", 6)).lesson)
    taught.rename("red", "crimson")
    taught.merge("crimson", into="green")
    taught.teach("red", views("blue"))
    assert taught.purge("red").samples == 6
    assert list(taught.images(forgotten))
    assert taught.purge("green").samples == 13
    assert not list(taught.images(forgotten))


def test_purging_a_mistake_spares_the_lesson_that_corrected_it(recognizer):
    mistake = recognizer.teach("rde", views("red")).lesson
    recognizer.undo()
    corrected = recognizer.teach("red", views("red")).lesson
    with pytest.raises(OwclError, match=f"{corrected} teaches some of the same pictures"):
        recognizer.purge(lesson=mistake)
    assert names(recognizer) == {"red": 6}
    assert recognizer.purge(lesson=corrected).samples == 6


def test_pictures_are_private_in_an_open_folder(state, bundle):
    state.mkdir(mode=0o755)
    Recognizer(state, model=bundle.folder).teach("red", views("red"))
    assert {file.stat().st_mode & 0o077 for file in state.glob("store.sqlite*")} == {0}


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda it: it.teach("x", embeddings=[np.nan] * WIDTH), "NaN"),
        (lambda it: it.teach("x", view("red"), embeddings=[np.inf] * WIDTH), "infinity"),
        (lambda it: it.teach("x", embeddings=[0] * WIDTH), "zero"),
        (lambda it: it.teach("x", embeddings=[1, 2]), "has 2 numbers"),
        (lambda it: it.teach("x", embeddings=np.ones((4097, WIDTH))), "limit of 4096"),
        (lambda it: it.teach("x"), "give images"),
        (lambda it: it.teach("x", b"no image"), "not an image"),
        (lambda it: it.teach("x", view("red") / 255), "uint8"),
        (lambda it: it.teach("x", "photo.jpg"), "photo.jpg does not exist"),
        (lambda it: it.teach("x", Path(__file__).parent), "directory"),
        (lambda it: it.teach("x", None), "uint8"),
        (lambda it: it.teach("x", np.zeros((8, 8, 4), np.uint8)), r"\(8, 8, 4\)"),
        (lambda it: it.teach("x", np.zeros((8, 8, 1), np.uint8)), r"\(8, 8, 1\)"),
        (lambda it: it.teach("x", np.zeros((3, 8, 8), np.uint8)), r"\(3, 8, 8\)"),
        (lambda it: it.teach("\u200b \u200d", view("red")), "empty"),
        (lambda it: it.relabel(it.samples("red"), "x"), "not an id"),
        (lambda it: it.dismiss(7), "7 is not an id"),
        (lambda it: it.undo("the last"), "not an id"),
        (lambda it: it.teach("x", sightings="0123456789"), "no group or sighting"),
        (lambda it: it.teach(" ", view("red")), "empty"),
        (lambda it: it.teach("x" * 101, view("red")), "limit of 100"),
        (lambda it: it.teach("\x1b[2J", view("red")), "control character"),
        (lambda it: it.rename("red", "GREEN"), "already"),
        (lambda it: it.merge("red", "Red"), "one class"),
        (lambda it: it.forget("blue"), "no class"),
        (lambda it: it.forget(), "either"),
        (lambda it: it.purge(), "name one"),
        (lambda it: it.undo("nothing"), "no lesson"),
        (lambda it: it.classify(np.zeros((3, 8, 8), np.uint8)), "shape"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(taught, mistake, cause):
    before = taught.history(), taught.status()
    with pytest.raises(OwclError, match=cause) as refusal:
        mistake(taught)
    assert "\n" not in str(refusal.value)
    assert (taught.history(), taught.status()) == before


def test_a_state_refuses_another_bundle(taught, state, other_bundle):
    with pytest.raises(OwclError, match="made with another bundle"):
        Recognizer(state, model=other_bundle.folder)
    assert verdicts(Recognizer(state)) == verdicts(taught)


def test_the_kind_of_head_can_change_without_teaching_again(taught, state):
    before = verdicts(taught)
    published = Recognizer(state, head="published")
    assert published.status().head == "published"
    assert published.classify(view("red", 99)).nearest == "red"
    assert verdicts(published) != before
    assert verdicts(Recognizer(state, head="weighed")) == before


def test_torch_is_never_loaded(taught, state):
    program = (
        "import sys, numpy, owcl_stream, owcl_stream.cli.main\n"
        "owcl_stream.Recognizer(sys.argv[1]).classify(numpy.zeros((8, 8, 3), 'uint8'))\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, state], text=True) == "False\n"
