"""Turning a request, which names labels, into an action, which names ids; and describing it."""

from collections.abc import Sequence

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import Action, Lesson, is_description
from owcl_stream.domain.words import count
from owcl_stream.head import scene
from owcl_stream.protocol import requests

_UNNAMED: dict[type, str] = {
    requests.Ignore: "ignored",
    requests.MarkUnknown: "unknown",
    requests.Adapt: lessons.SCENE,
}
_MAX_EFFECTS = 4  # that a summary names

Intent = tuple[Action, str]  # and its summary


def class_taught(request: requests.Batch, known: LabelState) -> tuple[str, str]:
    """The id and the name of the class that a batch teaches."""
    if isinstance(request, requests.Teach):
        return class_for(request.label, known, is_imported=bool(request.shared))
    return _UNNAMED[type(request)], ""


def describe_teaching(parts: Sequence[lessons.TeachAction]) -> str:
    samples = count(len({sample for part in parts for sample in part.samples}), "sample")
    names = list(dict.fromkeys(part.name for part in parts))
    if parts[0].class_id == lessons.SCENE:
        return f"adapted to the scene from {samples}"
    if all(is_description(sample) for part in parts for sample in part.samples):
        return f"described {names[0] if len(names) == 1 else count(len(names), 'class')} in words"
    if names == [""]:
        return f"marked {samples} as {parts[0].class_id}"
    return f"taught {names[0] if len(names) == 1 else count(len(names), 'class')} from {samples}"


def correct(request: requests.LessonRequest, known: LabelState, origin: str) -> Intent:
    match request:
        case requests.Relabel(samples=samples, label=label):
            class_id, name = class_for(label, known)
            action = lessons.RelabelAction(class_id, name, _in_a_class(samples, known))
            return action, f"relabelled {count(len(action.samples), 'sample')} as {name}"
        case requests.Rename(label=label, to=to):
            class_id, name = existing(label, known), labels.new_name(to)
            if known.class_named(name) not in (None, class_id):
                raise OwclError(
                    f"there is a class {name!r} already", "`owcl merge` joins the two", "conflict"
                )
            summary = f"renamed {known.names[class_id]} to {name}"
            return lessons.RenameAction(class_id, name), summary
        case requests.Merge(label=label, into=into):
            class_id, other = existing(label, known), existing(into, known)
            if class_id == other:
                raise OwclError(f"{label!r} and {into!r} are one class already", code="conflict")
            summary = f"merged {known.names[class_id]} into {known.names[other]}"
            return lessons.MergeAction(class_id, other, known.names[other]), summary
        case requests.Forget(label=str(label), samples=[]):
            class_id = existing(label, known)
            return lessons.ForgetAction(class_id, []), f"forgot {known.names[class_id]}"
        case requests.Forget(label=None, samples=[_, *_] as samples):
            samples = _in_a_class(samples, known)
            return lessons.ForgetAction(None, samples), f"forgot {count(len(samples), 'sample')}"
        case requests.Undo(robot=str(robot), since=float(since)):
            return _undo_robot(robot, since, known)
        case requests.Undo(lesson=id):
            lesson = _undoable(id, known, origin)
            return lessons.UndoAction(lesson.id), _describe_undoing(lesson, known)
    raise OwclError("name either a class or some samples to forget")


def purge(request: requests.Purge, known: LabelState) -> list[str]:
    """The samples to erase."""
    match request:
        case requests.Purge(label=str(label), samples=[], lesson=None):
            return known.kept_under(labels.clean(label))  # a replaced state may have some
        case requests.Purge(label=None, samples=[], lesson=str(id)):
            samples = _exclusive_samples(_lesson(id, known), known)
            if kept := [sample for sample in dict.fromkeys(samples) if sample not in known.erased]:
                return kept
            raise OwclError(f"the lesson {id} holds no samples", "see `owcl history`", "not_found")
        case requests.Purge(label=None, samples=[_, *_], lesson=None):
            return list(dict.fromkeys(request.samples))
    raise OwclError("name one of a class, some samples or a lesson to purge")


def describe(lesson: Lesson, known: LabelState) -> str:
    """A description of a lesson with all its parts."""
    parts = known.taught_by(lesson.id) if isinstance(lesson.action, lessons.TeachAction) else []
    return describe_teaching(parts) if parts else lesson.summary


