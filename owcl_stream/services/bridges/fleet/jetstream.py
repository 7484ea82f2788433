"""The fleet's two JetStream streams: lessons in their order of arrival, and samples by id.

Each record has a subject of its own, which the server lets be written once. So sending anything
again is harmless for ever, and one sample can be erased. What is over the server's limit for a
message goes in parts, and the record's own message then only names them.

Messages are read through the JetStream API, and not by a consumer or a direct get. Those hand the
client a message's own subject and headers, and odd ones can stop it for as long as they are stored.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar

from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import records

LESSONS, SAMPLES = "owcl-lessons", "owcl-samples"
_SUBJECTS = {LESSONS: ["owcl.lesson.*"], SAMPLES: ["owcl.sample.*", "owcl.part.>"]}
# Outside the streams: word of a new lesson, and a call for samples that the server lacks.
_NEWS, _CALLS = "owcl.news", "owcl.wanted"
_PAGE = 256  # lessons
_PARTS = "Owcl-Parts"
_HEADER_ROOM = 512  # bytes; headers count towards the server's limit
_TAKEN = 10071  # the error of a subject that has been written already
_AT_ONCE, _TIMEOUT_S = 16, 30  # requests, and for each; enough for a link of 100 kbit/s

Item = TypeVar("Item")
Result = TypeVar("Result")
Record = bytes | OwclError  # or why its parts do not make one


class Bookmark(NamedTuple):
    number: int
    stored_at: datetime | None


class JetStreamStore:
    def __init__(self, connection: Client) -> None:
        self._connection, self._js = connection, connection.jetstream(timeout=_TIMEOUT_S)

    async def create(self) -> None:
        """A stream that exists is left alone, as an administrator may have given it replicas."""
        for name, subjects in _SUBJECTS.items():
            try:
                await self._js.stream_info(name)
            except NotFoundError:
                await self._js.add_stream(name=name, subjects=subjects)

    async def lessons(self, after: Bookmark | None) -> AsyncIterator[tuple[Bookmark, Record]]:
        """Those that it has now, in their order."""
        state = (await self._js.stream_info(LESSONS)).state
        numbers = range(max(state.first_seq, after.number + 1 if after else 1), state.last_seq + 1)
        for start in range(0, len(numbers), _PAGE):
            page = await each(partial(self._get, LESSONS), numbers[start : start + _PAGE])
            for message in sorted(filter(None, page), key=_bookmark):
                yield _bookmark(message), await self._whole(message)

    async def still_has(self, bookmark: Bookmark) -> bool:
        """If so, it has lost nothing before that lesson either."""
        message = await self._get(LESSONS, bookmark.number)
        return message is not None and _bookmark(message) == bookmark

    async def put_lesson(self, record: bytes) -> None:
        await self._put(f"owcl.lesson.{_digest(record)}", record)
        await self._connection.publish(_NEWS)

    async def on_news(self, wake: Callable[[], None]) -> None:
        async def hear(_: object) -> None:
            wake()

        await self._connection.subscribe(_NEWS, cb=hear)

    async def put_sample(self, id: str, record: bytes) -> None:
        await self._put(_subject(id), record)

    async def sample(self, id: str) -> Record | None:
        message = await self._get(SAMPLES, _subject(id))
        return await self._whole(message) if message else None

    async def erase(self, samples: Collection[str]) -> None:
        """Deleting a message overwrites it on the server's disk; purging a subject does not."""
        subjects = set(map(_subject, samples))
        parts = (await self._js.stream_info(SAMPLES, "owcl.part.>")).state.subjects or {}
        subjects |= {one for one in parts if f"owcl.sample.{one.split('.')[2]}" in subjects}

        async def erase_one(subject: str) -> None:
            while message := await self._get(SAMPLES, subject):
                with suppress(APIError):  # unless another robot was quicker, it is still there
                    await self._js.delete_msg(SAMPLES, message.seq or 0)
                    continue
                if (left := await self._get(SAMPLES, subject)) and left.seq == message.seq:
                    raise OwclError(f"the server does not let {SAMPLES} be erased from; allow it")

        await each(erase_one, subjects)

    async def call_for(self, samples: list[str]) -> None:
        most = (self._connection.max_payload - _HEADER_ROOM) // 65
        for start in range(0, len(samples), most):
            await self._connection.publish(_CALLS, " ".join(samples[start : start + most]).encode())

    async def calls(self) -> AsyncIterator[list[str]]:
        async for message in (await self._connection.subscribe(_CALLS)).messages:
            yield re.findall(r"[\w.:-]{1,64}", message.data.decode("ascii", "replace"), re.ASCII)

    async def _put(self, subject: str, record: bytes) -> None:
        room, headers = self._connection.max_payload - _HEADER_ROOM, {}
        if len(record) > room:
            parts = [record[start : start + room] for start in range(0, len(record), room)]
            headers[_PARTS] = name = f"{_digest(record)}-{len(parts)}"
            for number, part in enumerate(parts):
                await self._write(_part(subject, name, number), part, {})
        await self._write(subject, b"parts" if headers else record, headers)

    async def _write(self, subject: str, data: bytes, headers: dict[str, str]) -> None:
        try:
            once = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: "0"}
            await self._js.publish(subject, data, headers=headers | once)
        except APIError as error:
            if error.err_code != _TAKEN:
                raise

    async def _whole(self, message: api.RawStreamMsg) -> Record:
        if not (name := str((message.headers or {}).get(_PARTS, ""))):
            return message.data or b""
        if not (match := re.fullmatch(r"([0-9a-f]{32})-([0-9]{1,5})", name)):
            return OwclError("it names its parts wrongly")
        record = bytearray()
        for number in range(int(match[2])):
            if len(record) > records.MAX_BYTES:
                break
            if not (part := await self._get(SAMPLES, _part(message.subject or "", name, number))):
                return OwclError(f"its part {number} is missing")
            record += part.data or b""
        return bytes(record) if _digest(record) == match[1] else OwclError("its parts are damaged")

    async def _get(self, stream: str, which: int | str) -> api.RawStreamMsg | None:
        with suppress(NotFoundError):
            if isinstance(which, int):
                return await self._js.get_msg(stream, which)
            return await self._js.get_last_msg(stream, which)
        return None


async def each(work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]) -> list[Result]:
    """The results in no order, with a few under way at a time."""
    left, results = iter(items), []

    async def worker() -> None:
        for item in left:
            results.append(await work(item))

    workers = [asyncio.ensure_future(worker()) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for one in workers:
            one.cancel()
    return results


def _bookmark(message: api.RawStreamMsg) -> Bookmark:
    return Bookmark(message.seq or 0, message.time)


def _subject(sample: str) -> str:
    return f"owcl.sample.{sample.replace('.', '=')}"  # a dot would split it


def _part(subject: str, name: str, number: int) -> str:
    return f"owcl.part.{subject.rpartition('.')[2]}.{name}.{number}"


def _digest(data: bytes | bytearray) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
