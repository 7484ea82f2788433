"""The class of every sample, computed from a set of lessons, whatever order they arrived in."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from owcl_stream.domain import labels, lessons
from owcl_stream.domain.examples import MIN_VIEWS, Examples
from owcl_stream.domain.lessons import RESERVED, SCENE, Lesson, is_background, is_description

_Sighting = tuple[str, int]  # a lesson's id, and a place in it
_SESSION_GAP_S = 3600  # lessons that are further apart than this belong to different sessions
_MAX_MISSED = 2**32  # more lessons than any robot can have missed


@dataclass
class ClassLoss:
    name: str
    samples: int = 0
    emptied: bool = False


class LabelState:
    """The lessons applied in (counter, origin) order. A class exists while it has samples."""

    def __init__(self, log: Iterable[Lesson], set_aside: Iterable[str] = ()) -> None:
        """`set_aside` names the samples that have no embedding by the bundle in use."""
        self.set_aside = set(set_aside)
        self.log = sorted(log, key=lambda lesson: (lesson.counter, lesson.origin, lesson.id))
        self.by_id = {lesson.id: lesson for lesson in self.log}
        self.names: dict[str, str] = {}  # by class id
        self._ids: dict[str, str] = {}  # of the named classes, by the key of the name
        self.members: dict[str, dict[str, _Sighting]] = {}  # by class id, then sample id
        self.owners: dict[str, str] = {}  # the class id of each sample that the head uses
        self.scene: set[str] = set()  # the unlabelled samples: views and backgrounds
        self.erased: set[str] = set()
        self._last_class: dict[str, str] = {}  # the last class id of forgotten and undone samples
        self._last_names: dict[str, str] = {}  # of every class that there has been
        self._earlier_names: dict[str, set[str]] = defaultdict(set)  # their keys, by class id
        self._merged: dict[str, str] = {}
        self._teachings: dict[str, list[lessons.TeachAction]] = {}  # by the id of the whole lesson
        # By the id of a whole lesson that teaches: what it took from each other class.
        self._taken: dict[str, dict[str, ClassLoss]] = defaultdict(dict)
        self.undone: dict[str, str] = {}  # the id of each undone lesson, and of its undo
        for lesson in reversed(self.log):  # backwards, as an undo can itself be undone
            if isinstance(lesson.action, lessons.UndoAction) and self.is_in_effect(lesson):
                self.undone |= dict.fromkeys(lesson.action.lessons, lesson.id)
        for lesson in self.log:
            if isinstance(lesson.action, lessons.TeachAction):
                self._teachings.setdefault(lesson.whole, []).append(lesson.action)
                self.erased.difference_update(lesson.action.samples)
                if not self.is_in_effect(lesson) and lesson.action.class_id != SCENE:
                    self._last_class |= dict.fromkeys(lesson.action.samples, lesson.action.class_id)
                    self._last_names.setdefault(lesson.action.class_id, lesson.action.name)
            if self.is_in_effect(lesson):
                losses = self._losses(lesson)
                self._apply(lesson)
                self._note_losses(lesson, losses)
        self.set_aside -= self.erased
        self._take(self.set_aside)
        self.scene -= self.set_aside

    def is_in_effect(self, lesson: Lesson) -> bool:
        return isinstance(lesson.action, lessons.PurgeAction) or self.undone.keys().isdisjoint(
            (lesson.id, lesson.whole)
        )

    def next_counter(self) -> int:
        """The next Lamport counter. An absurdly high one is ignored, or they could run out."""
        plausible = (
            lesson for lesson in reversed(self.log) if lesson.counter < len(self.log) + _MAX_MISSED
        )
        return next((lesson.counter + 1 for lesson in plausible), 1)

    def is_held(self, sample: str) -> bool:
        return sample not in self.erased and sample not in self.set_aside

    def held(self) -> list[str]:
        """Every sample that has been taught and has an embedding, even if it is in no class now."""
        parts = (part for parts in self._teachings.values() for part in parts)
        taught = dict.fromkeys(sample for part in parts for sample in part.samples)
        return list(filter(self.is_held, taught))

    def scene_views(self) -> list[str]:
        """The unlabelled samples that the head adapts to."""
        return [sample for sample in self.scene if not is_background(sample)]

    def backgrounds(self) -> list[str]:
        return list(filter(is_background, self.scene))

    def backgrounds_of(self, samples: Iterable[str]) -> list[str]:
        """The backgrounds of every lesson that taught one of these samples."""
        chosen, found = {sample for sample in samples if not is_background(sample)}, list[str]()
        for parts in self._teachings.values():
            taught = [sample for part in parts for sample in part.samples]
            if not chosen.isdisjoint(taught):
                found += (s for s in taught if is_background(s) and s not in self.erased)
        return found

    def class_named(self, label: str) -> str | None:
        return self._ids.get(labels.key(label))

    def name_of(self, sample: str) -> str | None:
        """The name of a sample's class; None if it is ignored or marked unknown."""
        return self.names[self.owners[sample]] or None

    def kept(self) -> dict[str, list[str]]:
        """The stored samples of each class id, including forgotten and undone ones."""
        kept = defaultdict(list)
        for sample, class_id in (self._last_class | self.owners).items():
            if sample not in self.erased:
                kept[self.root(class_id)].append(sample)
        return kept

    def kept_under(self, label: str) -> list[str]:
        """The stored samples of this class, and of former classes with any name that it has had."""
        keys, kept = {labels.key(label)}, self.kept()
        last = {id: labels.key(name) for id, name in self._last_names.items()}
        named = {id for id in kept if last.get(id) in keys}
        keys.update(*(names for id, names in self._earlier_names.items() if self.root(id) in named))
        gone = {id for id in kept if id not in self.names and last.get(id) in keys}
        return [sample for id in kept if id in named | gone for sample in kept[id]]

    def contents(self) -> tuple[dict[str, str], set[str]]:
        """Each sample's class name, and the scene's views: all that a lesson can change."""
        return {s: self.names[id] or id for s, id in self.owners.items()}, self.scene

    def is_local(self, lesson: Lesson) -> bool:
        """Whether a lesson concerns only this robot's inbox: a dismissal, or an undo of one."""
        while isinstance(undo := lesson.action, lessons.UndoAction) and not undo.others:
            if not (undone := self.by_id.get(undo.lesson)) or undone.counter >= lesson.counter:
                break
            lesson = undone
        return isinstance(lesson.action, lessons.DismissAction)

    def sighting_of(self, sample: str) -> _Sighting:
        return self.members[self.owners[sample]][sample]

    def examples(self, class_id: str) -> Examples:
        """A class's pictures, by sighting."""
        sightings = defaultdict(list)
        for sample, sighting in self.members[class_id].items():
            if not is_description(sample):
                sightings[sighting].append(sample)
        role = RESERVED.get(class_id, "named")
        return Examples(self.names[class_id], role, tuple(map(tuple, sightings.values())))

    def classes(self) -> list[Examples]:
        """The classes that have pictures."""
        return list(self._classes)

    @cached_property
    def _classes(self) -> list[Examples]:
        return [examples for examples in map(self.examples, self.names) if examples.sightings]

    def sessions(self, class_id: str) -> Examples:
        """A class's pictures, grouped by teaching session in place of by sighting."""
        examples, sessions = self.examples(class_id), list[list[str]]()
        taught = [(self.by_id[self.sighting_of(own[0])[0]].time, own) for own in examples.sightings]
        previous = -math.inf
        for time, samples in sorted(taught):
            if time - previous > _SESSION_GAP_S:
                sessions.append([])
            sessions[-1] += samples
            previous = time
        return replace(examples, sightings=tuple(map(tuple, sessions)))

    def descriptions(self) -> dict[str, str]:
        """The class name of each description in use: those of classes with few pictures."""
        found: dict[str, str] = {}
        for class_id, members in self.members.items():
            pictures = itertools.islice(itertools.filterfalse(is_description, members), MIN_VIEWS)
            if len(list(pictures)) < MIN_VIEWS and class_id not in RESERVED:
                found |= dict.fromkeys(filter(is_description, members), self.names[class_id])
        return dict(sorted(found.items()))

    def taught_by(self, whole: str) -> list[lessons.TeachAction]:
        """The teach actions of a lesson and of its parts, without the backgrounds."""
        parts = self._teachings.get(whole, [])
        return [part for part in parts if not part.is_background] or parts

    def taken_by(self, lesson: Lesson) -> list[tuple[str, ClassLoss]]:
        """The samples that each class lost to a lesson, or to the lessons that an undo restored."""
        wholes = [lesson.whole]
        if isinstance(lesson.action, lessons.UndoAction):
            undone = getattr(self.by_id.get(lesson.action.lesson), "action", None)
            wholes = undone.lessons if isinstance(undone, lessons.UndoAction) else []
        return [loss for whole in wholes for loss in self._taken.get(whole, {}).items()]

    def robots(self) -> dict[str, str]:
        """The name of each origin: its latest, with a suffix if another has the same."""
        names = {lesson.origin: lesson.robot for lesson in self.log}
        uses = Counter(map(labels.key, names.values()))
        return {
            origin: name if name and uses[labels.key(name)] == 1 else f"{name}~{origin[:6]}"
            for origin, name in names.items()
        }

    def newest_task(self) -> set[str]:
        for lesson in filter(self.is_in_effect, reversed(self.log)):
            if isinstance(lesson.action, lessons.TeachAction) and lesson.action.class_id != SCENE:
                return {sample for part in self.taught_by(lesson.whole) for sample in part.samples}
        return set()

    def _losses(self, lesson: Lesson) -> dict[str, tuple[str, str]]:
        """The class id and name, before a lesson that teaches, of each sample that it names."""
        action = lesson.action
        if lesson.whole not in self._teachings or getattr(action, "class_id", None) == SCENE:
            return {}
        owned = (sample for sample in getattr(action, "samples", ()) if sample in self.owners)
        return {sample: (self.owners[sample], self.names[self.owners[sample]]) for sample in owned}

    def _note_losses(self, lesson: Lesson, losses: dict[str, tuple[str, str]]) -> None:
        for sample, (class_id, name) in losses.items():
            if self.owners.get(sample) != class_id:
                taken = self._taken[lesson.whole].setdefault(class_id, ClassLoss(name))
                taken.samples += 1
                taken.emptied = class_id not in self.members

    def _apply(self, lesson: Lesson) -> None:
        match lesson.action:
            case lessons.TeachAction(class_id=lessons.SCENE):
                self.scene.update(lesson.action.samples)
            case lessons.TeachAction(class_id, name, sightings):
                places = {s: (lesson.id, at) for at, views in enumerate(sightings) for s in views}
                self._put(places, class_id, name)
            case lessons.RelabelAction(class_id, name, samples):
                self._put(self._places(samples), class_id, name)
                # Even if the lesson that taught them is undone.
                self._last_class |= dict.fromkeys(samples, class_id)
                self._last_names.setdefault(class_id, name)
            case lessons.RenameAction(class_id, name) if self.root(class_id) in self.members:
                class_id = self.root(class_id)
                self._put(self._take(self.members[class_id]), class_id, name)
            case lessons.MergeAction(class_id, into, name):
                class_id, into = self.root(class_id), self.root(into)
                if class_id != into:
                    self._merged[class_id] = into
                    self._put(self._take(self.members.get(class_id, ())), into, name)
            case lessons.ForgetAction(class_id, samples):
                self._take([*samples, *self.members.get(self.root(class_id or ""), ())])
            case lessons.PurgeAction(samples):
                self._take(samples)
                self.scene.difference_update(samples)
                self.erased.update(samples)

    def root(self, class_id: str) -> str:
        """The class that this one is, or has been merged into."""
        while class_id in self._merged:
            class_id = self._merged[class_id]
        return class_id

    def _places(self, samples: Iterable[str]) -> dict[str, _Sighting]:
        return {s: self.sighting_of(s) for s in samples if s in self.owners}

    def _take(self, samples: Iterable[str]) -> dict[str, _Sighting]:
        places = self._places(samples)
        for sample in places:
            class_id = self.owners.pop(sample)
            self._last_class[sample] = class_id
            del self.members[class_id][sample]
            if not self.members[class_id]:
                del self.members[class_id]
                self._ids.pop(labels.key(self.names.pop(class_id)), None)
        return places

    def _put(self, places: dict[str, _Sighting], class_id: str, name: str) -> None:
        class_id = self.root(class_id)
        if class_id not in self.names and (namesake := self.class_named(name)):
            self._merged[class_id] = namesake  # classes with equal names are one
            class_id = namesake
        name = self.names.get(class_id, name)
        self._take(places)
        if places:
            self.names[class_id] = self._last_names[class_id] = name
            self._earlier_names[class_id].add(key := labels.key(name))
            if key:
                self._ids[key] = class_id
            self.members.setdefault(class_id, {}).update(places)
            self.owners |= dict.fromkeys(places, class_id)
