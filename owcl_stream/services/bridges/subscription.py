"""How a bridge hears the pipeline."""

import threading
import time
from collections.abc import Iterator

from owcl_stream.domain.events import Event
from owcl_stream.protocol.sockets import Subscriber

_TURN_S = 0.1
_LAST_WORDS_S = 0.3  # for what is on its way when the bridge is told to stop


def events(subscriber: Subscriber, stopping: threading.Event) -> Iterator[Event | None]:
    """Every event, and None for each turn without one. What waits at the stop is given too."""
    while not stopping.is_set():
        yield subscriber.receive(_TURN_S)
    end = time.monotonic() + _LAST_WORDS_S
    while event := subscriber.receive(end - time.monotonic()):
        yield event
