"""Finding which sightings still wait for a label, with as little scoring as possible."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import DismissAction, Lesson
from owcl_stream.head.base import Verdict, needs_a_label
from owcl_stream.protocol.replies import SightingInfo
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage.inbox_store import Answer

_BATCH = 96  # views scored at a time: efficient, and short enough not to delay a request


@dataclass
class InboxEntry:
    """A sighting, its answers that are in effect, and the head's verdicts on its views so far."""

    sighting: SightingInfo
    untaught: list[str]
    answers: list[str]  # lessons
    is_dismissed: bool
    left_out: list[str]  # views that wait for an answer, whatever their verdicts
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
        """The fewest further views that could show that it needs a label; none once decided."""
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
    """Whether a dismissal is in effect. It ends if an earlier answer is undone after it."""
    undone_at = 0
    for lesson in answers:
        if not known.is_in_effect(lesson):
            undo = known.undone.get(lesson.id) or known.undone[lesson.whole]
            undone_at = max(undone_at, known.by_id[undo].counter)
        elif isinstance(lesson.action, DismissAction) and lesson.counter > undone_at:
            return True
    return False


class InboxScorer:
    """The head's verdicts on the inbox, computed one batch of views at a time."""

    def __init__(self, learner: Learner) -> None:
        self.entries: dict[str, InboxEntry] = {}  # the oldest first
        self.unsettled: dict[str, InboxEntry] = {}
        self.head, self.label_state = learner.head, learner.label_state
        self._learner, self._store = learner, learner.store
        self._answers: Mapping[str, list[Answer]] = {}

    def load(self, sightings: list[SightingInfo], answers: Mapping[str, list[Answer]]) -> None:
        """Replace all entries, and keep the verdicts that still hold."""
        old, new = self.head, self._learner.head
        has_same_verdicts = old.weights is new.weights and (old.names, old.words) == (
            new.names,
            new.words,
        )
        earlier = self.entries if has_same_verdicts else {}
        self.head, self.label_state, self._answers = new, self._learner.label_state, answers
        self.entries, self.unsettled = {}, {}
        for sighting in sightings:
            self.put(sighting, earlier.get(sighting.id))

    def put(self, sighting: SightingInfo, earlier: InboxEntry | None) -> None:
        known, verdicts = self.label_state, earlier.verdicts if earlier else {}
        untaught = [view for view in sighting.views if view not in known.owners]
        given = self._answers.get(sighting.id, [])
        answers = [answer for answer in given if known.is_in_effect(known.by_id[answer.lesson])]
        self.entries[sighting.id] = self.unsettled[sighting.id] = InboxEntry(
            sighting,
            untaught,
            [answer.lesson for answer in answers],
            _is_dismissed([known.by_id[answer.lesson] for answer in given], known),
            [view for view in untaught if answers and view in answers[-1].left_out],
            {view: verdicts[view] for view in untaught if view in verdicts},
        )

    def remove(self, id: str) -> None:
        self.entries.pop(id, None)
        self.unsettled.pop(id, None)

    def step(self) -> None:
        """Score one batch of the undecided entries."""
        self._score(list(itertools.islice(self.unsettled.values(), _BATCH)))

    def settle(self, entries: list[InboxEntry]) -> None:
        while entries := [entry for entry in entries if entry.sighting.id in self.unsettled]:
            self._score(entries[:_BATCH])

    def _score(self, entries: list[InboxEntry]) -> None:
        wanted: list[tuple[InboxEntry, str]] = []
        for entry in entries:
            if not (views := entry.to_score()):
                del self.unsettled[entry.sighting.id]
            elif len(wanted) < _BATCH:
                wanted += [(entry, view) for view in views]
        if wanted:
            views = [view for _, view in wanted]
            tokens = self._learner.tokens(views) if self.head.context else ()
            verdicts = self.head.classify(self._store.embeddings(views), tokens)
            for (entry, view), verdict in zip(wanted, verdicts, strict=True):
                entry.verdicts[view] = verdict
