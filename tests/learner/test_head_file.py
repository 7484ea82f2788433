"""When the head's file is written, and what its readers do to it."""

from pathlib import Path

import numpy as np
import pytest

from owcl_stream import Recognizer
from owcl_stream.head import weighed
from owcl_stream.protocol import requests
from owcl_stream.services.learner import learner
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from tests.things import COLOURS, view, views
from tests.tiny import WIDTH


def test_a_rename_leaves_the_large_file_as_it_is(recognizer, state):
    recognizer.teach("mug", views("red"))
    before = head_file.mark(state / "head.npz")[0]
    for old, new in (("mug", "cup"), ("cup", "jug")):
        version = recognizer.rename(old, new).head_version
        for reader in (recognizer, Recognizer(state)):
            prediction = reader.classify(view("red", 9))
            assert (prediction.label, prediction.head_version) == (new, version)
    assert head_file.mark(state / "head.npz")[0] == before
    (state / "head.json").write_text("{")
    assert Recognizer(state).classify(view("red", 9)).label == "jug"


def test_an_import_fits_one_head(recognizer, owcl, tmp_path, monkeypatch, bundle):
    from owcl_stream.cli.sharing import import_

    for name in COLOURS:
        recognizer.teach(name, views(name))
    owcl("share", file := tmp_path / "all.owcl")
    other, fits, fit = Recognizer(tmp_path / "other", model=bundle.folder), [], weighed.fit
    monkeypatch.setattr(weighed, "fit", lambda *given: fits.append(given) or fit(*given))
    import_(file, state=tmp_path / "other")
    assert len(fits) == 1
    assert [other.classify(view(name, 9)).label for name in COLOURS] == list(COLOURS)


def test_a_lesson_whose_last_part_never_comes_is_fitted_all_the_same(
    recognizer, state, monkeypatch
):
    rows, handler = np.random.default_rng(0).normal(size=(2, WIDTH)), RequestHandler(State(state))
    handler.answer(requests.Teach("first", embeddings=[rows[0].tolist()], more=True))
    assert head_file.read(state / "head.npz").names == ()
    assert RequestHandler(State(state)).learner.head.names == ("first",)  # the next program
    monkeypatch.setattr(learner, "_MAX_FIT_DELAY_S", 0)
    handler.answer(requests.Teach("second", embeddings=[rows[1].tolist()], more=True))
    handler.learner.maintain()  # a learner that runs
    assert set(head_file.read(state / "head.npz").names) == {"first", "second"}


def test_a_reader_short_of_memory_keeps_the_file_and_tries_again(recognizer, state, monkeypatch):
    follower = head_file.HeadFileReader(path := state / "head.npz")
    recognizer.teach("mug", views("red"))
    content = path.read_bytes()

    def fail(*_, **__):
        raise MemoryError

    with monkeypatch.context() as patched:
        patched.setattr(np, "load", fail)
        patched.setattr(head_file, "_RETRY_S", 0)
        assert follower.refresh().names == ()
    assert path.read_bytes() == content
    assert follower.refresh().names == ("mug",)


def taught(handler, name, count):
    """Teach a class of random embeddings, and return them."""
    random = np.random.default_rng(list(name.encode()))
    rows = random.normal(size=WIDTH) + random.normal(0, 0.3, (count, WIDTH))
    handler.answer(requests.Teach(name, embeddings=rows.tolist()))
    return rows


@pytest.fixture
def large(recognizer, state):
    """A learner with too many samples for the dual form."""
    taught(handler := RequestHandler(State(state)), "many", 300)
    return handler


def assert_served(follower, handler, rows):
    expected = handler.learner.head.classify(rows)
    for head in (follower.refresh(), head_file.read(follower._path)):
        assert head.version == handler.learner.head.version
        assert [v.label for v in head.classify(rows)] == [v.label for v in expected]
        scores = [v.score for v in head.classify(rows)]
        assert scores == pytest.approx([v.score for v in expected], abs=1e-3)


def test_a_lesson_leaves_the_factor_in_its_file(large, state):
    whole, update, _ = head_file.files(state / "head.npz")
    follower, before = head_file.HeadFileReader(whole), head_file.mark(whole)[0]
    for name in ("mug", "cup"):
        assert_served(follower, large, rows := taught(large, name, 8))
        large.answer(requests.Rename(name, f"my {name}"))
        assert_served(follower, large, rows)
        assert follower.head.classify(rows)[0].label == f"my {name}"
    assert head_file.mark(whole)[0] == before
    assert update.stat().st_size < whole.stat().st_size / 10
    taught(large, "long", 150)
    large.learner.compact()
    assert not update.exists()
    assert_served(follower, large, rows)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"rot")])
def test_a_lost_update_is_fitted_again(large, state, damage):
    rows = taught(large, "mug", 8)
    damage(head_file.files(state / "head.npz")[1])
    RequestHandler(State(state))
    assert head_file.read(state / "head.npz").classify(rows)[0].label == "mug"


@pytest.mark.parametrize("by_another_program", [False, True])
def test_a_purge_leaves_no_update_that_shows_its_samples(large, state, by_another_program):
    taught(large, "secret", 8)
    large.answer(requests.Undo())
    (RequestHandler(State(state)) if by_another_program else large).answer(requests.Purge("secret"))
    assert head_file.read(state / "head.npz").update is None
    assert not head_file.files(state / "head.npz")[1].exists()
    taught(large, "mug", 3)
    update = head_file.read(state / "head.npz").update
    assert update is None or update.shape[1] == 3
