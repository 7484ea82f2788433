"""A lesson takes effect: in a class of any size, against earlier lessons, and under any bundle."""

import io

import numpy as np
import PIL.Image
import pytest

from owcl_stream import Recognizer
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.storage import head_file
from owcl_stream.storage.migration import migrate
from owcl_stream.storage.state import State
from tests.things import COLOURS, save_folder, view, views
from tests.tiny import WIDTH


@pytest.fixture
def handler(state, bundle):
    binding.bind(State(state), bundle)
    return RequestHandler(State(state))


def holds(recognizer):
    return {one.name: one.samples for one in recognizer.classes()}


def sighting(id, row):
    return requests.Sighting(id, "camera", 0, 4, 5, 0.0, 1.0, True, [requests.View(row.tolist())])


def answers(state, rows):
    verdicts = head_file.read(state / "head.npz").classify(rows)
    return [(one.status, one.label, one.is_question) for one in verdicts]


def test_a_name_with_little_confidence_is_asked_about_until_it_is_confirmed(handler):
    random = np.random.default_rng(0)
    mug, pen, other = random.normal(size=(3, WIDTH))
    for name, centre in (("mug", mug), ("pen", pen)):
        rows = centre + random.normal(0, 0.4, (10, WIDTH))
        handler.answer(requests.Teach(name, embeddings=rows.tolist()))
    rows = np.linspace(mug, other, 200)
    confidences = np.array([one.confidence for one in handler.learner.head.classify(rows)])
    sure, doubtful = (rows[np.abs(confidences - wanted).argmin()] for wanted in (0.9, 0.65))
    for id, row in (("sure", sure), ("doubtful", doubtful)):
        assert handler.learner.head.classify(row[None])[0].label == "mug"
        handler.inbox.put(sighting(id, row))
    (group,) = handler.answer(requests.ListUnknowns()).groups
    assert ([one.id for one in group.sightings], group.nearest) == (["doubtful"], "mug")
    handler.answer(requests.Teach("mug", sightings=[group.id]))
    handler.inbox.put(sighting("again", doubtful + random.normal(0, 0.01, WIDTH)))
    assert not handler.answer(requests.ListUnknowns()).groups


@pytest.mark.parametrize(
    ("lesson", "answer", "size", "head"),
    [
        (lambda **given: requests.Teach("many", **given), ("known", "many", False), 400, "checked"),
        (lambda **given: requests.Teach("many", **given), ("known", "many", False), 400, "weighed"),
        (requests.MarkUnknown, ("unknown", None, False), 400, "weighed"),
        (requests.Ignore, ("ignored", None, False), 4000, "weighed"),
    ],
)
def test_every_sample_of_a_large_class_gets_its_answer(state, bundle, lesson, answer, size, head):
    """The new ones look like another class, which the ridge alone would call them."""
    binding.bind(State(state), bundle, head)
    handler, random = RequestHandler(State(state)), np.random.default_rng(0)
    mugs = random.normal(size=WIDTH) + random.normal(0, 0.4, (105, WIDTH))
    earliest = random.normal(size=(size, WIDTH))
    handler.answer(requests.Teach("mug", embeddings=mugs[:100].tolist()))
    handler.answer(lesson(embeddings=earliest.tolist()))
    for row in mugs[100:]:
        handler.answer(lesson(embeddings=[row.tolist()]))
        assert answers(state, row[None]) == [answer]
    assert set(answers(state, earliest + random.normal(0, 0.03, earliest.shape))) == {answer}
    assert set(answers(state, mugs[:100])) == {("known", "mug", False)}
    if answer[0] != "known":  # and they do not silence what has never been seen
        assert np.mean([asks for *_, asks in answers(state, random.normal(size=(99, WIDTH)))]) > 0.9


