"""A robot's topic names and Home Assistant ids. Different names never give the same one."""

import hashlib
from urllib.parse import quote

import msgspec

RetainedMessage = tuple[str, bytes]  # topic and payload; an empty payload clears the topic

# Home Assistant reads the first three as a missing value. owcl uses the others.
_RESERVED = ("unknown", "unavailable", "None", "(unknown)", "(ignored)", "(empty)")


class TopicNames:
    def __init__(self, robot: str) -> None:
        self._robot, self.root, self.id = robot, f"owcl/{_escape(robot)}", f"owcl{digest(robot)}"
        self.availability = f"{self.root}/availability"

    def topic(self, source: str, *levels: str) -> str:
        return "/".join([self.root, *map(_escape, (source, *levels))])

    def discovery_topic(self, sensor: str) -> str:
        return f"homeassistant/sensor/{self.id}/{sensor}/config"

    def discovery(self, sensor: str, source: str, **fields: str) -> RetainedMessage:
        """Describe a sensor of a source to Home Assistant."""
        topics = (self.availability, self.topic(source, "availability"))
        config = {
            **fields,
            "unique_id": f"{self.id}_{sensor}",
            "availability": [{"topic": topic} for topic in topics],
            "availability_mode": "all",
            "device": {"identifiers": [self.id], "name": self._robot, "model": "owcl"},
        }
        return self.discovery_topic(sensor), msgspec.json.encode(config)


def display_text(status: str, label: str | None) -> str:
    """The label, or else the status in brackets. A label that could be misread is quoted."""
    text = f"({status})" if label is None else label
    return f'"{text}"' if label in _RESERVED or text.startswith('"') else text


def digest(name: str) -> str:
    """Make a short ASCII id from a name, as Home Assistant and MQTT client ids require."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _escape(name: str) -> str:
    """Escape a name as one topic level with no wildcard."""
    return "".join(quote(c, safe="") if c in "%/+#" or not c.isprintable() else c for c in name)
