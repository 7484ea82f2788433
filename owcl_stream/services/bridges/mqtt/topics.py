"""The retained messages that the broker should hold. `docs/mqtt.md` describes every topic."""

import hashlib
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import msgspec

from owcl_stream.domain.events import Event, Prediction

RetainedMessage = tuple[str, bytes]  # topic and payload

ONLINE, OFFLINE = b"online", b"offline"
_HOME_ASSISTANT_STATUS = "homeassistant/status"
_STALE_S = 5.0
# Home Assistant reads the first three as a missing value. owcl uses the other two.
_RESERVED = ("unknown", "unavailable", "None", "(unknown)", "(ignored)")


class MqttTopics:
    """A robot's topics. A source is available from a prediction until it stops giving them."""

    def __init__(self, robot: str, sources: Sequence[str]) -> None:
        self._robot, self._sources = robot, sources
        self._root = f"owcl/{_escape(robot)}"
        self.id = f"owcl{_digest(robot)}"
        self.will: RetainedMessage = (f"{self._root}/availability", OFFLINE)
        self.subscriptions = [_HOME_ASSISTANT_STATUS, f"{self._root}/+/availability"]
        self._changes: dict[str, Prediction] = {}  # the last change, by available source
        self._last_prediction_at: dict[str, float] = {}

    def all_messages(self) -> Iterator[RetainedMessage]:
        """Yield every topic's message. `online` is last, so that no stale verdict looks valid."""
        for source in self._sources:
            yield self._discovery(source)
            if source in self._changes:
                yield self._verdict(self._changes[source])
            yield self._availability(source)
        yield self.will[0], ONLINE

    def update(self, event: Event | None, now: float) -> Iterator[RetainedMessage]:
        """Yield the messages that an event, or the passing of time, has changed."""
        if isinstance(event, Prediction):
            self._last_prediction_at[event.source] = now
            last = self._changes.get(event.source)
            if not last or _steady(last) != _steady(event):
                self._changes[event.source] = event
                yield self._verdict(event)
            if not last:
                yield self._availability(event.source)
        elif event and event.state != "running":
            yield from self._set_offline(event.source)
        for source, last_at in self._last_prediction_at.items():
            if now - last_at > _STALE_S:
                yield from self._set_offline(source)

    def answer(self, topic: str, payload: bytes) -> Iterator[RetainedMessage]:
        """Yield the response to a message on a subscribed topic."""
        if payload == ONLINE and topic == _HOME_ASSISTANT_STATUS:
            yield from self.all_messages()
        elif payload == ONLINE and all(topic != self._availability(s)[0] for s in self._sources):
            yield topic, OFFLINE  # a source of an earlier run that was killed

    def offline_messages(self) -> Iterator[RetainedMessage]:
        for source in self._sources:
            yield from self._set_offline(source)
        yield self.will

    def _set_offline(self, source: str) -> Iterator[RetainedMessage]:
        if self._changes.pop(source, None):
            yield self._availability(source)

    def _topic(self, source: str, leaf: str) -> str:
        return f"{self._root}/{_escape(source)}/{leaf}"

    def _availability(self, source: str) -> RetainedMessage:
        return self._topic(source, "availability"), ONLINE if source in self._changes else OFFLINE

    def _verdict(self, prediction: Prediction) -> RetainedMessage:
        status, label = _steady(prediction)
        text = f"({status})" if label is None else label
        if label in _RESERVED or text.startswith('"'):
            text = f'"{text}"'
        verdict = {"status": status, "label": label, "text": text, "since": prediction.captured_at}
        return self._topic(prediction.source, "verdict"), msgspec.json.encode(verdict)

    def _discovery(self, source: str) -> RetainedMessage:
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


def _steady(prediction: Prediction) -> tuple[str, str | None]:
    return prediction.steady_status, prediction.steady_label


def _escape(name: str) -> str:
    """Escape a name as one topic level with no wildcard. Different names stay different."""
    return "".join(quote(c, safe="") if c in "%/+#" or not c.isprintable() else c for c in name)


def _digest(name: str) -> str:
    """Make a short ASCII id from a name, as Home Assistant and MQTT client ids require."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
