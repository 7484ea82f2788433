"""The rules by which robots agree, with the test itself as the network."""

import random
import tempfile
import time
from contextlib import ExitStack, suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.domain import lessons
from owcl_stream.domain.lessons import Lesson
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import records, replies, requests
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources import images
from owcl_stream.storage import migration
from owcl_stream.storage.state import State
from tests.fleet.robots import ROWS, Robot, meet
from tests.learner.test_properties import SAMPLES, assert_alike
from tests.things import view


@pytest.fixture(scope="module")
def fleet(bundle):
    with ExitStack() as stack:
        folder = lambda: stack.enter_context(tempfile.TemporaryDirectory())  # noqa: E731
        yield lambda names: [Robot(folder(), bundle, name) for name in names]


names = st.sampled_from(["cup", "CUP", "pen", "can"])
rows = st.lists(st.sampled_from(range(len(ROWS))), min_size=1, max_size=3).map(
    lambda chosen: [ROWS[at].tolist() for at in chosen]
)
ids = st.sampled_from(["one", "two", "three"]) | st.uuids().map(lambda id: id.hex)
some = st.lists(st.sampled_from(list(SAMPLES)), min_size=1, max_size=2)
teaching = st.builds(requests.Teach, names, embeddings=rows, id=ids)
deeds = st.one_of(
    teaching,
    st.builds(requests.Ignore, embeddings=rows),
    st.builds(requests.Rename, names, names),
    st.builds(requests.Merge, names, names),
    st.builds(requests.Relabel, some, names),
    st.builds(requests.Forget, names),
    st.builds(requests.Purge, names),
    st.builds(requests.Undo),
    st.builds(requests.Undo, robot=st.sampled_from("abc"), since=st.just(0.0)),
    st.just("overhear"),
)


@settings(max_examples=20)
@given(
    start=st.tuples(teaching, teaching, teaching),
    then=st.lists(st.tuples(st.integers(0, 2), deeds), min_size=4, max_size=12),
    dice=st.integers().map(random.Random),
)
def test_any_order_and_any_repeats_give_the_same_head(fleet, start, then, dice):
    *robots, newcomer = fleet("abcd")
    for at, deed in [*enumerate(start), *then]:
        if deed == "overhear":  # a part of what another knows
            other = robots[at - 1]
            heard = (
                [one for one in part if dice.random() < 0.7]
                for part in (other.lessons(), other.shared())
            )
            robots[at].receive(*heard)
        else:
            with suppress(OwclError):
                robots[at].send(deed, replies.Learned)
    messages = [([one], []) for robot in robots for one in robot.lessons()]
    messages += [([], robot.shared()) for robot in robots]
    messages += dice.choices(messages, k=4)
    for message in dice.sample(messages, len(messages)):
        newcomer.receive(*message)
    if wanted := newcomer.receive().wanted:
        newcomer.receive(
            [], [one for robot in robots for one in robot.shared() if one.id in wanted]
        )
    meet(*robots)
    for robot in robots:
        assert_alike(robot.head(), newcomer.head())
        assert robot.holds() == newcomer.holds()
        assert {one.id for one in robot.shared()} == {one.id for one in newcomer.shared()}
        assert sorted(robot.lessons()) == sorted(newcomer.lessons())


def test_two_robots_may_choose_the_same_name_and_the_same_id(fleet):
    a, b = fleet("ab")
    for robot, name, row in ((a, "mug", ROWS[0]), (b, "Mug", ROWS[1])):
        robot.send(requests.Teach(name, id="mug-1", embeddings=[row.tolist()]), replies.Learned)
    meet(a, b)
    assert list(a.holds().values()) == [2]
    assert a.holds() == b.holds()
    b.undo(next(one.id for one in b.history() if one.robot == "a"))
    meet(a, b)
    assert a.holds() == b.holds() == {"Mug": 1}
    assert [one.undone for one in a.history() if one.id == "mug-1"] == [True]


@pytest.mark.parametrize(("later", "name"), [("rename", "beaker"), ("merge", "cup")])
def test_a_rename_against_a_merge_leaves_one_class(fleet, later, name):
    a, b = fleet("ab")
    a.teach("mug", embeddings=ROWS[:2]), a.teach("cup", embeddings=ROWS[2:4])
    meet(a, b)
    (a if later == "rename" else b).teach("pen", embeddings=ROWS[8])  # which moves its counter on
    a.rename("mug", "beaker"), b.merge("mug", "cup")
    meet(a, b)
    assert a.holds() == b.holds() == {name: 4, "pen": 1}


def test_an_undo_may_overtake_its_lesson(fleet):
    a, b = fleet("ab")
    a.teach("mug", embeddings=ROWS[:2]), a.undo()
    teaching, undo = a.lessons()
    b.receive([undo])
    assert len(b.history()) == 1
    b.receive([teaching], a.shared())
    assert b.holds() == {}
    b.undo(b.history()[-1].id)
    assert b.holds() == {"mug": 2}


