"""What `owcl run` prints on a terminal: a line when an object appears, changes or leaves."""

import sys
from collections import Counter

from owcl_stream.domain.events import DetectedObject, ObjectEvent, Prediction
from owcl_stream.tools import output


def format_events(prediction: Prediction) -> bytes:
    """The lines for a prediction, which are usually none. Equal events share a line."""
    texts = Counter(_describe(event) for event in prediction.events if not _is_ignored(event))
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
