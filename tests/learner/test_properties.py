"""The head is a function of the set of lessons, and of nothing else."""

import tempfile
from contextlib import closing, contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream.domain import lessons
from owcl_stream.domain.lessons import Lesson, Sample
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.state import State
from tests.tiny import WIDTH

_RANDOM = np.random.default_rng(0)
_POINTS = np.repeat(_RANDOM.normal(size=(4, WIDTH)), 8, 0) + _RANDOM.normal(0, 0.5, (32, WIDTH))
SAMPLES = {one.id: one for one in map(Sample, _POINTS[::2].astype(np.float32))}
PROBES = _POINTS[1::2]

class_ids = st.sampled_from(["c1", "c2", "c3", "c4"])
names = st.sampled_from(["cup", "CUP", "pen", "can"])
samples = st.lists(st.sampled_from(list(SAMPLES)), min_size=1, max_size=4, unique=True)
sightings = st.lists(samples, min_size=1, max_size=3)
teaching = st.builds(lessons.TeachAction, class_ids, names, sightings)
corrections = st.one_of(
    st.builds(lessons.TeachAction, st.sampled_from(list(lessons.RESERVED)), st.just(""), sightings),
    st.builds(lessons.TeachAction, st.just(lessons.SCENE), st.just(""), sightings),
    st.builds(lessons.RelabelAction, class_ids, names, samples),
    st.builds(lessons.RenameAction, class_ids, names),
    st.builds(lessons.MergeAction, class_ids, class_ids, names),
    st.builds(lessons.ForgetAction, class_ids, st.just([])),
    st.builds(lessons.ForgetAction, st.none(), samples),
    st.builds(lessons.PurgeAction, samples),
)
kinds = pytest.mark.parametrize("kind", ["weighed", "checked", "published"])


@st.composite
def logs(draw):
    """Lessons from two origins, some with equal counters. An undo follows what it undoes."""
    log = []
    for number in range(draw(st.integers(3, 8))):
        counter, earlier = number // 2, [one.id for one in log if one.counter < number // 2]
        undo = [st.builds(lessons.UndoAction, st.sampled_from(earlier))] if earlier else []
        action = draw(st.one_of(teaching, corrections, *undo) if number > 1 else teaching)
        log.append(Lesson(f"lesson{number}", "ab"[number % 2], counter, 0.0, action))
    return log


@contextmanager
def taught(bundle, kind, log):
    with tempfile.TemporaryDirectory() as folder:
        binding.bind(state := State(folder), bundle, kind)
        learner = Learner(state)
        with closing(learner.store):
            for lesson in log:
                is_batch = isinstance(lesson.action, lessons.TeachAction)
                learner.learn(
                    [lesson], [SAMPLES[id] for id in lesson.action.samples] if is_batch else []
                )
            yield state, learner.head


def assert_alike(one, other):
    assert (one.names, one.roles) == (other.names, other.roles)
    assert one.threshold == pytest.approx(other.threshold, abs=1e-6, rel=0)
    for ours, theirs in zip(one.classify(PROBES), other.classify(PROBES), strict=True):
        assert ours.score == pytest.approx(theirs.score, abs=1e-6, rel=0)
        assert (ours.status, ours.nearest) == (theirs.status, theirs.nearest)


@kinds
@settings(max_examples=25)
@given(log=logs(), choose=st.data())
def test_order_and_repeats_make_no_difference(bundle, kind, log, choose):
    delivered = choose.draw(st.permutations(log + choose.draw(st.lists(st.sampled_from(log)))))
    with taught(bundle, kind, log) as (_, tidy), taught(bundle, kind, delivered) as (_, shuffled):
        assert_alike(tidy, shuffled)


@kinds
@settings(max_examples=25)
@given(log=logs())
def test_a_head_rebuilt_from_the_log_equals_one_built_lesson_by_lesson(bundle, kind, log):
    with taught(bundle, kind, log) as (state, stepwise):
        state.head.unlink()
        rebuilt = Learner(state)
        rebuilt.store.close()
        assert_alike(stepwise, rebuilt.head)


@kinds
@settings(max_examples=25)
@given(log=logs(), choose=st.data())
def test_undo_equals_leaving_the_lesson_out(bundle, kind, log, choose):
    undoable = [one for one in log if not isinstance(one.action, lessons.PurgeAction)]
    target = choose.draw(st.sampled_from(undoable))
    undo = Lesson("undo", "a", 99, 0.0, lessons.UndoAction(target.id))
    with (
        taught(bundle, kind, [*log, undo]) as (_, undone),
        taught(bundle, kind, [one for one in log if one != target]) as (_, never_given),
    ):
        assert_alike(undone, never_given)
