"""Choosing the sightings to evict from a full inbox."""

from collections import Counter
from collections.abc import Callable, Iterable

from owcl_stream.domain.label_state import LabelState
from owcl_stream.services.learner.scorer import InboxEntry

MAX_SIGHTINGS = 1200
_MIN_ANSWERED = 100  # answered sightings kept in addition, so that their answers can be undone
_MAX_VALUED_FRAMES = 9  # longer sightings rank equally, or old ones would keep out new ones


def evictions(
    entries: list[InboxEntry], known: LabelState, groups: Callable[[], Iterable[list[InboxEntry]]]
) -> list[InboxEntry]:
    """The entries to evict: answered ones first. `entries` are scored, and the oldest is first."""
    if len(entries) <= MAX_SIGHTINGS:
        return []
    in_view = {entry.sighting.source: entry for entry in entries}.values()
    kept = {entry.sighting.id for entry in in_view}
    waiting = [entry for entry in entries if entry.waits]
    answered = [entry for entry in entries if not entry.waits and entry.sighting.id not in kept]
    answered.sort(key=lambda entry: known.by_id[entry.answers[-1]].counter if entry.answers else 0)
    recent = min(sum(bool(entry.answers) for entry in answered), _MIN_ANSWERED)
    evicted = answered[: min(len(entries) - MAX_SIGHTINGS, len(answered) - recent)]
    candidates = [entry for entry in waiting if entry.sighting.id not in kept]
    for _ in range(min(len(waiting) - MAX_SIGHTINGS, len(candidates))):
        evicted.append(least := _least_valuable(candidates, groups))
        candidates = [entry for entry in candidates if entry is not least]
    return evicted


def _least_valuable(
    entries: list[InboxEntry], groups: Callable[[], Iterable[list[InboxEntry]]]
) -> InboxEntry:
    """From the source with the most entries: the shortest, or the oldest of the largest group."""
    ((source, _),) = Counter(entry.sighting.source for entry in entries).most_common(1)
    own = [entry for entry in entries if entry.sighting.source == source]
    own = [entry for entry in own if not entry.left_out] or own
    briefest = min(own, key=lambda entry: entry.sighting.frames)
    if briefest.sighting.frames < _MAX_VALUED_FRAMES:
        return briefest
    left = {entry.sighting.id for entry in entries}
    members = (left.intersection(entry.sighting.id for entry in group) for group in groups())
    sizes = {id: len(ids) for ids in members for id in ids}
    return max(own, key=lambda entry: sizes[entry.sighting.id])
