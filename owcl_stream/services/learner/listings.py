"""The listings of classes, samples and lessons."""

import itertools
from collections.abc import Iterator, Mapping

from natsort import natsorted

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import in_parts
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import RESERVED, Lesson, is_description
from owcl_stream.head.neighbours import nearest, sketch
from owcl_stream.head.review import Rivals
from owcl_stream.protocol import replies, requests
from owcl_stream.services.learner import batches, intents
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage import sample_scenes
from owcl_stream.storage.store import Setup, Store

_NEIGHBOURS, _CANDIDATES = 8, 64  # the candidates are found by their sketches
_PICTURES = 4  # of a lesson


def classes(learner: Learner, precision: Mapping[str, tuple[float, int]]) -> replies.Classes:
    known, named = learner.label_state, []
    for id in known.members.keys() - RESERVED:
        members = known.members[id]
        described = list(filter(is_description, members))
        texts = [_sample(sample, learner).text or "" for sample in described]
        sightings = len(set(members.values())) - len(described)
        cover = next(itertools.filterfalse(is_description, members), "") or described[0]
        fields = known.names[id], len(members), sightings, cover, texts
        named.append(replies.ClassInfo(*fields, *precision.get(id, (None, 0))))
    return replies.Classes(
        natsorted(named, key=lambda item: labels.key(item.name)),
        ignored=len(known.members.get("ignored", ())),
        unknown=len(known.members.get("unknown", ())),
    )


def samples(request: requests.ListSamples, learner: Learner) -> replies.Samples:
    known = learner.label_state
    members = known.members.get(request.role or intents.existing(request.label or "", known), {})
    return replies.Samples([_sample(id, learner) for id in members])


def _sample(id: str, learner: Learner) -> replies.SampleInfo:
    file, has_image = learner.store.file_and_has_image(id)
    if is_description(id):
        return replies.SampleInfo(id, None, False, text=file)
    return replies.SampleInfo(id, file, has_image)


def review(label: str, learner: Learner) -> Iterator[replies.ClassReview | None]:
    """Yield None between the parts of a large class, for other requests to go on; then reply."""
    known = learner.label_state
    if not (examples := known.examples(id := intents.existing(label, known))).samples:
        yield replies.ClassReview("described", 0, 0, None, [])
        return
    reviewer, rivals = learner.reviewer(), Rivals()
    found = reviewer.assess(examples, known.sessions(id))
    for number, part in enumerate(in_parts(examples) if examples.samples[1:] else ()):
        if number:
            yield None
        if learner.label_state is not known:  # a lesson has come since
            yield from review(label, learner)
            return
        reviewer.check(part, examples, rivals)
    suspects = [replies.Suspect(*suspect) for suspect in rivals.suspects]
    yield replies.ClassReview(
        found.readiness,
        found.held_out,
        found.recognised,
        rivals.confused_with,
        suspects,
        found.views,
    )


def similar(to: str | list[float], learner: Learner) -> replies.Similar:
    """The samples of any class that are most similar to a sample, a view or an embedding."""
    if isinstance(to, str):
        if not (query := learner.store.sample(to)):
            with learner.record.reading() as reader:
                query = reader.view(to, learner.setup.manifest.fingerprint)
        if to in learner.label_state.set_aside or not query:
            raise OwclError(f"there is no sample or view {to}", "see `owcl samples`", "not_found")
    else:
        (query,) = batches.samples([requests.View(to)], learner.setup)
    known = learner.label_state
    if not (
        ids := [sample for sample in known.owners if sample != to and not is_description(sample)]
    ):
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


def contents(known: LabelState, store: Store) -> replies.Contents:
    found = []
    for id in natsorted(known.names, key=lambda id: labels.key(known.names[id])):
        examples, described = known.examples(id), filter(is_description, known.members[id])
        sightings = [*map(list, examples.sightings), *([sample] for sample in described)]
        found.append(replies.ClassContents(examples.name, examples.role, sightings))
    if known.scene:
        found.append(replies.ClassContents("", "scene", [[id] for id in sorted(known.scene)]))
    scenes = {
        id: scene for id, scene in sample_scenes.by_sample(store).items() if id in known.owners
    }
    return replies.Contents(found, sorted(known.erased), store.copies(), scenes)


def history(known: LabelState, setup: Setup) -> replies.History:
    robots = known.robots()
    found = [
        _lesson(lesson, robots[lesson.origin], known) for lesson in known.log if not lesson.part_of
    ]
    return replies.History(found, robots.get(setup.origin, setup.robot))


def _lesson(lesson: Lesson, robot: str, known: LabelState) -> replies.LessonInfo:
    named = [id for id in getattr(lesson.action, "samples", ()) if known.is_held(id)]
    named = [id for id in named if not is_description(id)]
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
        undoes=lesson.action.lessons if isinstance(lesson.action, lessons.UndoAction) else [],
    )
