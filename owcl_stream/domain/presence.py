"""When an object appears, changes or leaves: a few events from a source's many predictions."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from owcl_stream.domain import boxes
from owcl_stream.domain.events import DetectedObject, ObjectEvent, Prediction

_NOMINAL_FRAME_S = 1 / 30  # for a frame whose time is not after the previous one's
_MIN_IOU = 0.3  # for a new sighting to continue a missing object of the same name


@dataclass(eq=False)
class _Entry:
    latest: DetectedObject
    reported: DetectedObject | None = None  # None until it has appeared
    steady_s: float = 0.0  # how long it has been seen with its latest verdict and zones
    missing_s: float = 0.0


class Presence:
    """The objects in view of one source. Times are those of the frames, not of a clock.

    An object appears or changes once it has been seen the same way for `settle_s`, and leaves once
    it has been missing for `leave_s`. The first frame and an unrelated photo count immediately.
    """

    def __init__(self, settle_s: float = 0.5, leave_s: float = 2.5) -> None:
        self._settle_s, self._leave_s = settle_s, leave_s
        self._entries: list[_Entry] = []
        self._previous: Prediction | None = None

    @property
    def objects(self) -> list[DetectedObject]:
        """The objects that have appeared and not left, each as in its last event."""
        return [entry.reported for entry in self._entries if entry.reported]

    def with_events(self, prediction: Prediction) -> Prediction:
        """The source's next prediction, with its `events` filled in."""
        return replace(prediction, events=self.update(prediction))

    def update(self, prediction: Prediction) -> list[ObjectEvent]:
        """Return the events of the source's next prediction, with those that left first."""
        elapsed_s, self._previous = _elapsed_s(self._previous, prediction), prediction
        in_view = {found.sighting for found in prediction.objects}
        known = {entry.latest.sighting: entry for entry in self._entries}
        missing = [entry for entry in self._entries if entry.latest.sighting not in in_view]
        events = []
        for found in prediction.objects:
            entry = known.get(found.sighting) or self._start_or_continue(found, missing)
            events += self._observe(entry, found, elapsed_s)
        # Otherwise things on a conveyor would be counted together with those that have just gone.
        arrivals = [_state(event.object) for event in events if event.kind == "appeared"]
        left = []
        for entry in missing:
            entry.missing_s += elapsed_s
            if entry.reported and _state(entry.reported) in arrivals:
                arrivals.remove(_state(entry.reported))
                entry.missing_s = math.inf
            if entry.missing_s >= self._leave_s:
                self._entries.remove(entry)
                left += [ObjectEvent("left", entry.reported)] if entry.reported else []
        return left + events

    def _start_or_continue(self, found: DetectedObject, missing: list[_Entry]) -> _Entry:
        """The entry for a new sighting. The tracker may have given an object a new id."""
        for entry in missing:
            if _continues(found, entry.latest):
                missing.remove(entry)
                return entry
        self._entries.append(_Entry(found))
        return self._entries[-1]

    def _observe(self, entry: _Entry, found: DetectedObject, elapsed_s: float) -> list[ObjectEvent]:
        last, previous = entry.latest, entry.reported
        entry.steady_s = elapsed_s + (entry.steady_s if _state(found) == _state(last) else 0)
        entry.latest, entry.missing_s = found, 0.0
        is_replaced = found.box == last.box and found.sighting != last.sighting
        if entry.steady_s < self._settle_s and not is_replaced:
            return []
        if previous and _state(previous) == _state(found):
            return []
        entry.reported = found
        return [ObjectEvent("changed" if previous else "appeared", found, previous)]


def _state(found: DetectedObject) -> tuple[str, str | None, set[str]]:
    return found.steady_status, found.steady_label, set(found.zones)


def _continues(found: DetectedObject, last: DetectedObject) -> bool:
    if found.box == last.box:  # a fixed region, as in whole-frame mode, holds one thing at a time
        return True
    overlap = boxes.iou(boxes.as_array(found.box), boxes.as_array(last.box)).item()
    return _state(found)[:2] == _state(last)[:2] and overlap >= _MIN_IOU


def _elapsed_s(previous: Prediction | None, prediction: Prediction) -> float:
    if previous is None or _is_unrelated_photo(previous, prediction):
        return math.inf
    elapsed_s = _seconds(prediction) - _seconds(previous)
    return elapsed_s if elapsed_s > 0 else _NOMINAL_FRAME_S


def _is_unrelated_photo(previous: Prediction, prediction: Prediction) -> bool:
    earlier = {found.sighting for found in previous.objects}
    is_related = any(found.sighting in earlier for found in prediction.objects)
    return prediction.file != previous.file and not is_related


def _seconds(prediction: Prediction) -> float:
    return prediction.captured_at if prediction.position_s is None else prediction.position_s
