"""One connection's work: each side gets the lessons that only the other has.

A lesson's samples always go before it. Nothing is acknowledged and no position is stored: taking a
lesson twice changes nothing, and whatever a crash or a partition leaves out is found missing.
"""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Coroutine, Iterable, Iterator
from contextlib import suppress
from typing import Any

from owcl_stream.domain import lessons
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import records
from owcl_stream.protocol.requests import SharedSample
from owcl_stream.services.bridges.fleet.jetstream import JetStreamStore, each
from owcl_stream.services.bridges.fleet.replica import Entry, LocalReplica

_BATCH_S, _MOST_LESSONS = 60, 2**15  # a batch costs a fit, so it takes all that comes in this time
_SAMPLES_IN = 256  # in a request
_LOOK_AGAIN_S = 10
_ASK_AGAIN_S, _MOST_ASK_AGAIN_S = 2, 120  # for samples that the server lacks
_MOST_HESITATION_S = 1  # before answering a call, so that few robots of many do


class Synchronizer:
    def __init__(self, robot: LocalReplica, server: JetStreamStore) -> None:
        self._robot, self._server = robot, server
        self._has_news, self._is_level = asyncio.Event(), asyncio.Event()

    def duties(self) -> list[Coroutine[Any, Any, None]]:
        """To run side by side. None ends but by an error."""
        return [self._take_in(), self._send_out(), self._answer_calls()]

    async def _take_in(self) -> None:
        robot, ask_at, pause_s = self._robot, 0.0, _ASK_AGAIN_S
        await self._server.on_news(self._has_news.set)
        while True:
            self._has_news.clear()
            await self._read_lessons()
            if robot.arrived or time.monotonic() >= ask_at:
                wanted = await self._take_batch()
                while robot.arrived:
                    wanted = await self._take_batch()
                self._is_level.set()
                if lacking := await self._download(wanted):
                    await self._server.call_for(lacking)
                robot.taken.clear()
                ask_at = time.monotonic() + pause_s if lacking else math.inf
                pause_s = min(2 * pause_s, _MOST_ASK_AGAIN_S) if lacking else _ASK_AGAIN_S
            with suppress(asyncio.TimeoutError):  # word of a lesson can be lost
                wait_s = min(_LOOK_AGAIN_S, ask_at - time.monotonic())
                await asyncio.wait_for(self._has_news.wait(), max(wait_s, 0))

    async def _read_lessons(self) -> None:
        robot = self._robot
        if robot.bookmark and not await self._server.still_has(robot.bookmark):
            robot.forget_the_server()
            if self._is_level.is_set():
                raise OwclError("it has lost lessons")
        async for bookmark, record in self._server.lessons(robot.bookmark):
            try:
                if isinstance(record, OwclError):
                    raise record
                robot.see_on_server(Entry.of(record))
            except OwclError as error:
                robot.set_aside(f"lesson {bookmark.number}", error)
            robot.bookmark = bookmark

    async def _take_batch(self) -> list[str]:
        """Gives the samples that the learner lacks, of these lessons or of any other."""
        robot, batch = self._robot, list[Entry]()
        end = time.monotonic() + _BATCH_S

        def samples() -> Iterator[str]:
            """Of one lesson after another, until the batch is full or its time is up."""
            size = 0
            for entry in itertools.islice(robot.arrived.values(), _MOST_LESSONS):
                if batch and (size > records.MAX_BYTES or time.monotonic() > end):
                    return
                batch.append(entry)
                size += len(entry.record)
                yield from (id for id in _taught(entry) if id not in robot.taken)

        await self._download(samples())
        wanted = await robot.take_lessons(batch)
        await self._erase(id for one in batch for id in _purged(one) & robot.uploaded)
        return wanted

    async def _download(self, samples: Iterable[str]) -> list[str]:
        """Give the learner these samples. Returns those that the server lacks."""
        robot, lacking = self._robot, []
        ids = (id for id in samples if f"sample {id}" not in robot.malformed)

        async def fetch(id: str) -> SharedSample | None:
            try:
                if isinstance(record := await self._server.sample(id), OwclError):
                    raise record
                if record is None:
                    lacking.append(id)
                elif (sample := records.decode(record, SharedSample)).id == id:
                    return sample
                else:
                    raise OwclError("it has another sample's id")
            except OwclError as error:
                robot.set_aside(f"sample {id}", error)
            return None

        found: list[SharedSample | None] = []
        while (page := list(itertools.islice(ids, _SAMPLES_IN))) or found:
            storing = asyncio.ensure_future(robot.take_samples(filter(None, found)))
            try:  # one page is stored while the next comes
                found = await each(fetch, page)
                await storing
            finally:
                storing.cancel()
        return lacking

    async def _send_out(self) -> None:
        """Only once it is level, or it might upload what the fleet has purged meanwhile."""
        robot, sent = self._robot, set[str]()
        await self._is_level.wait()
        while True:
            robot.has_unsent.clear()
            for id, entry in list(robot.unsent.items()):  # each stays there until it is read back
                if id in sent or id not in robot.unsent:
                    continue
                # What it only passes on must reach the others as it would have from its teacher.
                await self._upload(_taught(entry), as_taught=entry.lesson.origin != robot.origin)
                await self._erase(_purged(entry))
                await self._server.put_lesson(entry.record)
                sent.add(id)
            await robot.has_unsent.wait()

    async def _answer_calls(self) -> None:
        async def is_lacking(id: str) -> str | None:
            return id if await self._server.sample(id) is None else None

        async for samples in self._server.calls():
            await self._is_level.wait()
            await asyncio.sleep(random.uniform(0, _MOST_HESITATION_S))
            held = [one.id async for some in self._robot.samples(samples) for one in some]
            await self._upload(filter(None, await each(is_lacking, held)), as_taught=True)

    async def _upload(self, samples: Iterable[str], as_taught: bool) -> None:
        async for some in self._robot.samples(samples, as_taught):
            self._robot.uploaded.update(one.id for one in some)
            await each(lambda one: self._server.put_sample(one.id, records.encode(one)), some)

    async def _erase(self, samples: Iterable[str]) -> None:
        """But for those that a later lesson has taught again."""
        if purged := set(samples):
            held = {one.id async for some in self._robot.samples(purged) for one in some}
            await self._server.erase(purged - held)


def _taught(entry: Entry) -> list[str]:
    action = entry.lesson.action
    return action.samples if isinstance(action, lessons.TeachAction) else []


def _purged(entry: Entry) -> set[str]:
    action = entry.lesson.action
    return set(action.samples if isinstance(action, lessons.PurgeAction) else ())
