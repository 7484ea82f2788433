"""The retained messages that the broker should hold. `docs/mqtt.md` describes every topic."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec

from owcl_stream.domain.events import Event, Prediction
from owcl_stream.services.bridges.mqtt.counts import SENSOR_PREFIX, CountTopics
from owcl_stream.services.bridges.mqtt.naming import (
    RetainedMessage,
    TopicNames,
    digest,
    display_text,
)

ONLINE, OFFLINE = b"online", b"offline"
_HOME_ASSISTANT_STATUS = "homeassistant/status"
_STALE_S = 5.0


class _Verdict(msgspec.Struct, frozen=True):
    status: str
    label: str | None
    text: str
    since: float


class MqttTopics:
    """A robot's topics. A source is available from a prediction until it stops giving them."""

    def __init__(
        self, robot: str, sources: Sequence[str], zones: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        self._names = names = TopicNames(robot)
        self.id = names.id
        self.will: RetainedMessage = (names.availability, OFFLINE)
        # The robot's own topics tell it what an earlier run has left on the broker.
        own = [f"{names.root}/+/{end}" for end in ("availability", "verdict", "count/#", "zone/#")]
        self.subscriptions = [_HOME_ASSISTANT_STATUS, *own, names.discovery_topic("+")]
        self._retained: dict[str, bytes] = {}  # the broker's verdicts, counts and count sensors
        self._counts = {s: CountTopics(names, s, (zones or {}).get(s, ())) for s in sources}
        self._changes: dict[str, Prediction] = {}  # the last change, by available source
        self._last_prediction_at: dict[str, float] = {}
        self._labels: dict[str, int] = {}  # each class, with the last head version that had it
        self._listed_version: int | None = None  # None until the learner has listed the classes

    @property
    def size(self) -> int:
        """About how many messages it takes to bring the broker up to date."""
        in_use = sum(3 + len(counts.topics) for counts in self._counts.values())
        return in_use + len(self._retained)

    def all_messages(self) -> Iterator[RetainedMessage]:
        """Yield every topic's message. `online` is last, so that no stale verdict looks valid."""
        yield from self._clear_obsolete(self._retained)
        for source, counts in self._counts.items():
            yield self._discovery(source)
            if source in self._changes:
                yield self._verdict(self._changes[source])
            yield from counts.all_messages()
            yield self._availability(source)
        yield self.will[0], ONLINE

    def update(self, event: Event | None, now: float) -> Iterator[RetainedMessage]:
        """Yield the messages that an event, or the passing of time, has changed."""
        if isinstance(event, Prediction):
            self._last_prediction_at[event.source] = now
            last = self._changes.get(event.source)
            counts = list(self._count_objects(event))
            may_be_occluded = event.status == "empty" and self._counts[event.source].has_objects
            if not last or (_steady(last) != _steady(event) and not may_be_occluded):
                self._changes[event.source] = event
                yield self._verdict(event)
            yield from counts
            if not last:
                yield self._availability(event.source)
        elif event and event.state != "running":
            yield from self._set_offline(event.source)
        for source, last_at in self._last_prediction_at.items():
            if now - last_at > _STALE_S:
                yield from self._set_offline(source)

    def set_classes(self, labels: Iterable[str], head_version: int) -> Iterator[RetainedMessage]:
        """Yield the messages that add and clear topics, for the classes as of this head version."""
        newer = {label: seen for label, seen in self._labels.items() if seen > head_version}
        self._labels = dict.fromkeys(labels, head_version) | newer
        self._listed_version = head_version
        for counts in self._counts.values():
            yield from counts.changes(self._labels)
        yield from self._clear_obsolete(self._retained)

    def answer(self, topic: str, payload: bytes) -> Iterator[RetainedMessage]:
        """Yield the response to a message on a subscribed topic."""
        if topic == _HOME_ASSISTANT_STATUS:
            yield from self.all_messages() if payload == ONLINE else ()
        elif not payload:
            self._retained.pop(topic, None)
        elif (kind := _kind(topic)) in ("verdict", "count"):
            self._retained[topic] = payload
            yield from self._clear_obsolete([topic])
        elif kind == "availability" and payload == ONLINE and not self._source_of(topic):
            yield topic, OFFLINE  # a source of an earlier run that was killed

    def offline_messages(self) -> Iterator[RetainedMessage]:
        for source in self._counts:
            yield from self._set_offline(source)
        yield self.will

    def _count_objects(self, prediction: Prediction) -> Iterator[RetainedMessage]:
        counts, known = self._counts[prediction.source], len(self._labels)
        if self._listed_version is None or prediction.head_version > self._listed_version:
            labels = filter(None, (found.steady_label for found in prediction.objects))
            self._labels |= dict.fromkeys(labels, prediction.head_version)
        if counts.update(prediction) or len(self._labels) > known or not counts.topics:
            yield from counts.changes(self._labels)

    def _clear_obsolete(self, topics: Iterable[str]) -> Iterator[RetainedMessage]:
        if self._listed_version is not None:
            # A sensor goes before its state, which Home Assistant would otherwise fail to parse.
            yield from ((topic, b"") for topic in sorted(filter(self._is_obsolete, topics)))

    def _is_obsolete(self, topic: str) -> bool:
        if _kind(topic) == "count":
            return not any(topic in counts.topics for counts in self._counts.values())
        if self._source_of(topic) not in self._changes:  # or its next prediction replaces it
            with suppress(msgspec.DecodeError):
                label = msgspec.json.decode(self._retained[topic], type=_Verdict).label
                return label is not None and label not in self._labels
        return False

    def _source_of(self, topic: str) -> str | None:
        return next((s for s in self._counts if topic.startswith(f"{self._names.topic(s)}/")), None)

    def _set_offline(self, source: str) -> Iterator[RetainedMessage]:
        if self._changes.pop(source, None):
            yield self._availability(source)
            verdict = self._names.topic(source, "verdict")
            yield from self._clear_obsolete(self._retained.keys() & {verdict})

    def _availability(self, source: str) -> RetainedMessage:
        state = ONLINE if source in self._changes else OFFLINE
        return self._names.topic(source, "availability"), state

    def _verdict(self, prediction: Prediction) -> RetainedMessage:
        status, label = _steady(prediction)
        verdict = _Verdict(status, label, display_text(status, label), prediction.captured_at)
        return self._names.topic(prediction.source, "verdict"), msgspec.json.encode(verdict)

    def _discovery(self, source: str) -> RetainedMessage:
        verdict = self._names.topic(source, "verdict")
        return self._names.discovery(
            digest(source),
            source,
            name=source,
            icon="mdi:eye",
            state_topic=verdict,
            value_template="{{ value_json.text }}",
            json_attributes_topic=verdict,
        )


def _steady(prediction: Prediction) -> tuple[str, str | None]:
    return prediction.steady_status, prediction.steady_label


def _kind(topic: str) -> str | None:
    """What one of the robot's own topics holds for a source. A count's sensor is a `count` too."""
    match topic.split("/"):
        case ["owcl", _, _, "verdict" | "availability" as kind]:
            return kind
        case ["owcl", _, _, "count", *_] | ["owcl", _, _, "zone", _, "count", *_]:
            return "count"
        case ["homeassistant", _, _, sensor, _] if sensor.startswith(SENSOR_PREFIX):
            return "count"
    return None
