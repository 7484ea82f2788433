"""Which sightings still wait for a label, found with as little scoring as will settle it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import DismissAction, Lesson
from owcl_stream.head.base import Verdict, needs_a_label
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.inbox_store import Answer

_SLICE = 96  # views scored at a time: enough to be efficient, and few enough to hold nobody up


@dataclass
class InboxEntry:
    """A sighting, the answers to it that stand, and what the head has said of its views so far."""

    sighting: SightingInfo
    untaught: list[str]
    answers: list[str]  # lessons
    is_dismissed: bool
    left_out: list[str]  # views that wait for an answer, whatever the head makes of them
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    @property
    def listed(self) -> list[str]:
        """The views that the operator is shown."""
        return self.left_out or self.untaught

    @property
    def waits(self) -> bool:
        is_unknown = needs_a_label(self._questions, len(self.sighting.views))
        return bool(self.left_out) or (is_unknown and not self.is_dismissed)

    def to_score(self) -> list[str]:
        """The fewest views that might show that it waits. None, once it is settled either way."""
        unscored = [view for view in self.listed if view not in self.verdicts]
        if self.left_out or self.is_dismissed:
            return unscored if self.left_out else []  # for the suggestions
        questions = self._questions
        for more in range(len(unscored) + 1):
            if needs_a_label(questions + more, len(self.sighting.views)):
                return unscored[:more]
        return []

    @property
    def _questions(self) -> int:
        return sum(verdict.is_question for verdict in self.verdicts.values())


def _is_dismissed(answers: list[Lesson], known: LabelState) -> bool:
    """A dismissal is of what earlier answers left. If one is undone after it, all waits again."""
    undone_at = 0
    for lesson in answers:
        if not known.stands(lesson):
            undo = known.undone.get(lesson.id) or known.undone[lesson.whole]
            undone_at = max(undone_at, known.by_id[undo].counter)
        elif isinstance(lesson.action, DismissAction) and lesson.counter > undone_at:
            return True
    return False


class InboxScorer:
    """The verdicts of the head on the inbox. Scoring goes a slice at a time."""

    def __init__(self, learner: Learner) -> None:
        self.cases: dict[str, InboxEntry] = {}  # the oldest first
        self.unsettled: dict[str, InboxEntry] = {}
        self.head, self.label_state = learner.head, learner.label_state
        self._learner, self._store = learner, learner.store
        self._answers: Mapping[str, list[Answer]] = {}

    def load(self, sightings: list[SightingInfo], answers: Mapping[str, list[Answer]]) -> None:
        """Start again from these, with the verdicts that still hold."""
        old, new = self.head, self._learner.head
        has_same_verdicts = old.arrays is new.arrays and old.names == new.names
        earlier = self.cases if has_same_verdicts else {}
        self.head, self.label_state, self._answers = new, self._learner.label_state, answers
        self.cases, self.unsettled = {}, {}
        for sighting in sightings:
            self._put(sighting, earlier.get(sighting.id))

    def put(self, sighting: SightingInfo) -> None:
        self._put(sighting, self.cases.get(sighting.id))

    def _put(self, sighting: SightingInfo, earlier: InboxEntry | None) -> None:
        known, verdicts = self.label_state, earlier.verdicts if earlier else {}
        untaught = [view for view in sighting.views if view not in known.owners]
        given = self._answers.get(sighting.id, [])
        answers = [answer for answer in given if known.stands(known.by_id[answer.lesson])]
        self.cases[sighting.id] = self.unsettled[sighting.id] = InboxEntry(
            sighting,
            untaught,
            [answer.lesson for answer in answers],
            _is_dismissed([known.by_id[answer.lesson] for answer in given], known),
            [view for view in untaught if answers and view in answers[-1].left_out],
            {view: verdicts[view] for view in untaught if view in verdicts},
        )

    def remove(self, id: str) -> None:
        self.cases.pop(id, None)
        self.unsettled.pop(id, None)

    def step(self) -> None:
        """Score one slice of what is unsettled."""
        self._score(list(itertools.islice(self.unsettled.values(), _SLICE)))

    def settle(self, cases: list[InboxEntry]) -> None:
        while cases := [case for case in cases if case.sighting.id in self.unsettled]:
            self._score(cases[:_SLICE])

    def _score(self, cases: list[InboxEntry]) -> None:
        wanted: list[tuple[InboxEntry, str]] = []
        for case in cases:
            if not (views := case.to_score()):
                del self.unsettled[case.sighting.id]
            elif len(wanted) < _SLICE:
                wanted += [(case, view) for view in views]
        if wanted:
            verdicts = self.head.classify(self._store.embeddings([view for _, view in wanted]))
            for (case, view), verdict in zip(wanted, verdicts, strict=True):
                case.verdicts[view] = verdict
