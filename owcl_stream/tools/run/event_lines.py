"""What `owcl run` prints on a terminal: a line when an object appears, changes or leaves."""

import sys
from collections import Counter, defaultdict

from owcl_stream.domain.events import DetectedObject, Prediction
from owcl_stream.domain.presence import ObjectEvent, Presence
from owcl_stream.tools import output


class EventLines:
    def __init__(self) -> None:
        self._presence = defaultdict[str, Presence](Presence)  # by source

    def format(self, prediction: Prediction) -> bytes:
        """The lines for a prediction, which are usually none. Equal events share a line."""
        events = self._presence[prediction.source].update(prediction)
        texts = Counter(_describe(event) for event in events if not _is_ignored(event))
        start = f"{prediction.source}  frame {prediction.frame:<6}"
        lines = (f"{start} {text}{f'  x{n}' if n > 1 else ''}" for text, n in texts.items())
        text = "".join(f"{output.sanitize(line)}\n" for line in lines)
        return text.encode(sys.stdout.encoding, "replace")


def _is_ignored(event: ObjectEvent) -> bool:
    states = (event.object, event.previous or event.object)
    return all(state.steady_status == "ignored" for state in states)


def _describe(event: ObjectEvent) -> str:
    before = f"{_name(event.previous)} -> " if event.previous else ""
    return f"{event.kind:<9} {before}{_name(event.object)}"


def _name(found: DetectedObject) -> str:
    name = output.verdict(found.steady_status, found.steady_label)
    return f"{name} [{', '.join(found.zones)}]" if found.zones else name
