"""What each recorded sighting was called, and what it is by the answers that are in effect."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from owcl_stream.domain import labels
from owcl_stream.domain.examples import Status
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import RESERVED, TeachAction
from owcl_stream.storage.record_answers import RecordAnswer
from owcl_stream.storage.record_tables import Naming, NamingFilter

_STATUSES: dict[str, Status] = {"ignored": "ignored", "unknown": "unknown"}  # by class id


@dataclass(frozen=True)
class GivenAnswer:
    lesson: str
    called: Naming | None  # by the robot, before the first answer
    naming: Naming | None  # None for a dismissal
    view: str | None

    @property
    def kind(self) -> Literal["confirmed", "corrected", "dismissed"]:
        if not self.naming:
            return "dismissed"
        return "confirmed" if self.called and _same(self.called, self.naming) else "corrected"


class Namings:
    """It holds for one `LabelState`. Every naming that it gives has its class's present name."""

    def __init__(self, known: LabelState, answers: list[RecordAnswer]) -> None:
        self.known, self._all = known, answers
        self.answers: dict[str, GivenAnswer] = {}  # the latest, by sighting
        for answer in answers:
            if known.is_in_effect(known.by_id[answer.lesson]):
                earlier = self.answers.get(answer.sighting)
                called = earlier.called if earlier and earlier.naming else answer.called
                given = GivenAnswer(
                    answer.lesson,
                    called and self.present(called),
                    self._taught(answer),
                    answer.view,
                )
                if given.naming or not earlier:
                    self.answers[answer.sighting] = given

    def present(self, naming: Naming) -> Naming:
        """The naming after any renames and merges. A class that is gone keeps its label."""
        if not naming.class_id:
            return naming
        class_id = self.known.root(naming.class_id)
        return Naming("known", class_id, self.known.names.get(class_id, naming.label))

    def called(self, id: str, recorded: Naming) -> Naming:
        """The robot's verdict, from before any answer could change that of a sighting in view."""
        answer = self.answers.get(id)
        return (answer and answer.naming and answer.called) or self.present(recorded)

    def truth(self, id: str, recorded: Naming) -> Naming:
        answer = self.answers.get(id)
        return (answer and answer.naming) or self.present(recorded)

    def filter(
        self, recorded: Iterable[Naming], matches: Callable[[Naming], bool], as_called: bool
    ) -> NamingFilter:
        """A filter on what sightings are, or on what the robot called them."""
        answered = {
            id: matches(naming)
            for id, answer in self.answers.items()
            if answer.naming and (naming := answer.called if as_called else answer.naming)
        }
        return NamingFilter([each for each in recorded if matches(self.present(each))], answered)

    def precision(self) -> dict[str, tuple[float, int]]:
        """By class id: the fraction of its answered sightings that were right, and their count."""
        reviewed, confirmed = Counter[str](), Counter[str]()
        for answer in self.answers.values():
            if answer.naming and answer.called and (class_id := answer.called.class_id):
                reviewed[class_id] += 1
                confirmed[class_id] += answer.kind == "confirmed"
        return {id: (round(confirmed[id] / count, 4), count) for id, count in reviewed.items()}

    def reviewed_today(self) -> int:
        """The number of lessons of the last 24 hours that answered the review."""
        given = (self.known.by_id[answer.lesson] for answer in self._all if answer.is_review)
        in_effect = filter(self.known.is_in_effect, given)
        return len({lesson.id for lesson in in_effect if 0 <= time.time() - lesson.time < 86400})

    def _taught(self, answer: RecordAnswer) -> Naming | None:
        action = self.known.by_id[answer.lesson].action
        if not isinstance(action, TeachAction):
            return None
        class_id = self.known.owners.get(answer.view or "", action.class_id)
        if class_id in RESERVED:
            return Naming(_STATUSES[class_id])
        return self.present(Naming("known", class_id, action.name))


def has_label(label: str) -> Callable[[Naming], bool]:
    key = labels.key(labels.clean(label))
    return lambda naming: labels.key(naming.label or "") == key


def _same(first: Naming, second: Naming) -> bool:
    keys = {(naming.status, labels.key(naming.label or "")) for naming in (first, second)}
    return len(keys) == 1
