"""The loop in which a bridge receives the pipeline's events."""

import threading
import time
from collections.abc import Iterator

from owcl_stream.domain.events import Event
from owcl_stream.protocol.publishing import Subscriber

_POLL_S = 0.1
_DRAIN_S = 0.3  # for the events that are in transit when the bridge is asked to stop


def events(subscriber: Subscriber, stopping: threading.Event) -> Iterator[Event | None]:
    """Yield every event, or None after a short wait without one. At the stop, drain the queue."""
    while not stopping.is_set():
        yield subscriber.receive(_POLL_S)
    end = time.monotonic() + _DRAIN_S
    while event := subscriber.receive(end - time.monotonic()):
        yield event