def turning(thing, degrees, unlike=0.0):
    """A sighting of a thing whose embedding goes round a circle, or of a look-alike of it."""
    centre, across, along, other = np.random.default_rng(thing).normal(size=(4, WIDTH))
    angles = np.radians(degrees)[:, None]
    return 0.6 * centre + np.cos(angles) * across + np.sin(angles) * along + unlike * other


def clip(rows):
    return [[requests.View(row.tolist()) for row in rows]]


ROUND = np.arange(0, 360, 15)


@pytest.mark.parametrize("as_photos", [False, True])
def test_a_correction_takes_every_side_of_the_object_and_undo_gives_it_back(
    handler, state, as_photos
):
    dog, horse = turning(1, ROUND), turning(2, ROUND)
    handler.answer(requests.Teach("horse", clips=clip(horse)))
    mistake = {"embeddings": dog.tolist()} if as_photos else {"clips": clip(dog)}
    handler.answer(requests.Teach("horse", **mistake))
    correction = requests.Teach("dog", clips=clip(turning(1, np.array([5, 20, 35]))), correct=True)
    receipt = handler.answer(correction)
    assert receipt.summary == "taught dog from 3 samples; took 24 samples from horse"
    assert [(one.label, one.samples, one.emptied) for one in receipt.taken] == [
        ("horse", 24, False)
    ]
    assert handler.answer(correction) == receipt
    assert set(answers(state, turning(1, ROUND + 7))) == {("known", "dog", False)}
    assert set(answers(state, turning(2, ROUND + 7))) == {("known", "horse", False)}
    assert len(handler.answer(requests.ListLessons()).lessons) == 3
    handler.answer(requests.Undo())
    assert [(c.name, c.samples) for c in handler.answer(requests.ListClasses()).classes] == [
        ("horse", 48)
    ]


def test_a_correction_leaves_a_look_alike_its_samples(handler):
    handler.answer(requests.Teach("horse", clips=clip(turning(1, ROUND))))
    pony = clip(turning(1, ROUND[:4], unlike=0.5))
    assert handler.answer(requests.Teach("pony", clips=pony, correct=True)).taken == []


def test_one_chance_match_does_not_move_a_look_alike(handler, bundle):
    handler.answer(requests.Teach("horse", clips=clip(horse := turning(1, ROUND))))
    near = np.vstack([turning(1, ROUND[12:13], unlike) for unlike in np.linspace(0, 0.5, 99)])
    distances = 1 - bundle.similarity(near, horse).max(axis=1)
    chance = near[np.abs(distances - 0.7 * (1 - bundle.limits.view)).argmin()]
    pony = clip(np.vstack([turning(1, ROUND[:4], unlike=0.5), chance]))
    assert handler.answer(requests.Teach("pony", clips=pony, correct=True)).taken == []


def test_a_correction_can_ignore_a_thing_and_can_name_an_ignored_one(handler, state):
    handler.answer(requests.Teach("horse", clips=clip(turning(1, ROUND))))
    receipt = handler.answer(requests.Ignore(clips=clip(turning(1, ROUND[:3] + 3)), correct=True))
    assert receipt.summary.endswith("took 24 samples from horse, which is now empty")
    handler.answer(requests.Teach("dog", clips=clip(turning(1, ROUND[:3] + 5)), correct=True))
    assert handler.answer(requests.ListClasses()).ignored == 0


def test_teaching_a_picture_again_says_which_class_loses_it(owcl, recognizer, tmp_path):
    recognizer.teach("cup", views("red"))
    assert recognizer.teach("mug", views("red", 2)).summary.endswith("; took 2 samples from cup")
    (receipt,) = owcl("teach", "--label", "jug", save_folder(tmp_path / "red", views("red")))
    assert receipt["summary"] == (
        "taught jug from 6 samples; took 2 samples from mug, which is now empty; "
        "took 4 samples from cup, which is now empty"
    )


