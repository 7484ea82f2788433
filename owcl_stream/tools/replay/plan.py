"""What a replay plays, and the truth about it. The pipeline is told none of the truth."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.core50 import Core50, Take

Level = Literal["object", "category"]

_TEST_SESSIONS = (3, 7, 10)  # CORe50's own


@dataclass(frozen=True)
class Plan:
    teaching: list[Take]  # in the order of play
    scoring: list[Take]
    taught: list[str]  # the classes that the operator is shown
    withheld: list[str]
    truth: dict[str, str]  # the class of each frame, by its `file`


def make(
    data: Core50,
    level: Level,
    teach_sessions: Collection[int],
    test_sessions: Collection[int],
    seed: int,
) -> Plan:
    """Half of the classes, drawn by the seed, are left out of the sessions that teach."""
    teach_sessions, test_sessions = split(data, teach_sessions, test_sessions)
    class_of = class_names(data, level)
    classes = sorted({class_of[number] for _, number in data.files})
    if len(classes) < 2:
        raise OwclError(f"{data.name} has one {level}; a replay needs another to leave untaught")
    draw = random.Random(seed)
    withheld = sorted(draw.sample(classes, len(classes) // 2))
    taught = [name for name in classes if name not in withheld]

    def playlist(sessions: Collection[int], names: list[str]) -> list[Take]:
        takes = [take for take in data.files if take[0] in sessions and class_of[take[1]] in names]
        if not takes:
            raise OwclError(
                f"sessions {sorted(sessions)} show no class to teach; try another --seed"
            )
        draw.shuffle(takes)
        return sorted(takes, key=lambda take: take[0])

    truth = {
        data.file_name(member): class_of[number]
        for (_, number), members in data.files.items()
        for member in members
    }
    teaching, scoring = playlist(teach_sessions, taught), playlist(test_sessions, classes)
    return Plan(teaching, scoring, taught, withheld, truth)


def split(
    data: Core50, teach_sessions: Collection[int], test_sessions: Collection[int]
) -> tuple[Collection[int], Collection[int]]:
    """The sessions to teach and those to score, where the user has named one side or neither."""
    sessions = sorted({session for session, _ in data.files})
    if missing := {*teach_sessions, *test_sessions} - {*sessions}:
        raise OwclError(f"{data.name} has no session {min(missing)}; it has {sessions}")
    free = [session for session in sessions if session not in teach_sessions]
    test_sessions = test_sessions or [one for one in free if one in _TEST_SESSIONS] or free[-1:]
    teach_sessions = teach_sessions or [one for one in sessions if one not in test_sessions]
    if not teach_sessions or not test_sessions or {*teach_sessions} & {*test_sessions}:
        raise OwclError(f"a run teaches some sessions and scores others; there are {sessions}")
    return teach_sessions, test_sessions


def class_names(data: Core50, level: Level) -> dict[int, str]:
    """By object. A category is an object's name without the number at its end."""
    names, spellings = data.object_names(), dict[str, str]()
    classes = {}
    for number in sorted({number for _, number in data.files}):
        category = names[number].rstrip("0123456789").rstrip("_- ")
        name = labels.clean(category if level == "category" and category else names[number])
        classes[number] = spellings.setdefault(labels.key(name), name)
    return classes


def sessions_of(takes: list[Take]) -> list[int]:
    return sorted({session for session, _ in takes})
