"""Synchronization over one connection: each side gets the lessons that only the other has.

A lesson's samples are always sent before it. Nothing is acknowledged and no position is stored:
receiving a lesson twice changes nothing, and what is missing after a failure is found by comparing.
"""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import suppress
from typing import Any

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import records
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.services.bridges.fleet.jetstream import (
    JetStreamStore,
    StoredLesson,
    map_concurrently,
)
from owcl_stream.services.bridges.fleet.replica import LocalReplica, LogEntry

_MAX_BATCH_S, _MAX_BATCH_LESSONS = 60, 2**15  # large, because each batch costs one fit of the head
_SAMPLES_PER_PAGE = 256
_POLL_S = 10
_MIN_RETRY_S, _MAX_RETRY_S = 2, 120  # for samples that the server lacks
_MAX_JITTER_S = 1  # before answering a request for samples, so that few robots upload them
_MODES = {True: "judges whole frames", False: "finds objects"}


class Synchronizer:
    def __init__(self, robot: LocalReplica, server: JetStreamStore, whole_frame: bool) -> None:
        self._robot, self._server, self._whole_frame = robot, server, whole_frame
        self._has_new_lesson, self._has_caught_up = asyncio.Event(), asyncio.Event()

    def loops(self) -> list[Coroutine[Any, Any, None]]:
        """The loops to run concurrently. They end only with an error."""
        return [self._receive_lessons(), self._send_lessons(), self._answer_sample_requests()]

    async def check_mode(self) -> None:
        """A fleet has the mode of its first lesson: a whole frame and a crop look different."""
        async for stored in self._server.lessons(None, per_page=1):
            try:
                _decoded(stored)
            except OwclError:
                continue
            if stored.whole_frame == self._whole_frame:
                return
            option = "--whole-frame" if stored.whole_frame else "--objects"
            raise OwclError(
                f"the fleet {_MODES[stored.whole_frame]}, but this robot "
                f"{_MODES[self._whole_frame]}, so nothing is shared",
                f"join it with a new --state and {option}",
                "conflict",
            )

    async def _receive_lessons(self) -> None:
        robot, retry_at, retry_s = self._robot, 0.0, _MIN_RETRY_S
        await self._server.on_new_lesson(self._has_new_lesson.set)
        while True:
            self._has_new_lesson.clear()
            await self._read_lessons()
            if robot.arrived or time.monotonic() >= retry_at:
                wanted = await self._store_batch()
                while robot.arrived:
                    wanted = await self._store_batch()
                self._has_caught_up.set()
                if missing := await self._download(wanted):
                    await self._server.request_samples(missing)
                robot.stored_samples.clear()
                retry_at = time.monotonic() + retry_s if missing else math.inf
                retry_s = min(2 * retry_s, _MAX_RETRY_S) if missing else _MIN_RETRY_S
            with suppress(asyncio.TimeoutError):  # a notification can be lost, so also poll
                wait_s = min(_POLL_S, retry_at - time.monotonic())
                await asyncio.wait_for(self._has_new_lesson.wait(), max(wait_s, 0))

    async def _read_lessons(self) -> None:
        robot = self._robot
        if robot.bookmark and not await self._server.still_has(robot.bookmark):
            robot.reset_server_state()
            if self._has_caught_up.is_set():
                raise OwclError("the server has lost lessons", code="unavailable")
        async for stored in self._server.lessons(robot.bookmark):
            if stored.whole_frame != self._whole_frame:
                await self.check_mode()  # the server may have been empty at the last check
            try:
                entry = _decoded(stored)
                if stored.whole_frame != self._whole_frame:
                    raise OwclError(f"its robot {_MODES[stored.whole_frame]}")
                robot.mark_on_server(entry)
            except OwclError as error:
                robot.set_aside(f"lesson {stored.bookmark.number}", error)
            robot.bookmark = stored.bookmark

    async def _store_batch(self) -> list[str]:
        """Store a batch of arrived lessons, and return the ids of all samples still missing."""
        robot, batch = self._robot, list[LogEntry]()
        end = time.monotonic() + _MAX_BATCH_S

        def samples() -> Iterator[str]:
            """Add lessons to the batch until it is full or its time is up; yield their samples."""
            size = 0
            for entry in itertools.islice(robot.arrived.values(), _MAX_BATCH_LESSONS):
                if batch and (size > records.MAX_BYTES or time.monotonic() > end):
                    return
                batch.append(entry)
                size += len(entry.record)
                yield from (id for id in entry.lesson.taught if id not in robot.stored_samples)

        await self._download(samples())
        wanted = await robot.store_lessons(batch)
        await self._erase(robot.uploaded & {id for entry in batch for id in entry.lesson.purged})
        return wanted

    async def _download(self, samples: Iterable[str]) -> list[str]:
        """Download samples to the learner, and return the ids of those that the server lacks."""
        robot, missing = self._robot, []
        ids = (id for id in samples if f"sample {id}" not in robot.malformed)

        async def fetch(id: str) -> SharedSample | None:
            try:
                if isinstance(record := await self._server.sample(id), OwclError):
                    raise record
                if record is None:
                    missing.append(id)
                elif (sample := records.decode(record, SharedSample)).id == id:
                    return sample
                else:
                    raise OwclError("it has another sample's id")
            except OwclError as error:
                robot.set_aside(f"sample {id}", error)
            return None

        found: list[SharedSample | None] = []
        while (page := list(itertools.islice(ids, _SAMPLES_PER_PAGE))) or found:
            storing = asyncio.ensure_future(robot.store_samples(filter(None, found)))
            try:  # one page is stored while the next is downloaded
                found = await map_concurrently(fetch, page)
                await storing
            finally:
                storing.cancel()
        return missing

    async def _send_lessons(self) -> None:
        """Upload lessons, but only after catching up: the fleet may have purged their samples."""
        robot, sent = self._robot, set[str]()
        await self._has_caught_up.wait()
        while True:
            robot.has_unsent.clear()
            for id, entry in list(robot.unsent.items()):  # it stays unsent until it is read back
                if id in sent or id not in robot.unsent:
                    continue
                # Another robot's samples are forwarded with their original embeddings.
                await self._upload(
                    entry.lesson.taught, as_taught=entry.lesson.origin != robot.origin
                )
                await self._erase(entry.lesson.purged)
                await self._server.put_lesson(entry.record, self._whole_frame)
                sent.add(id)
            await robot.has_unsent.wait()

    async def _answer_sample_requests(self) -> None:
        async def if_missing(id: str) -> str | None:
            return id if await self._server.sample(id) is None else None

        async for samples in self._server.sample_requests():
            await self._has_caught_up.wait()
            await asyncio.sleep(random.uniform(0, _MAX_JITTER_S))
            held = await self._stored(samples)
            missing = await map_concurrently(if_missing, held)
            await self._upload(filter(None, missing), as_taught=True)

    async def _upload(self, samples: Iterable[str], as_taught: bool) -> None:
        async for batch in self._robot.samples(samples, as_taught):
            self._robot.uploaded.update(sample.id for sample in batch)
            await map_concurrently(
                lambda s: self._server.put_sample(s.id, records.encode(s)), batch
            )

    async def _erase(self, samples: Iterable[str]) -> None:
        """Erase samples from the server, except those that a later lesson has taught again."""
        if purged := set(samples):
            await self._server.erase(purged - await self._stored(purged))

    async def _stored(self, ids: Iterable[str]) -> set[str]:
        return {sample.id async for batch in self._robot.samples(ids) for sample in batch}


def _decoded(stored: StoredLesson) -> LogEntry:
    if isinstance(stored.record, OwclError):
        raise stored.record
    return LogEntry(stored.record)
