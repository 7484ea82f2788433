"""The videos that a replay plays, and their ground truth, which the pipeline never sees."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.core50 import Core50, Take

Level = Literal["object", "category"]

_TEST_SESSIONS = (3, 7, 10)  # CORe50's official test split


@dataclass(frozen=True)
class ReplayPlan:
    teaching: list[Take]  # in the order of play
    scoring: list[Take]
    taught: list[str]  # the classes that appear in the teaching sessions
    withheld: list[str]
    truth: dict[str, str]  # the class of each frame, by its `file`


def make(
    data: Core50,
    level: Level,
    teach_sessions: Collection[int],
    test_sessions: Collection[int],
    seed: int,
) -> ReplayPlan:
    """Plan a replay in which a random half of the classes is withheld from teaching."""
    teach_sessions, test_sessions = split(data, teach_sessions, test_sessions)
    class_of = class_names(data, level)
    classes = sorted({class_of[number] for _, number in data.files})
    if len(classes) < 2:
        raise OwclError(f"{data.name} has only one {level}", "a replay needs two or more")
    generator = random.Random(seed)
    withheld = sorted(generator.sample(classes, len(classes) // 2))
    taught = [name for name in classes if name not in withheld]

    def playlist(sessions: Collection[int], names: list[str]) -> list[Take]:
        takes = [take for take in data.files if take[0] in sessions and class_of[take[1]] in names]
        if not takes:
            raise OwclError(f"sessions {sorted(sessions)} show no class to teach", "change --seed")
        generator.shuffle(takes)
        return sorted(takes, key=lambda take: take[0])

    truth = {
        data.file_name(member): class_of[number]
        for (_, number), members in data.files.items()
        for member in members
    }
    teaching, scoring = playlist(teach_sessions, taught), playlist(test_sessions, classes)
    return ReplayPlan(teaching, scoring, taught, withheld, truth)


def split(
    data: Core50, teach_sessions: Collection[int], test_sessions: Collection[int]
) -> tuple[Collection[int], Collection[int]]:
    """Return the sessions to teach and to test, with defaults for any that are not given."""
    sessions = sorted({session for session, _ in data.files})
    if missing := {*teach_sessions, *test_sessions} - {*sessions}:
        raise OwclError(f"{data.name} has no session {min(missing)}", f"choose from {sessions}")
    free = [session for session in sessions if session not in teach_sessions]
    test_sessions = test_sessions or [n for n in free if n in _TEST_SESSIONS] or free[-1:]
    teach_sessions = teach_sessions or [n for n in sessions if n not in test_sessions]
    if not teach_sessions or not test_sessions or {*teach_sessions} & {*test_sessions}:
        raise OwclError("teaching and testing need separate sessions", f"choose from {sessions}")
    return teach_sessions, test_sessions


def class_names(data: Core50, level: Level) -> dict[int, str]:
    """Map each object to its class. A category is the object's name without its final number."""
    names, spellings = data.object_names(), dict[str, str]()
    classes = {}
    for number in sorted({number for _, number in data.files}):
        category = names[number].rstrip("0123456789").rstrip("_- ")
        name = labels.clean(category if level == "category" and category else names[number])
        classes[number] = spellings.setdefault(labels.key(name), name)
    return classes


def sessions_of(takes: list[Take]) -> list[int]:
    return sorted({session for session, _ in takes})
