"""Moving a state between the tiny ViT and a linear encoder, whose sizes all differ."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.api.local_client import LocalClient
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import replies, requests
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources import images
from owcl_stream.storage import head_file
from owcl_stream.storage.migration import migrate
from owcl_stream.storage.state import State
from tests import tiny
from tests.things import view, views


@pytest.fixture
def taught(recognizer):
    for name in ("red", "green", "blue"):
        recognizer.teach(name, views(name, 12))
    return recognizer


@pytest.fixture
def move(state):
    return lambda bundle, *track: migrate(State(state), Encoder(bundle), fit_head, *track)


def embeddings(bundle, name):
    return Encoder(bundle).embed([crop(one, tiny.SIZE) for one in views(name)]).tolist()


def counts(recognizer):
    return {one.name: one.samples for one in recognizer.classes()}


def test_lessons_still_count_and_can_be_undone(taught, move, state, other_bundle):
    taught.rename("red", "tomato")
    taught.forget("blue")
    history = taught.history()
    assert move(other_bundle).samples == 36
    moved = Recognizer(state)
    assert moved.history() == history
    assert moved.classify(view("red", 70)).label == "tomato"
    moved.undo()
    assert moved.classify(view("blue", 70)).label == "blue"


def test_going_back_gives_the_same_head(taught, move, state, bundle, other_bundle):
    before = head_file.read(state / "head.npz")
    assert move(other_bundle).previous_bundle == str(bundle.folder)
    move(bundle)
    after = head_file.read(state / "head.npz")
    assert after.version > before.version
    np.testing.assert_allclose(after.weights, before.weights, atol=1e-9)


def test_bare_embeddings_are_set_aside_until_the_way_back(
    taught, move, state, bundle, other_bundle
):
    lesson = requests.Teach(label="pink", embeddings=embeddings(bundle, "pink"))
    LocalClient(State(state)).send(lesson, replies.Learned)
    assert move(other_bundle).set_aside == 6
    moved = Recognizer(state)
    moved.teach("cyan", views("cyan"))
    assert counts(moved) == {"blue": 12, "cyan": 6, "green": 12, "red": 12}
    assert move(bundle).set_aside == 0
    back = Recognizer(state)
    assert [back.classify(view(name, 70)).label for name in ("pink", "cyan")] == ["pink", "cyan"]


def test_an_interruption_leaves_the_old_state_and_keeps_the_work(taught, move, other_bundle):
    def interrupt(batches):
        yield batches[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        move(other_bundle, interrupt)
    taught.teach("pink", views("pink"))
    assert taught.classify(view("red", 70)).label == "red"
    left = []
    assert move(other_bundle, lambda batches: left.extend(batches) or batches).samples == 42
    assert sum(map(len, left)) == 42 - 32


def test_the_inbox_moves_too(taught, move, state, bundle, other_bundle):
    jpegs = [images.encode(crop(one, tiny.SIZE)) for one in views("pink")]
    shown = list(map(requests.View, embeddings(bundle, "pink"), jpegs))
    handler = RequestHandler(State(state))
    handler.inbox.put(requests.Sighting("s", "camera", 0, 5, 6, 0, 1, True, shown))
    handler.learner.store.close()
    taught.forget("red")
    taught.forget("blue")
    move(other_bundle)
    moved = Recognizer(state)
    (group,) = moved.unknowns()
    moved.teach("pink", sightings=[group.id])
    assert moved.classify(view("pink", 70)).label == "pink"
    assert moved.unknowns() == []


def test_a_purge_reaches_the_embeddings_kept_for_the_way_back(taught, move, state, other_bundle):
    with closing(sqlite3.connect(state / "store.sqlite")) as store:
        old = [blob for (blob,) in store.execute("SELECT embedding FROM samples")]
    move(other_bundle)
    Recognizer(state).purge("red")
    stored = b"".join(file.read_bytes() for file in state.glob("store.sqlite*"))
    assert sum(blob in stored for blob in old) == 24


def test_a_program_that_outlives_a_migration_is_told(taught, move, other_bundle):
    move(other_bundle)
    with pytest.raises(OwclError, match="open it again"):
        taught.classify(view("red"))
    with pytest.raises(OwclError, match="open it again"):
        taught.teach("pink", views("pink"))


def test_a_running_pipeline_is_left_alone(taught, move, state, other_bundle):
    with State(state).pipeline_lock(), pytest.raises(OwclError, match="stop it first"):
        move(other_bundle)