def test_a_picture_has_one_id_by_any_bundle_and_any_way_in(
    owcl, recognizer, other_bundle, tmp_path
):
    folder = save_folder(tmp_path / "red", views("red"))
    recognizer.teach("arrays", views("red"))
    ids = {one.id for one in recognizer.samples("arrays")}
    for name in ("files", "bytes"):
        other = Recognizer(tmp_path / name, model=other_bundle.folder)
        if name == "files":
            owcl(
                "teach",
                "--label",
                name,
                folder,
                "--state",
                tmp_path / name,
                "--model",
                other_bundle.folder,
            )
        else:
            other.teach(name, [file.read_bytes() for file in folder.iterdir()])
        assert {one.id for one in other.samples(name)} == ids


def test_photos_taught_again_after_a_migration_count_once(recognizer, state, other_bundle):
    recognizer.teach("old", views("red", 16))
    migrate(State(state), Encoder(other_bundle), fit_head)
    (moved := Recognizer(state)).teach("new", views("red", 16))
    assert holds(moved) == {"new": 16}


def test_a_picture_that_was_saved_again_is_the_same_but_a_slightly_changed_one_is_not(recognizer):
    photo = np.asarray(PIL.Image.fromarray(view("red")).resize((256, 256), PIL.Image.BICUBIC))
    recognizer.teach("whole", photo)
    PIL.Image.fromarray(photo).resize((200, 200)).save(file := io.BytesIO(), "JPEG", quality=90)
    recognizer.teach("again", file.getvalue())
    (scratched := photo.copy())[96:112, 96:128] = 255
    recognizer.teach("scratched", scratched)
    assert holds(recognizer) == {"again": 1, "scratched": 1}


def test_restoring_a_lesson_takes_back_its_samples_from_a_later_name(recognizer):
    first = recognizer.teach("mug", views("red")).lesson
    recognizer.relabel(recognizer.samples("mug")[0].id, "odd")
    undo = recognizer.undo(first).lesson
    recognizer.teach("cup", views("red", 4))
    restore = recognizer.undo(undo)
    assert holds(recognizer) == {"cup": 1, "mug": 5}  # the first had left the class by then
    assert restore.summary.endswith("; took 3 samples from cup")
    recognizer.undo(restore.lesson)
    assert holds(recognizer) == {"cup": 4}


def test_restoring_a_rename_takes_effect_and_an_undo_with_no_effect_says_so(recognizer):
    recognizer.teach("mug", views("red"))
    rename = recognizer.rename("mug", "cup").lesson
    undo = recognizer.undo(rename).lesson
    later = recognizer.rename("mug", "jug").lesson
    recognizer.undo(undo)
    assert holds(recognizer) == {"cup": 6}
    assert recognizer.undo(later).summary == "undid: renamed mug to jug, which changed nothing"


def test_adapting_waits_until_the_classes_have_five_samples(recognizer):
    def scores():
        return [recognizer.classify(view(name, 99)).score for name in COLOURS]

    recognizer.teach("mug", views("red", 4))
    before = scores()
    receipt = recognizer.adapt([one for name in COLOURS for one in views(name, 9, first=9)])
    assert "takes effect once" in receipt.summary
    assert scores() == before
    recognizer.teach("mug", view("red", 4))
    adapted = scores()
    recognizer.undo(receipt.lesson)
    assert scores() != adapted


def test_a_mistyped_state_does_not_pass_unnoticed(owcl, recognizer, tmp_path):
    folder = save_folder(tmp_path / "red", views("red"))
    assert "no state at" in owcl.refuses("classify", folder, "--state", tmp_path / "typo")
    assert "no state at" not in owcl.run("teach", "--label", "red", folder).stderr
    owcl("share", file := tmp_path / "red.owcl")
    for command in (("teach", "--label", "red", folder), ("import", file)):
        said = owcl.run(*command, "--state", tmp_path / command[0]).stderr
        assert f"no state at {tmp_path / command[0]}, so a new one" in said
