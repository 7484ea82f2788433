"""The learner's loop. It acknowledges nothing that it has not committed."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from weakref import WeakValueDictionary

import scipy.cluster  # noqa: F401  # now, as the limit on threads reaches only what is loaded
from threadpoolctl import threadpool_limits

from owcl_stream.domain.errors import OwclError, describe
from owcl_stream.domain.events import Message
from owcl_stream.domain.lessons import Sample
from owcl_stream.protocol import process, requests, sockets
from owcl_stream.protocol.sightings import SightingReceiver
from owcl_stream.services.learner import backgrounds, batches, listings
from owcl_stream.services.learner.handler import RequestHandler, digest
from owcl_stream.services.settings import LearnerSettings
from owcl_stream.storage import scratch
from owcl_stream.storage.state import State

_POLL_MS = 20
# After background work has failed: until a retry, and until the next log line.
_RETRY_S, _LOG_EVERY_S = 2, 60

log = logging.getLogger(__name__)


def learn(settings: LearnerSettings, stopping: threading.Event) -> None:
    threadpool_limits(1)  # inference needs the other cores
    state, ping = State(settings.state), process.WatchdogPing()
    background = ThreadPoolExecutor(1, initializer=process.lower_priority)
    embedding = WeakValueDictionary[str, Future[batches.EmbeddedBatch]]()  # by request

    def answer(request: requests.ToLearner) -> Message | sockets.Pending:
        request = handler.replication.without_stored_samples(request)
        if batches.is_slow(request, handler.embedder.bundle) and not handler.is_retry(request):
            key = digest(request)  # a retry shares the work that is under way
            job = embedding.get(key) or background.submit(handler.embedder.embed, request)
            embedding[key] = job
            return lambda: handler.answer(request, job.result()) if job.done() else None
        if isinstance(request, requests.Review):
            return listings.review(request.label, handler.learner).__next__
        # These requests need a scored inbox.
        if isinstance(request, requests.ListUnknowns | requests.GetStatus):
            return lambda: None if handler.inbox.work_ahead() else handler.answer(request)
        if isinstance(request, requests.GetLog) and request.wait_s:
            return handler.replication.wait_for_log(request)
        return handler.answer(request)

    with state.store_lock():
        handler = RequestHandler(state, settings.device)
        handler.learner.warm_up()
        handler.learner.record.keep_alive = ping
        scratch.clear(state)
        inference = SightingReceiver(state.address("sightings"))
        clients = sockets.Server(state.address("learner"), requests.ToLearner, answer)
        maintenance = _Maintenance(handler, inference, background)
        with closing(handler.learner.store), closing(inference), closing(clients):
            while not stopping.is_set():
                ping()
                maintenance.store_sightings()
                maintenance.learn_backgrounds()
                clients.serve(0 if maintenance.work_ahead() else _POLL_MS)
            while maintenance.store_sightings():  # the last sightings from inference
                pass
            maintenance.save_sightings()
    sockets.flush()


class _Maintenance:
    """Background work. A failure in it, such as a full disk, is logged and tried again."""

    def __init__(
        self, handler: RequestHandler, inference: SightingReceiver, background: Executor
    ) -> None:
        self._handler, self._inference, self._background = handler, inference, background
        self._painting: tuple[str, Future[list[Sample]]] | None = None
        self._failed_at = self._reported_at = -float("inf")

    def store_sightings(self) -> int:
        sightings = {sighting.id: sighting for sighting in self._inference.waiting()}
        for sighting in sightings.values():
            with self._reporting("a sighting was not stored"):
                self._handler.put(sighting)
        return len(sightings)

    def save_sightings(self) -> None:
        with self._reporting("the latest views of a sighting were not stored"):
            self._handler.inbox.store.save()
        with self._reporting("the latest sightings were not recorded"):
            self._handler.learner.record.save_all(self._handler.learner.setup.retention)

    def learn_backgrounds(self) -> None:
        """Paint out one lesson's objects at a time, in the background thread."""
        handler = self._handler
        if self._painting and self._painting[1].done():
            (lesson, job), self._painting = self._painting, None
            with self._reporting("a lesson's background was not learnt"):
                handler.learn_backgrounds(lesson, job.result())
        if handler.unpainted and not self._painting:
            lesson, frames = handler.unpainted.popleft()
            job = self._background.submit(backgrounds.painted, frames, handler.embedder)
            self._painting = lesson, job

    def work_ahead(self) -> bool:
        learner, has_more = self._handler.learner, False
        if time.monotonic() - self._failed_at >= _RETRY_S:
            with self._reporting("the learner's background work failed"):
                learner.maintain()
                learner.compact()
                has_more = self._handler.inbox.work_ahead()
        with self._reporting("the latest sightings were not recorded"):
            has_more |= learner.record.maintain(learner.setup.retention)
        return has_more

    @contextmanager
    def _reporting(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except (OwclError, OSError) as error:
            self._failed_at = time.monotonic()
            if self._failed_at - self._reported_at >= _LOG_EVERY_S:
                self._reported_at = self._failed_at
                log.warning("%s: %s", outcome, describe(error))


if __name__ == "__main__":
    process.run_child(learn, LearnerSettings)