def describe_effects(lesson: Lesson, known: LabelState) -> str:
    """A suffix for a lesson's summary: what it took from other classes, or why it is delayed."""
    is_adaptation = getattr(lesson.action, "class_id", None) == lessons.SCENE
    if is_adaptation and known.is_in_effect(lesson) and not scene.is_helpful(known.classes()):
        size = scene.MIN_CLASS_SIZE
        return f"; it takes effect once over two thirds of the classes have {size} samples"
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


def _undo_robot(robot: str, since: float, known: LabelState) -> Intent:
    """Undo a robot's lessons since a time, including its undos and what those undid."""
    names = known.robots()
    origin = next((id for id in names if labels.key(names[id]) == labels.key(robot)), None)
    if not origin:
        some = ", ".join(sorted(names.values())[:8]) or "none"
        raise OwclError(
            f"no lesson came from {robot!r}",
            f"`owcl history` has these robots: {some}",
            "not_found",
        )
    given = [
        lesson
        for lesson in known.log
        if (lesson.origin, lesson.part_of) == (origin, None)
        and lesson.time >= since
        and not isinstance(lesson.action, lessons.PurgeAction)
    ]
    if not any(map(known.is_in_effect, given)):
        raise OwclError(
            f"no lesson of {names[origin]} since then is in effect",
            "see `owcl history`",
            "not_found",
        )
    first, *others = (lesson.id for lesson in given)
    summary = f"undid: {count(len(given), 'lesson')} of {names[origin]}"
    return lessons.UndoAction(first, others), summary


def existing(label: str, known: LabelState) -> str:
    if class_id := known.class_named(labels.clean(label)):
        return class_id
    raise OwclError(f"there is no class {label!r}", "see `owcl classes`", "not_found")


def whole_of(request: requests.Batch, known: LabelState) -> str | None:
    """The id of the lesson that this batch continues."""
    if not request.part_of:
        return None
    lesson = _lesson(request.part_of, known)
    if not isinstance(lesson.action, lessons.TeachAction) or not known.is_in_effect(lesson):
        raise OwclError(
            f"the lesson {lesson.id} is undone, or teaches nothing", "start a new one", "conflict"
        )
    return lesson.id


def class_for(label: str, known: LabelState, is_imported: bool = False) -> tuple[str, str]:
    """The id and the name of an existing or new class. An imported one keeps any name."""
    if class_id := known.class_named(labels.clean(label)):
        return class_id, known.names[class_id]
    return requests.new_id(), labels.clean(label) if is_imported else labels.new_name(label)


def _in_a_class(samples: list[str], known: LabelState) -> list[str]:
    if not samples:
        raise OwclError("no samples were named", "see `owcl samples`")
    for sample in samples:
        if sample not in known.owners:
            raise OwclError(f"no class has the sample {sample}", "see `owcl samples`", "not_found")
    return list(dict.fromkeys(samples))


def _exclusive_samples(lesson: Lesson, known: LabelState) -> list[str]:
    """A lesson's samples. It is an error if another lesson teaches the same pictures."""
    samples = [sample for part in known.taught_by(lesson.id) for sample in part.samples]
    counting = known.owners.keys() & samples
    for other in filter(known.is_in_effect, known.log):
        if other.whole != lesson.id and not counting.isdisjoint(other.taught):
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
    own = (
        lesson.id
        for lesson in filter(known.is_in_effect, reversed(known.log))
        if lesson.origin == origin
        and not isinstance(lesson.action, lessons.UndoAction)
        # A lesson's backgrounds may come after later lessons.
        and not (lesson.part_of and getattr(lesson.action, "is_background", False))
    )
    id = id or next(own, None)
    if not id:
        raise OwclError(
            "there is no lesson to undo that was given here", "see `owcl history`", "not_found"
        )
    lesson = _lesson(id, known)
    if isinstance(lesson.action, lessons.PurgeAction):
        raise OwclError(
            "a purge cannot be undone", "name another lesson from `owcl history`", "conflict"
        )
    if not known.is_in_effect(lesson):
        raise OwclError(f"the lesson {id} is undone already", "see `owcl history`", "conflict")
    return lesson
