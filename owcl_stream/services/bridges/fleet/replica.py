"""This robot's learner as the fleet process sees it, and what is known of its log."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass

from owcl_stream.domain.errors import OwclError, Unanswered
from owcl_stream.domain.lessons import Lesson
from owcl_stream.protocol import records, replies, requests, sockets
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.protocol.sockets import Reply
from owcl_stream.services.bridges.fleet.jetstream import Bookmark
from owcl_stream.services.settings import FleetSettings
from owcl_stream.storage.state import State

_POLL_S, _REST_S = 0.1, 5
_PATIENCE_S, _WORK_S = 20, 600  # for an answer; for one that takes a fit or the model
_SAMPLES_OUT, _TO_EMBED = 64, 8  # in a request; few, so that an operator's images get their turn

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    lesson: Lesson
    record: bytes

    @classmethod
    def of(cls, record: bytes) -> "Entry":
        return cls(records.decode(record, Lesson), record)


class LocalReplica:
    """It outlasts a connection. None of it is stored: a new process finds it out anew."""

    def __init__(self, settings: FleetSettings) -> None:
        self.log: dict[str, Entry] = {}  # by id, in the order in which they were stored
        self.unsent: dict[str, Entry] = {}
        self.arrived: dict[str, Entry] = {}  # and not yet learnt
        self.bookmark: Bookmark | None = None  # the last lesson that was read from the server
        self.has_read_its_log, self.has_unsent = asyncio.Event(), asyncio.Event()
        self.uploaded: set[str] = set()  # samples
        self.taken: set[str] = set()  # samples that the learner has, while their lessons wait
        self.malformed: set[str] = set()
        self.error: str | None = "it is connecting"
        self.origin = self._fingerprint = ""
        self._with_images = False  # until the learner has said
        self._hindrance: str | None = None
        self._settings, self._address = settings, State(settings.state).address("learner")

    async def follow_log(self) -> None:
        position = 0
        while True:
            error = self.error or self._hindrance
            facts = self._settings.server, error, len(self.unsent), len(self.malformed)
            request = requests.GetLog(position, requests.FleetReport(*facts))
            try:
                page = await self._ask(request, replies.Log, _PATIENCE_S)
            except OwclError:  # the supervisor and the learner report its troubles
                await asyncio.sleep(1)
                continue
            position, self.origin, self._fingerprint = page.position, page.origin, page.fingerprint
            self._with_images = page.with_images
            for record in page.lessons:
                self._note(record)
            if not page.lessons:
                self.has_read_its_log.set()
                await asyncio.sleep(_POLL_S)

    def _note(self, record: bytes) -> None:
        try:
            entry = Entry.of(record)
        except OwclError as error:
            self.set_aside(f"own lesson {hashlib.sha256(record).hexdigest()[:8]}", error)
            return
        if (id := entry.lesson.id) not in self.log and id not in self.arrived:
            self.unsent[id] = entry
            self.has_unsent.set()
        self.log[id] = entry

    def forget_the_server(self) -> None:
        self.bookmark, self.arrived, self.unsent = None, {}, dict(self.log)

    def see_on_server(self, entry: Entry) -> None:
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
        """Those that it holds, a few at a time."""
        ids = list(dict.fromkeys(ids))
        for start in range(0, len(ids), _SAMPLES_OUT):
            some = ids[start : start + _SAMPLES_OUT]
            request = requests.GetSamples(some, self._with_images, as_taught)
            yield (await self._ask(request, replies.Shared, _PATIENCE_S)).samples

    async def take_samples(self, samples: Iterable[SharedSample]) -> None:
        for batch in self._batches(samples):
            for id, cause in (await self._receive(requests.Receive([], batch))).refused.items():
                self.set_aside(f"sample {id}", cause)
            self.taken.update(one.id for one in batch)

    async def take_lessons(self, entries: list[Entry]) -> list[str]:
        wanted = (await self._receive(requests.Receive([one.record for one in entries]))).wanted
        for one in entries:
            self.log[one.lesson.id] = self.arrived.pop(one.lesson.id)
        return wanted

    def _batches(self, samples: Iterable[SharedSample]) -> Iterator[list[SharedSample]]:
        batch, size, foreign = list[SharedSample](), 0, 0
        for one in samples:
            batch.append(one)
            size += len(one.embedding) + len(one.image or b"")
            foreign += bool(one.image) and one.fingerprint != self._fingerprint
            if size > records.MAX_BYTES or foreign >= _TO_EMBED:
                yield batch
                batch, size, foreign = [], 0, 0
        if batch:
            yield batch

    async def _receive(self, request: requests.Receive) -> replies.Received:
        """Until it is taken. The first wait is short, as a killed learner never answers."""
        patience_s = _PATIENCE_S / 4
        while True:
            try:
                reply = await self._ask(request, replies.Received, patience_s)
            except Unanswered:
                patience_s = min(4 * patience_s, _WORK_S)
            except OwclError as error:  # a full disk, say
                if self._hindrance != (hindrance := f"lessons cannot be taken in: {error}"):
                    log.warning("the fleet's %s", hindrance)
                self._hindrance = hindrance
                await asyncio.sleep(_REST_S)
            else:
                self._hindrance = None
                return reply

    async def _ask(self, request: requests.ToLearner, reply: type[Reply], wait_s: float) -> Reply:
        return await asyncio.to_thread(sockets.ask, self._address, request, reply, wait_s)
