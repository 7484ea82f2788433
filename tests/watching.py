"""Live sources read as inference reads them, with a function in place of the model."""

import threading
import time
from contextlib import contextmanager

from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources.spec import SourceSpec
from tests.command import eventually


class Watched:
    def __init__(self, feed):
        self.feed, self.taken = feed, []

    def next_frame(self):
        """The picture of a frame that arrives from now on."""
        now = time.monotonic()
        eventually(lambda: self.taken and self.taken[-1].captured_monotonic > now)
        return self.taken[-1].picture


@contextmanager
def watching(*addresses, model=lambda frame: None):
    feeds = Feeds([SourceSpec(address) for address in addresses], 32)
    watched, stopping = {feed: Watched(feed) for feed in feeds.all}, threading.Event()
    for feed in feeds.all:
        feed._source = _Stoppable(feed._source, stopping)

    def consume():
        while not stopping.is_set():
            feeds.wait(feeds.any_waiting, 0.1)
            for frame in feeds.cropped(1):
                model(frame)
                watched[feeds.of(frame)].taken.append(frame)
                feeds.of(frame).in_progress -= 1

    feeds.start()
    (consumer := threading.Thread(target=consume)).start()
    try:
        yield list(watched.values())
    finally:
        stopping.set()
        consumer.join()
        eventually(lambda: all(feed.state == "ended" or feed.has_failed for feed in feeds.all))


class _Stoppable:
    """A feed normally runs until its process ends; this stops it before the next test."""

    def __init__(self, source, stopping):
        self.name, self._source, self._stopping = source.name, source, stopping

    def frames(self):
        for frame in () if self._stopping.is_set() else self._source.frames():
            if self._stopping.is_set():
                return
            yield frame
