"""Finding which sightings have left the inbox, and why."""

from collections import Counter, defaultdict

import numpy as np

from owcl_stream.domain.examples import Role
from owcl_stream.domain.label_state import LabelState
from owcl_stream.domain.lessons import RESERVED, Sample
from owcl_stream.head.neighbours import nearest, sketch
from owcl_stream.protocol.replies import Cleared, Departure
from owcl_stream.services.learner.grouping import Grouping
from owcl_stream.services.learner.scorer import InboxEntry, InboxScorer

BLOCK = 32  # sightings

_Answer = tuple[Role, str | None]


def cleared(
    listed: list[list[InboxEntry]], taught: list[Sample], scorer: InboxScorer, grouping: Grouping
) -> list[Cleared]:
    """The sightings of these earlier groups that a lesson did not answer, but made recognised.

    Scoring a full inbox takes seconds. So the sightings that are most like the taught samples come
    first, and the search ends with a block of which none has left.
    """
    before = {entry.sighting.id: entry for group in listed for entry in group}
    entries = [scorer.entries[id] for id in before if id in scorer.entries]
    entries = [e for e in entries if e.untaught and e.answers == before[e.sighting.id].answers]
    if not entries:
        return []
    means = sketch(np.stack([grouping.mean(entry) for entry in entries]))
    cosines = nearest(means, sketch(np.stack([sample.embedding for sample in taught])))[1][:, 0]
    entries = [entries[at] for at in np.argsort(-cosines)]
    answers: dict[str, _Answer] = {}
    for start in range(0, len(entries), BLOCK):
        scorer.settle(block := entries[start : start + BLOCK])
        if not (found := {e.sighting.id: answer for e in block if (answer := _answer(e))}):
            break
        answers |= found
    sightings, groups = defaultdict[_Answer, list[str]](list), Counter[_Answer]()
    for id, answer in answers.items():
        sightings[answer].append(id)
    for group in listed:
        if all(entry.sighting.id in answers for entry in group):
            groups[Counter(answers[entry.sighting.id] for entry in group).most_common(1)[0][0]] += 1
    return [Cleared(*answer, ids, groups[answer]) for answer, ids in sightings.items()]


def departure(entry: InboxEntry | None, known: LabelState) -> Departure | None:
    """Why a scored entry does not wait; None if it does."""
    if not entry or not entry.sighting.views:
        return Departure("dropped")
    if entry.waits:
        return None
    if entry.is_dismissed:
        return Departure("dismissed")
    owners = Counter(known.owners[view] for view in entry.sighting.views if view in known.owners)
    for class_id, _ in owners.most_common(1):
        return Departure("answered", RESERVED.get(class_id, "named"), known.names[class_id] or None)
    return Departure("recognised", *(_answer(entry) or ()))


def _answer(entry: InboxEntry) -> _Answer | None:
    """What most of a sighting's views are recognised as; None if it still waits."""
    votes = Counter[_Answer](
        ("named" if verdict.status == "known" else verdict.status, verdict.label)
        for verdict in entry.verdicts.values()
        if not verdict.is_question
    )
    return votes.most_common(1)[0][0] if votes and not entry.waits else None
