"""What the broker should hold for a robot. `docs/mqtt.md` describes every topic."""

import hashlib
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import msgspec

from owcl_stream.domain.events import Event, Prediction

Post = tuple[str, bytes]  # a topic, and its retained message

ONLINE, OFFLINE = b"online", b"offline"
_BIRTH = "homeassistant/status"
_SILENCE_S = 5.0
# Home Assistant takes the first three for the lack of a value. The others are ours.
_RESERVED = ("unknown", "unavailable", "None", "(unknown)", "(ignored)")


class MqttTopics:
    """A source is available from a prediction until it is down, ends or falls silent."""

    def __init__(self, robot: str, sources: Sequence[str]) -> None:
        self._robot, self._sources = robot, sources
        self._root = f"owcl/{_level(robot)}"
        self.id = f"owcl{_digest(robot)}"
        self.will: Post = (f"{self._root}/availability", OFFLINE)
        self.subscriptions = [_BIRTH, f"{self._root}/+/availability"]
        self._changes: dict[str, Prediction] = {}  # the last of each source that is available
        self._heard: dict[str, float] = {}

    def everything(self) -> Iterator[Post]:
        """The robot's availability comes last, so that it vouches for nothing stale."""
        for source in self._sources:
            yield self._discovery(source)
            if source in self._changes:
                yield self._verdict(self._changes[source])
            yield self._availability(source)
        yield self.will[0], ONLINE

    def hear(self, event: Event | None, now: float) -> Iterator[Post]:
        if isinstance(event, Prediction):
            self._heard[event.source] = now
            last = self._changes.get(event.source)
            if not last or _steady(last) != _steady(event):
                self._changes[event.source] = event
                yield self._verdict(event)
            if not last:
                yield self._availability(event.source)
        elif event and event.state != "running":
            yield from self._lose(event.source)
        for source, heard in self._heard.items():
            if now - heard > _SILENCE_S:
                yield from self._lose(source)

    def answer(self, topic: str, payload: bytes) -> Iterator[Post]:
        """To a message on one of the subscriptions."""
        if payload == ONLINE and topic == _BIRTH:
            yield from self.everything()
        elif payload == ONLINE and all(topic != self._availability(s)[0] for s in self._sources):
            yield topic, OFFLINE  # a source of an earlier run, which was killed

    def farewell(self) -> Iterator[Post]:
        for source in self._sources:
            yield from self._lose(source)
        yield self.will

    def _lose(self, source: str) -> Iterator[Post]:
        if self._changes.pop(source, None):
            yield self._availability(source)

    def _topic(self, source: str, leaf: str) -> str:
        return f"{self._root}/{_level(source)}/{leaf}"

    def _availability(self, source: str) -> Post:
        return self._topic(source, "availability"), ONLINE if source in self._changes else OFFLINE

    def _verdict(self, one: Prediction) -> Post:
        status, label = _steady(one)
        text = f"({status})" if label is None else label
        if label in _RESERVED or text.startswith('"'):
            text = f'"{text}"'
        verdict = {"status": status, "label": label, "text": text, "since": one.captured_at}
        return self._topic(one.source, "verdict"), msgspec.json.encode(verdict)

    def _discovery(self, source: str) -> Post:
        sensor, verdict = _digest(source), self._topic(source, "verdict")
        config = {
            "name": source,
            "unique_id": f"{self.id}_{sensor}",
            "icon": "mdi:eye",
            "state_topic": verdict,
            "value_template": "{{ value_json.text }}",
            "json_attributes_topic": verdict,
            "availability": [{"topic": self.will[0]}, {"topic": self._availability(source)[0]}],
            "availability_mode": "all",
            "device": {"identifiers": [self.id], "name": self._robot, "model": "owcl"},
        }
        return f"homeassistant/sensor/{self.id}/{sensor}/config", msgspec.json.encode(config)


def _steady(one: Prediction) -> tuple[str, str | None]:
    return one.steady_status, one.steady_label


def _level(name: str) -> str:
    """The name as one level of a topic, with no wildcard. No two names give the same."""
    return "".join(quote(c, safe="") if c in "%/+#" or not c.isprintable() else c for c in name)


def _digest(name: str) -> str:
    """Home Assistant's ids, and a client's, are short and plain."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
