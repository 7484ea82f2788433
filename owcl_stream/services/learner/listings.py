"""The listings of classes, samples and lessons."""

from natsort import natsorted

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import RESERVED, Lesson
from owcl_stream.head.neighbours import nearest, sketch
from owcl_stream.head.review import review as review_class
from owcl_stream.protocol import replies, requests
from owcl_stream.services.learner import batches, intents
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.store import Setup

_NEIGHBOURS, _CANDIDATES = 8, 64  # the candidates are found by their sketches
_PICTURES = 4  # of a lesson


def classes(known: LabelState) -> replies.Classes:
    named = [
        replies.ClassInfo(
            known.names[id], len(members), len(set(members.values())), cover=next(iter(members))
        )
        for id, members in known.members.items()
        if id not in RESERVED
    ]
    return replies.Classes(
        natsorted(named, key=lambda item: labels.key(item.name)),
        ignored=len(known.members.get("ignored", ())),
        unknown=len(known.members.get("unknown", ())),
    )


def samples(request: requests.ListSamples, learner: Learner) -> replies.Samples:
    known = learner.label_state
    members = known.members.get(request.role or intents.existing(request.label or "", known), {})
    found = (replies.SampleInfo(id, *learner.store.file_and_has_image(id)) for id in members)
    return replies.Samples(list(found))


def review(label: str, learner: Learner) -> replies.ClassReview:
    known = learner.label_state
    examples = known.examples(intents.existing(label, known))
    found = review_class(learner.weighed_head(), examples, learner.store.embeddings)
    suspects = [replies.Suspect(*suspect) for suspect in found.suspects]
    return replies.ClassReview(
        found.readiness, found.held_out, found.recognised, found.confused_with, suspects
    )


def similar(to: str | list[float], learner: Learner) -> replies.Similar:
    """The samples of any class that are most similar to a sample, a view or an embedding."""
    if isinstance(to, str):
        if to in learner.label_state.set_aside or not (query := learner.store.sample(to)):
            raise OwclError(f"there is no sample or view {to}", "see `owcl samples`", "not_found")
    else:
        (query,) = batches.samples([requests.View(to)], learner.setup)
    known = learner.label_state
    if not (ids := [sample for sample in known.owners if sample != to]):
        return replies.Similar([])
    (places,), _ = nearest(sketch(query.embedding[None]), learner.sketches.of(ids), _CANDIDATES)
    ids = [ids[at] for at in places]
    exact = learner.setup.bundle.similarity(learner.store.embeddings(ids), query.embedding)
    found = sorted(zip(exact.tolist(), ids, strict=True), reverse=True)
    neighbours = []
    for similarity, id in found[:_NEIGHBOURS]:
        role = RESERVED.get(known.owners[id], "named")
        neighbours.append(replies.Neighbour(id, role, known.name_of(id), round(similarity, 4)))
    return replies.Similar(neighbours)


def contents(known: LabelState, copies: dict[str, str]) -> replies.Contents:
    classes = natsorted(known.classes(), key=lambda item: labels.key(item.name))
    found = [
        replies.ClassContents(examples.name, examples.role, list(map(list, examples.sightings)))
        for examples in classes
    ]
    if known.scene:
        found.append(replies.ClassContents("", "scene", [[id] for id in sorted(known.scene)]))
    return replies.Contents(found, sorted(known.erased), copies)


def history(known: LabelState, setup: Setup) -> replies.History:
    robots = known.robots()
    found = [
        _lesson(lesson, robots[lesson.origin], known) for lesson in known.log if not lesson.part_of
    ]
    return replies.History(found, robots.get(setup.origin, setup.robot))


def _lesson(lesson: Lesson, robot: str, known: LabelState) -> replies.LessonInfo:
    named = [id for id in getattr(lesson.action, "samples", ()) if known.is_held(id)]
    is_in_effect = known.is_in_effect(lesson)
    return replies.LessonInfo(
        lesson.id,
        lesson.time,
        robot,
        intents.describe(lesson, known) + intents.describe_effects(lesson, known),
        undone=not is_in_effect,
        undone_by=None if is_in_effect else known.undone[lesson.id],
        can_undo=is_in_effect and not isinstance(lesson.action, lessons.PurgeAction),
        pictures=named[:: max(len(named) // _PICTURES, 1)][:_PICTURES],
    )
