"""Which sightings leave a full inbox."""

from collections import Counter
from collections.abc import Callable, Iterable

from owcl_stream.domain.label_state import LabelState
from owcl_stream.services.learner.scorer import InboxEntry

MAX_SIGHTINGS = 1200
_MIN_ANSWERED = 100  # that are kept beyond that, so that the latest answers can be undone
_FULL_WORTH = 9  # frames; a longer sighting is worth no more, or old ones would shut out the new


def evictions(
    cases: list[InboxEntry], known: LabelState, groups: Callable[[], Iterable[list[InboxEntry]]]
) -> list[InboxEntry]:
    """From settled cases, the oldest first: the answered, and then the least worth keeping."""
    if len(cases) <= MAX_SIGHTINGS:
        return []
    in_view = {case.sighting.source: case for case in cases}.values()
    kept = {case.sighting.id for case in in_view}
    waiting = [case for case in cases if case.waits]
    answered = [case for case in cases if not case.waits and case.sighting.id not in kept]
    answered.sort(key=lambda case: known.by_id[case.answers[-1]].counter if case.answers else 0)
    recent = min(sum(bool(case.answers) for case in answered), _MIN_ANSWERED)
    evicted = answered[: min(len(cases) - MAX_SIGHTINGS, len(answered) - recent)]
    candidates = [case for case in waiting if case.sighting.id not in kept]
    for _ in range(min(len(waiting) - MAX_SIGHTINGS, len(candidates))):
        evicted.append(least := _least_worth(candidates, groups))
        candidates = [case for case in candidates if case is not least]
    return evicted


def _least_worth(
    cases: list[InboxEntry], groups: Callable[[], Iterable[list[InboxEntry]]]
) -> InboxEntry:
    """Of the source with the most: the briefest; or the oldest of what was seen most often."""
    ((source, _),) = Counter(case.sighting.source for case in cases).most_common(1)
    own = [case for case in cases if case.sighting.source == source]
    own = [case for case in own if not case.left_out] or own
    briefest = min(own, key=lambda case: case.sighting.frames)
    if briefest.sighting.frames < _FULL_WORTH:
        return briefest
    left = {case.sighting.id for case in cases}
    members = (left.intersection(case.sighting.id for case in group) for group in groups())
    sizes = {id: len(ids) for ids in members for id in ids}
    return max(own, key=lambda case: sizes[case.sighting.id])
