"""The topics that count one source's objects: for each class and the unknowns, and in each zone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product

from owcl_stream.domain.events import Prediction
from owcl_stream.domain.presence import Presence
from owcl_stream.services.bridges.mqtt.naming import (
    RetainedMessage,
    TopicNames,
    digest,
    display_text,
)

SENSOR_PREFIX = "count_"

_Key = tuple[str | None, str | None]  # the zone, or None for all; the label, or None for unknown


class CountTopics:
    def __init__(self, names: TopicNames, source: str, zones: Iterable[str]) -> None:
        self._names, self._source = names, source
        self._zones = [None, *zones]
        self._presence = Presence()
        self._published: dict[_Key, int] = {}
        self.topics: set[str] = set()  # all that are in use, with those for discovery

    @property
    def has_objects(self) -> bool:
        return bool(self._presence.objects)

    def update(self, prediction: Prediction) -> bool:
        """Follow the objects, and return whether a count may have changed."""
        return bool(self._presence.update(prediction))

    def changes(self, labels: Iterable[str]) -> Iterator[RetainedMessage]:
        """Yield the counts of these classes that have changed, and announce the new ones."""
        totals = Counter[_Key](
            (zone, found.steady_label)
            for found in self._presence.objects
            if found.steady_status != "ignored"
            for zone in (None, *found.zones)
        )
        before = self._published
        self._published = {key: totals[key] for key in product(self._zones, [None, *labels])}
        if before.keys() != self._published.keys():
            self.topics = {topic for topic, _ in self.all_messages()}
        for key, count in self._published.items():
            if key not in before:
                yield self._discovery(key)
            if before.get(key) != count:
                yield self._count(key)

    def all_messages(self) -> Iterator[RetainedMessage]:
        for key in self._published:
            yield self._discovery(key)
            yield self._count(key)

    def _count(self, key: _Key) -> RetainedMessage:
        return self._topic(*key), str(self._published[key]).encode()

    def _topic(self, zone: str | None, label: str | None) -> str:
        place = () if zone is None else ("zone", zone)
        kind = ("unknown",) if label is None else ("known", label)
        return self._names.topic(self._source, *place, "count", *kind)

    def _discovery(self, key: _Key) -> RetainedMessage:
        (zone, label), topic = key, self._topic(*key)
        words = (self._source, zone, display_text("unknown", label), "count")
        return self._names.discovery(
            SENSOR_PREFIX + digest(topic),
            self._source,
            name=" ".join(filter(None, words)),
            icon="mdi:counter",
            state_topic=topic,
            state_class="measurement",
        )
