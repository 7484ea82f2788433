"""Making a restored lesson take effect, though its samples have been named again since."""

from collections.abc import Iterator

from msgspec.structs import replace

from owcl_stream.domain import lessons
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import SCENE, Action, Lesson


def repeats(undo: Lesson, known: LabelState, after: LabelState) -> Iterator[tuple[str, Action]]:
    """The actions to repeat for the lessons that `undo` restores, each with its lesson's id.

    A restored lesson returns to its place in the order, where later ones override it. Only what was
    still in effect when it was undone is repeated. `after` includes `undo`.
    """
    assert isinstance(undo.action, lessons.UndoAction)
    undone = known.by_id[undo.action.lesson]
    restored = [
        lesson
        for lesson in known.log
        if after.is_in_effect(lesson) and not known.is_in_effect(lesson)
    ]
    if not (restored and isinstance(undone.action, lessons.UndoAction)):
        return
    then = LabelState(known.log[: known.log.index(undone)])
    for lesson in restored:
        if action := _overridden(lesson.action, then, after):
            yield lesson.whole, action


def _overridden(action: Action, then: LabelState, now: LabelState) -> Action | None:
    def lost(samples: list[str], class_id: str) -> list[str]:
        had = (s for s in samples if then.owners.get(s) == then.root(class_id) and now.is_held(s))
        return [sample for sample in had if now.owners.get(sample) != now.root(class_id)]

    match action:
        case lessons.TeachAction(class_id) if class_id != SCENE:
            sightings = list(filter(None, (lost(views, class_id) for views in action.sightings)))
            return replace(action, sightings=sightings) if sightings else None
        case lessons.RelabelAction(class_id, _, samples) if samples := lost(samples, class_id):
            return replace(action, samples=samples)
        case lessons.RenameAction(class_id, name) if then.names.get(then.root(class_id)) == name:
            return action if now.root(class_id) in now.names and not now.class_named(name) else None
    return None
