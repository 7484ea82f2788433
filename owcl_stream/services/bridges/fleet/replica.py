"""The fleet process's client of the local learner, with a copy of the learner's lesson log."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Iterator

from owcl_stream.domain.errors import OwclError, Unanswered
from owcl_stream.domain.lessons import Lesson
from owcl_stream.protocol import records, replies, requests, sockets
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.protocol.sockets import Reply
from owcl_stream.services.bridges.fleet.jetstream import Bookmark
from owcl_stream.services.settings import FleetSettings
from owcl_stream.storage.state import State

_LOG_WAIT_S = 8  # the learner holds a log request this long; must be under half of `_TIMEOUT_S`
_REPORT_CHECK_S, _REPORT_REPEAT_S = 0.1, 3  # a report expires, and a restarted learner has none
_RETRY_S = 5
_TIMEOUT_S, _MAX_TIMEOUT_S = 20, 600  # the second is for a request that fits or embeds
_MAX_SAMPLES_READ, _MAX_TO_EMBED = 64, 8  # in one request, so that an operator does not wait long

log = logging.getLogger(__name__)


class LogEntry:
    def __init__(self, record: bytes) -> None:
        self.record, self.lesson = record, records.decode(record, Lesson)


class LocalReplica:
    """Tracks which lessons each side has. It is kept across connections, but never stored."""

    def __init__(self, settings: FleetSettings) -> None:
        self.log: dict[str, LogEntry] = {}  # by id, in the order in which they were stored
        self.unsent: dict[str, LogEntry] = {}
        self.arrived: dict[str, LogEntry] = {}  # read from the server, and not yet learnt
        self.bookmark: Bookmark | None = None  # the last lesson that was read from the server
        self.log_is_loaded, self.has_unsent = asyncio.Event(), asyncio.Event()
        self.uploaded: set[str] = set()  # samples
        self.stored_samples: set[str] = set()  # that the learner has, ahead of their lessons
        self.malformed: set[str] = set()
        self.error: str | None = "it is connecting"
        self.origin = self._fingerprint = ""
        self._with_images = False  # until the learner's first reply
        self._position = 0
        self._store_error: str | None = None
        self._server, self._address = settings.server, State(settings.state).address("learner")

    async def is_whole_frame(self) -> bool:
        return (
            await self._ask(requests.GetStatus(), replies.LearnerStatus, _TIMEOUT_S)
        ).whole_frame

    async def follow_log(self) -> None:
        while True:
            await self.read_log(wait_s=_LOG_WAIT_S if self.log_is_loaded.is_set() else 0)

    async def send_reports(self) -> None:
        """Send the report that `owcl status` shows when it changes, and before it expires."""
        sent, repeat_at = None, 0.0
        while True:
            counts = len(self.unsent), len(self.malformed)
            report = requests.FleetReport(self._server, self.error or self._store_error, *counts)
            if report != sent or time.monotonic() >= repeat_at:
                await self.read_log(report)
                sent, repeat_at = report, time.monotonic() + _REPORT_REPEAT_S
            await asyncio.sleep(_REPORT_CHECK_S)

    async def read_log(self, report: requests.FleetReport | None = None, wait_s: float = 0) -> None:
        """Read the next page of the log. Calls may overlap: a lesson read twice counts once."""
        try:
            request = requests.GetLog(self._position, report, wait_s)
            page = await self._ask(request, replies.Log, _TIMEOUT_S)
        except OwclError:  # the supervisor and the learner log the cause
            await asyncio.sleep(1)
            return
        self._position = max(self._position, page.position)
        self.origin, self._fingerprint = page.origin, page.fingerprint
        self._with_images = page.with_images
        for record in page.lessons:
            self._add_to_log(record)
        if not page.lessons:
            self.log_is_loaded.set()

    def _add_to_log(self, record: bytes) -> None:
        try:
            entry = LogEntry(record)
        except OwclError as error:
            self.set_aside(f"own lesson {hashlib.sha256(record).hexdigest()[:8]}", error)
            return
        if (id := entry.lesson.id) not in self.log and id not in self.arrived:
            self.unsent[id] = entry
            self.has_unsent.set()
        self.log[id] = entry

    def reset_server_state(self) -> None:
        self.bookmark, self.arrived, self.unsent = None, {}, dict(self.log)

    def mark_on_server(self, entry: LogEntry) -> None:
        id = entry.lesson.id
        if (own := self.log.get(id) or self.arrived.setdefault(id, entry)).lesson != entry.lesson:
            raise OwclError(f"another lesson has its id, {own.lesson.id}")
        self.unsent.pop(id, None)

    def set_aside(self, what: str, cause: object) -> None:
        if what not in self.malformed:
            log.warning("the fleet's %s is malformed, and is set aside: %s", what, cause)
        self.malformed.add(what)

    async def samples(
        self, ids: Iterable[str], as_taught: bool = False
    ) -> AsyncIterator[list[SharedSample]]:
        """Yield the stored samples in batches."""
        ids = list(dict.fromkeys(ids))
        for start in range(0, len(ids), _MAX_SAMPLES_READ):
            batch = ids[start : start + _MAX_SAMPLES_READ]
            request = requests.GetSamples(batch, self._with_images, as_taught)
            yield (await self._ask(request, replies.Shared, _TIMEOUT_S)).samples

    async def store_samples(self, samples: Iterable[SharedSample]) -> None:
        for batch in self._batches(samples):
            for id, cause in (await self._receive(requests.Receive([], batch))).refused.items():
                self.set_aside(f"sample {id}", cause)
            self.stored_samples.update(sample.id for sample in batch)

    async def store_lessons(self, entries: list[LogEntry]) -> list[str]:
        """Give lessons to the learner, and return the ids of the samples that it lacks."""
        reply = await self._receive(requests.Receive([entry.record for entry in entries]))
        for entry in entries:
            self.log[entry.lesson.id] = self.arrived.pop(entry.lesson.id)
        return reply.wanted

    def _batches(self, samples: Iterable[SharedSample]) -> Iterator[list[SharedSample]]:
        batch, size, to_embed = list[SharedSample](), 0, 0
        for sample in samples:
            batch.append(sample)
            size += len(sample.embedding) + len(sample.image or b"")
            to_embed += bool(sample.image) and sample.fingerprint != self._fingerprint
            if size > records.MAX_BYTES or to_embed >= _MAX_TO_EMBED:
                yield batch
                batch, size, to_embed = [], 0, 0
        if batch:
            yield batch

    async def _receive(self, request: requests.Receive) -> replies.Received:
        """Retry until it succeeds. The first timeout is short: a killed learner never answers."""
        timeout_s = _TIMEOUT_S / 4
        while True:
            try:
                reply = await self._ask(request, replies.Received, timeout_s)
            except Unanswered:
                timeout_s = min(4 * timeout_s, _MAX_TIMEOUT_S)
            except OwclError as error:  # such as a full disk
                if self._store_error != (message := f"lessons cannot be stored: {error}"):
                    log.warning("the fleet's %s", message)
                self._store_error = message
                await asyncio.sleep(_RETRY_S)
            else:
                self._store_error = None
                return reply

    async def _ask(self, request: requests.ToLearner, reply: type[Reply], wait_s: float) -> Reply:
        return await asyncio.to_thread(sockets.ask, self._address, request, reply, wait_s)