def test_a_recall_takes_back_one_robots_lessons_since_a_time(fleet):
    a, b, twin = fleet("abb")
    b.teach("old", embeddings=ROWS[0]), a.teach("ours", embeddings=ROWS[1])
    since = time.time()
    b.teach("bad", embeddings=ROWS[2]), b.teach("worse", embeddings=ROWS[3]), b.undo()
    meet(a, b)
    recall = a.undo(robot="B", since=since)
    meet(a, b)
    assert a.holds() == b.holds() == {"old": 1, "ours": 1}
    with pytest.raises(OwclError, match="no lesson of b since then is in effect"):
        a.undo(robot="b", since=since)
    assert a.undo(recall.lesson).summary == "restored: 3 lessons"
    assert a.holds() == {"bad": 1, "old": 1, "ours": 1}
    twin.teach("twin", embeddings=ROWS[4])
    meet(a, twin)
    with pytest.raises(OwclError, match=r"these robots: a, b~\w{6}, b~\w{6}"):
        a.undo(robot="b", since=0)


def test_malformed_records_are_refused_one_by_one(fleet, bundle):
    (robot,) = fleet("a")
    sample, other = list(SAMPLES)[:2]
    good = Lesson("0" * 32, "x", 1, 0.0, lessons.TeachAction("c", "mug", [[sample, other]]))
    changes = [
        {"id": "mug-1"},
        {"robot": "a\x1b"},
        {"action": lessons.TeachAction("c", "m\x00g", [[sample]])},
        {"counter": 2**63},
        {"time": float("nan")},
        {"time": 1e18},
        {"action": lessons.TeachAction("c", "", [[sample]])},
        {"action": lessons.TeachAction("c", "mug", [["../x"]])},
        {"action": lessons.RenameAction("ignored", "mug")},
        {"action": lessons.MergeAction("c", "scene", "mug")},
    ]
    bad = [records.encode(msgspec.structs.replace(good, **change)) for change in changes]
    bad += [
        b"",
        b"\x82\xa1x" + b"\x91" * 100_000,
        msgspec.msgpack.encode({"format": 2, "content": 1}),
    ]
    fingerprint = bundle.manifest.fingerprint
    samples = [
        requests.SharedSample(sample, fingerprint, SAMPLES[sample].embedding.tobytes()),
        requests.SharedSample(other, fingerprint, (SAMPLES[other].embedding * np.nan).tobytes()),
    ]
    refused = robot.receive([*bad, records.encode(good)], samples).refused
    assert set(refused) == {*map(str, range(len(bad))), other}
    assert "upgrade owcl" in refused[str(len(bad) - 1)]
    assert (robot.holds(), robot.receive().wanted) == ({"mug": 1}, [other])


def test_an_absurd_counter_does_not_use_up_the_fleets(fleet):
    a, b = fleet("ab")
    a.receive(
        [records.encode(Lesson("0" * 32, "x", 2**63 - 1, 0.0, lessons.ForgetAction("c", [])))]
    )
    a.teach("mug", embeddings=ROWS[0]), a.rename("mug", "cup")
    meet(a, b)
    assert b.holds() == {"cup": 1}


def test_a_purge_takes_the_sightings_that_another_robot_has_of_its_class(fleet, tmp_path, bundle):
    (a,), b = fleet("a"), Robot(tmp_path, bundle, "b")
    handler = RequestHandler(State(tmp_path))
    own = [requests.View((ROWS[0] * 1.01).tolist(), b"a private picture")]
    handler.inbox.put(requests.Sighting("seen", "camera", 0, 0, 1, 0.0, 0.0, True, own))
    handler.learner.store.close()
    a.teach("alice", embeddings=ROWS[:4]), meet(a, b)
    a.purge("alice"), meet(a, b)
    assert b.unknowns() == []
    assert not [file for file in tmp_path.glob("store.sq*") if b"a private" in file.read_bytes()]


def test_another_bundles_embeddings_are_passed_on_and_checked_before_use(
    tmp_path, bundle, other_bundle
):
    robot, theirs = Robot(tmp_path, other_bundle, "a"), bundle.manifest.fingerprint
    pictured, bare, short = list(SAMPLES)[:3]
    samples = [
        requests.SharedSample(pictured, theirs, ROWS[0].tobytes(), images.encode(view("red"))),
        requests.SharedSample(bare, theirs, ROWS[1].tobytes()),
        requests.SharedSample(short, theirs, ROWS[2][:5].tobytes()),
    ]
    action = lessons.TeachAction("c", "mug", [[pictured, bare, short]])
    robot.receive([records.encode(Lesson("0" * 32, "x", 1, 0.0, action))], samples)
    assert (robot.holds(), robot.status().set_aside) == ({"mug": 1}, 2)
    again = requests.GetSamples([pictured, bare, short], as_taught=True)
    assert robot.send(again, replies.Shared).samples == samples
    migration.migrate(State(tmp_path), Encoder(bundle), fit_head)
    assert Robot(tmp_path, bundle, "a").holds() == {"mug": 2}
