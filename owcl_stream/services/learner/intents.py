"""From a request, which speaks in labels, to an action, which speaks in ids; or to a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import Action, Lesson
from owcl_stream.domain.words import count
from owcl_stream.head import scene
from owcl_stream.protocol import requests

_UNNAMED: dict[type, str] = {
    requests.Ignore: "ignored",
    requests.MarkUnknown: "unknown",
    requests.Adapt: lessons.SCENE,
}
_MAX_EFFECTS = 4  # that a summary names


@dataclass(frozen=True)
class Intent:
    action: Action
    summary: str


def teach(request: requests.Batch, sightings: list[list[str]], known: LabelState) -> Intent:
    if isinstance(request, requests.Teach):
        class_id, name = _class_for(request.label, known)
    else:
        class_id, name = _UNNAMED[type(request)], ""
    action = lessons.TeachAction(class_id, name, sightings)
    return Intent(action, describe_teaching([action]))


def describe_teaching(parts: Sequence[lessons.TeachAction]) -> str:
    samples = count(len({sample for part in parts for sample in part.samples}), "sample")
    names = list(dict.fromkeys(part.name for part in parts))
    if parts[0].class_id == lessons.SCENE:
        return f"adapted to the scene from {samples}"
    if names == [""]:
        return f"marked {samples} as {parts[0].class_id}"
    return f"taught {names[0] if len(names) == 1 else count(len(names), 'class')} from {samples}"


def correct(request: requests.LessonRequest, known: LabelState, origin: str) -> Intent:
    match request:
        case requests.Relabel(samples=samples, label=label):
            class_id, name = _class_for(label, known)
            action = lessons.RelabelAction(class_id, name, _counting(samples, known))
            return Intent(action, f"relabelled {count(len(action.samples), 'sample')} as {name}")
        case requests.Rename(label=label, to=to):
            class_id, name = existing(label, known), labels.clean(to)
            if known.class_named(name) not in (None, class_id):
                raise OwclError(
                    f"there is a class {name!r} already", "`owcl merge` joins the two", "conflict"
                )
            summary = f"renamed {known.names[class_id]} to {name}"
            return Intent(lessons.RenameAction(class_id, name), summary)
        case requests.Merge(label=label, into=into):
            class_id, other = existing(label, known), existing(into, known)
            if class_id == other:
                raise OwclError(f"{label!r} and {into!r} are one class already", code="conflict")
            summary = f"merged {known.names[class_id]} into {known.names[other]}"
            return Intent(lessons.MergeAction(class_id, other, known.names[other]), summary)
        case requests.Forget(label=str(label), samples=[]):
            class_id = existing(label, known)
            return Intent(lessons.ForgetAction(class_id, []), f"forgot {known.names[class_id]}")
        case requests.Forget(label=None, samples=[_, *_] as samples):
            samples = _counting(samples, known)
            return Intent(
                lessons.ForgetAction(None, samples), f"forgot {count(len(samples), 'sample')}"
            )
        case requests.Undo(robot=str(robot), since=float(since)):
            return _recall(robot, since, known)
        case requests.Undo(lesson=id):
            lesson = _undoable(id, known, origin)
            return Intent(lessons.UndoAction(lesson.id), _describe_undoing(lesson, known))
    raise OwclError("name either a class or some samples to forget")


def purge(request: requests.Purge, known: LabelState) -> list[str]:
    """The samples to erase."""
    match request:
        case requests.Purge(label=str(label), samples=[], lesson=None):
            return known.kept_under(labels.clean(label))  # a replaced state may have some
        case requests.Purge(label=None, samples=[], lesson=str(id)):
            samples = _only_in(_lesson(id, known), known)
            if kept := [sample for sample in dict.fromkeys(samples) if sample not in known.erased]:
                return kept
            raise OwclError(f"the lesson {id} holds no samples", "see `owcl history`", "not_found")
        case requests.Purge(label=None, samples=[_, *_], lesson=None):
            return list(dict.fromkeys(request.samples))
    raise OwclError("name one of a class, some samples or a lesson to purge")


def describe(lesson: Lesson, known: LabelState) -> str:
    """A lesson, with all its parts."""
    parts = known.taught_by(lesson.id) if isinstance(lesson.action, lessons.TeachAction) else []
    return describe_teaching(parts) if parts else lesson.summary


def describe_effects(lesson: Lesson, known: LabelState) -> str:
    """To follow a lesson's description: what it took from other classes, or why it must wait."""
    is_adaptation = getattr(lesson.action, "class_id", None) == lessons.SCENE
    if is_adaptation and known.stands(lesson) and not scene.is_helpful(known.classes()):
        return "; it takes effect once over two thirds of the classes have two samples"
    effects = [
        f"took {count(taken.samples, 'sample')} from {taken.name or f'the {id} class'}"
        + ", which is now empty" * taken.emptied
        for id, taken in known.taken_by(lesson)
    ]
    if more := effects[_MAX_EFFECTS:]:
        effects[_MAX_EFFECTS:] = [f"and from {count(len(more), 'more class')}"]
    return "".join(f"; {effect}" for effect in effects)


