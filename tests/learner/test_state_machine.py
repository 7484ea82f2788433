"""Lessons of every kind, dismissals, migrations and restarts, in any order, against a model."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

from owcl_stream.perception.crops import crop, picture_id
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources import images
from owcl_stream.storage import head_file
from owcl_stream.storage.migration import migrate
from owcl_stream.storage.state import State
from tests.things import views
from tests.traces import found_in

COLOURS = ["red", "green", "blue"]
PHOTOS = {picture_id(one): one for name in COLOURS for one in views(name, 3)}
IGNORED, UNKNOWN = "(ignored)", "(unknown)"
names = st.sampled_from(["cup", "pen", "can"])
photos = st.lists(st.sampled_from(sorted(PHOTOS)), min_size=1, max_size=3, unique=True)
choices = st.integers(0, 99)


@dataclass
class Model:
    """All that the operator has been promised. An undo goes back to the one before."""

    labels: dict = field(default_factory=dict)  # by picture
    scene: frozenset = frozenset()
    dismissed: frozenset = frozenset()


class Robot(RuleBasedStateMachine):
    def __init__(self, backbones):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.state, self.backbones = State(self.scratch.name), list(backbones)
        binding.bind(self.state, self.backbones[0].bundle)
        self.handler, self.model = RequestHandler(self.state), Model()
        self.past = []  # since the last purge: each lesson's id, and the model before it
        self.pictures, self.sightings, self.count = dict(PHOTOS), {}, 0

    def teardown(self):
        self.handler.learner.store.close()
        self.scratch.cleanup()

    def give(self, request, labels=None, **changes):
        receipt = self.handler.answer(request)
        assert self.handler.answer(request) == receipt
        self.past.append((receipt.lesson, self.model))
        labels = self.model.labels if labels is None else labels
        self.model = Model(**vars(self.model) | changes | {"labels": labels})

    def embedded(self, ids):
        encoder = self.backbones[0]
        crops = [crop(self.pictures[id], encoder.size) for id in ids]
        rows = zip(encoder.embed(crops), crops, ids, strict=True)
        return [requests.View(row.tolist(), images.encode(c), None, id) for row, c, id in rows]

    def classes(self):
        return sorted(set(self.model.labels.values()) - {IGNORED, UNKNOWN})

    def waiting(self):
        groups = self.handler.answer(requests.ListUnknowns()).groups
        return {one.id: one.views for group in groups for one in group.sightings}

    def batch(self, label, **fields):
        kind = {IGNORED: requests.Ignore, UNKNOWN: requests.MarkUnknown}.get(label)
        return kind(**fields) if kind else requests.Teach(label, **fields)

    @initialize(ids=photos)
    def start(self, ids):
        self.teach("cup", ids)
        self.see("blue")

    @rule(label=names | st.sampled_from([IGNORED, UNKNOWN]), ids=photos)
    def teach(self, label, ids):
        files = [images.encode(PHOTOS[id], lossless=True) for id in ids]
        self.give(self.batch(label, images=files), self.model.labels | dict.fromkeys(ids, label))

    @rule(colour=st.sampled_from(COLOURS))
    def see(self, colour):
        self.count += 1
        seen = {picture_id(one): one for one in views(colour, 2, first=10 * self.count)}
        self.pictures |= seen
        self.sightings[id := f"s{self.count}"] = list(seen)
        self.handler.inbox.put(
            requests.Sighting(id, "0", 0, 9, 10, 0, 1, True, self.embedded(seen))
        )

    @precondition(lambda self: self.waiting())
    @rule(at=choices, label=names, leaves_out=st.booleans())
    def label(self, at, label, leaves_out):
        id, listed = pick(sorted(self.waiting().items()), at)
        chosen = listed[:1] if leaves_out else listed
        request = requests.Teach(label, sightings=[id], views=chosen)
        self.give(request, self.model.labels | dict.fromkeys(chosen, label))
        assert self.waiting().get(id, []) == listed[len(chosen) :]

    @precondition(lambda self: self.waiting())
    @rule(at=choices)
    def dismiss(self, at):
        id = pick(sorted(self.waiting()), at)
        self.give(requests.Dismiss([id]), dismissed=self.model.dismissed | {id})

    @rule(ids=photos)
    def adapt(self, ids):
        held = {view for one in self.handler.inbox.sightings() for view in one.views}
        ids = [*ids, *sorted(held)]
        self.give(requests.Adapt(clips=[self.embedded(ids)]), scene=self.model.scene.union(ids))

    @precondition(classes)
    @rule(at=choices, to=names)
    def rename_or_merge(self, at, to):
        if (old := pick(self.classes(), at)) != to:
            request = (requests.Merge if to in self.classes() else requests.Rename)(old, to)
            labels = self.model.labels.items()
            self.give(request, {id: to if label == old else label for id, label in labels})

    @precondition(lambda self: self.model.labels)
    @rule(at=choices, to=names)
    def relabel(self, at, to):
        id = pick(sorted(self.model.labels), at)
        self.give(requests.Relabel([id], to), self.model.labels | {id: to})

    @precondition(classes)
    @rule(at=choices)
    def forget(self, at):
        old, labels = pick(self.classes(), at), self.model.labels.items()
        self.give(requests.Forget(old), {id: label for id, label in labels if label != old})

    @precondition(lambda self: self.past)
    @rule(restores=st.booleans())
    def undo(self, restores):
        undo = self.handler.answer(requests.Undo(self.past[-1][0]))
        if restores:
            self.handler.answer(requests.Undo(undo.lesson))
        else:
            self.model = self.past.pop()[1]

    @precondition(classes)
    @rule(at=choices, how=st.sampled_from(["class", "forgotten class", "sample"]))
    def purge(self, at, how):
        label, before = pick(self.classes(), at), self.model
        ids = sorted(id for id in before.labels if before.labels[id] == label)
        ids = ids[:1] if how == "sample" else ids
        stored = self.handler.answer(requests.GetImages(list(self.pictures))).images
        assert found_in(Path(self.scratch.name), [stored[id] for id in ids]) == len(ids)
        if how == "forgotten class":
            self.handler.answer(requests.Forget(label))
        self.handler.answer(
            requests.Purge(samples=ids) if how == "sample" else requests.Purge(label)
        )
        # Which unlabelled views look like the class is the head's to judge, and not the model's.
        gone = stored.keys() - self.handler.answer(requests.GetImages(list(stored))).images.keys()
        assert gone & before.labels.keys() == set(ids)
        assert found_in(Path(self.scratch.name), [stored[id] for id in gone]) == 0
        labels = {id: label for id, label in before.labels.items() if id not in ids}
        self.model, self.past = Model(labels, before.scene - gone, before.dismissed), []

    @rule(migrates=st.booleans())
    def restart(self, migrates):
        self.handler.learner.store.close()
        if migrates:
            self.backbones.reverse()
            migrate(self.state, self.backbones[0], fit_head)
        self.handler = RequestHandler(self.state)

    @invariant()
    def holds_what_the_model_does(self):
        held = self.handler.answer(requests.GetContents()).classes
        labels = [(id, one.name or f"({one.role})") for one in held for id in one.samples]
        scene = [(id, "(scene)") for id in self.model.scene]
        assert sorted(labels) == sorted([*self.model.labels.items(), *scene])
        assert self.model.dismissed.isdisjoint(self.waiting())

    @invariant()
    def gives_each_sample_its_answer(self):
        if ids := list(self.model.labels):
            verdicts = head_file.read(self.state.head).classify(
                self.handler.learner.store.embeddings(ids)
            )
            assert [one.label or f"({one.status})" for one in verdicts] == [
                *self.model.labels.values()
            ]


def pick(options, at):
    return options[at % len(options)]


def test_any_mix_of_lessons_does_what_it_says(bundle, other_bundle):
    backbones = Encoder(bundle), Encoder(other_bundle)
    no_shrinking = [Phase.generate]  # which would take many minutes
    limits = settings(
        max_examples=int(os.getenv("OWCL_TEST_EXAMPLES", 25)),
        stateful_step_count=30,
        phases=no_shrinking,
    )
    run(lambda: Robot(backbones), settings=limits)