def _describe_undoing(lesson: Lesson, known: LabelState) -> str:
    restores, what = False, describe(lesson, known)
    while isinstance(undo := lesson.action, lessons.UndoAction):
        restores, undone = not restores, known.by_id.get(undo.lesson)
        if undo.others or not undone or undone.counter >= lesson.counter:
            what = count(len(undo.lessons), "lesson")
            break
        lesson, what = undone, describe(undone, known)
    return f"{'restored' if restores else 'undid'}: {what}"


def _recall(robot: str, since: float, known: LabelState) -> Intent:
    """Its undos are undone too, and so are the lessons that they would bring back."""
    names = known.robots()
    origin = next((one for one in names if labels.key(names[one]) == labels.key(robot)), None)
    if not origin:
        some = ", ".join(sorted(names.values())[:8]) or "none"
        raise OwclError(
            f"no lesson came from {robot!r}",
            f"`owcl history` has these robots: {some}",
            "not_found",
        )
    given = [
        one
        for one in known.log
        if (one.origin, one.part_of) == (origin, None)
        and one.time >= since
        and not isinstance(one.action, lessons.PurgeAction)
    ]
    if not any(map(known.stands, given)):
        raise OwclError(
            f"no lesson of {names[origin]} since then stands", "see `owcl history`", "not_found"
        )
    first, *others = (one.id for one in given)
    summary = f"undid: {count(len(given), 'lesson')} of {names[origin]}"
    return Intent(lessons.UndoAction(first, others), summary)


def existing(label: str, known: LabelState) -> str:
    if class_id := known.class_named(labels.clean(label)):
        return class_id
    raise OwclError(f"there is no class {label!r}", "see `owcl classes`", "not_found")


def whole_of(request: requests.Batch, known: LabelState) -> str | None:
    """The id of the lesson that this batch continues."""
    if not request.part_of:
        return None
    lesson = _lesson(request.part_of, known)
    if not isinstance(lesson.action, lessons.TeachAction) or not known.stands(lesson):
        raise OwclError(
            f"the lesson {lesson.id} is undone or is no batch", "start a new one", "conflict"
        )
    return lesson.id


def _class_for(label: str, known: LabelState) -> tuple[str, str]:
    name = labels.clean(label)
    class_id = known.class_named(name) or requests.new_id()
    return class_id, known.names.get(class_id, name)


def _counting(samples: list[str], known: LabelState) -> list[str]:
    if not samples:
        raise OwclError("no samples were named", "see `owcl samples`")
    for sample in samples:
        if sample not in known.owners:
            raise OwclError(f"no class has the sample {sample}", "see `owcl samples`", "not_found")
    return list(dict.fromkeys(samples))


def _only_in(lesson: Lesson, known: LabelState) -> list[str]:
    """A lesson's samples, if no other lesson needs them. A picture taught twice is kept once."""
    samples = [sample for part in known.taught_by(lesson.id) for sample in part.samples]
    counting = known.owners.keys() & samples
    for other in known.log:
        if (
            isinstance(other.action, lessons.TeachAction)
            and other.whole != lesson.id
            and known.stands(other)
            and not counting.isdisjoint(other.action.samples)
        ):
            raise OwclError(
                f"the lesson {other.whole} teaches some of the same pictures",
                "undo it first, or purge by class or by sample",
                "conflict",
            )
    return samples


def _lesson(id: str, known: LabelState) -> Lesson:
    if id not in known.by_id:
        raise OwclError(f"there is no lesson {id}", "see `owcl history`", "not_found")
    return known.by_id.get(known.by_id[id].whole, known.by_id[id])


def _undoable(id: str | None, known: LabelState, origin: str) -> Lesson:
    own = (one for one in reversed(known.log) if one.origin == origin and known.stands(one))
    id = id or next((one.id for one in own if not isinstance(one.action, lessons.UndoAction)), None)
    if not id:
        raise OwclError(
            "there is no lesson to undo that was given here", "see `owcl history`", "not_found"
        )
    lesson = _lesson(id, known)
    if isinstance(lesson.action, lessons.PurgeAction):
        raise OwclError(
            "a purge cannot be undone", "name another lesson from `owcl history`", "conflict"
        )
    if not known.stands(lesson):
        raise OwclError(f"the lesson {id} is undone already", "see `owcl history`", "conflict")
    return lesson
