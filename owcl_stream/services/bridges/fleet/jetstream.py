"""The fleet's two JetStream streams: lessons in their order of arrival, and samples by id.

Each record has its own subject, which can be written only once. So resending is always harmless,
and a single sample can be erased. A record over the server's size limit is sent in parts, and its
own message then holds only the name of those parts.

Messages are read through the JetStream API. A consumer or a direct get would pass a message's
subject and headers to the client, and malformed ones would break it for as long as they are stored.
"""

import asyncio
import re
import time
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
from owcl_stream.protocol.sockets import digest_of

LESSONS, SAMPLES = "owcl-lessons", "owcl-samples"
_SUBJECTS = {LESSONS: ["owcl.lesson.*"], SAMPLES: ["owcl.sample.*", "owcl.part.>"]}
# Not stored: the notification of a new lesson, and the request for samples that the server lacks.
_NEW_LESSON, _WANTED = "owcl.news", "owcl.wanted"
_LESSONS_PER_PAGE = 256
_PARTS_HEADER = "Owcl-Parts"
_MODE_HEADER = "Owcl-Mode"  # `objects` on a lesson from a robot that finds objects, or else absent
_HEADER_BYTES = 512  # bytes; headers count towards the server's limit
# JetStream's error codes. Only a replicated stream gives the second.
_ALREADY_WRITTEN, _BEING_WRITTEN = 10071, 10164
_REWRITE_AFTER_S = 0.05
_CONCURRENCY, _TIMEOUT_S = 16, 30  # of requests; enough for a link of 100 kbit/s

Item = TypeVar("Item")
Result = TypeVar("Result")
RecordOrError = bytes | OwclError  # the error says why the parts could not be joined


class Bookmark(NamedTuple):
    number: int
    stored_at: datetime | None


class StoredLesson(NamedTuple):
    bookmark: Bookmark
    record: RecordOrError
    whole_frame: bool  # the mode of the robot that sent it


class JetStreamStore:
    def __init__(self, connection: Client) -> None:
        self._connection, self._js = connection, connection.jetstream(timeout=_TIMEOUT_S)

    async def create(self) -> None:
        """Create the missing streams. Existing ones keep their settings, such as replicas."""
        for name, subjects in _SUBJECTS.items():
            try:
                await self._js.stream_info(name)
            except NotFoundError:
                await self._js.add_stream(name=name, subjects=subjects)

    async def lessons(
        self, after: Bookmark | None, per_page: int = _LESSONS_PER_PAGE
    ) -> AsyncIterator[StoredLesson]:
        """Yield the stored lessons that follow a bookmark, in order."""
        state = (await self._js.stream_info(LESSONS)).state
        numbers = range(max(state.first_seq, after.number + 1 if after else 1), state.last_seq + 1)
        for start in range(0, len(numbers), per_page):
            page = await map_concurrently(
                partial(self._get, LESSONS), numbers[start : start + per_page]
            )
            for message in sorted(filter(None, page), key=_bookmark):
                whole_frame = (message.headers or {}).get(_MODE_HEADER) != "objects"
                yield StoredLesson(_bookmark(message), await self._join_parts(message), whole_frame)

    async def still_has(self, bookmark: Bookmark) -> bool:
        """Whether the bookmarked lesson is still stored. If it is, so are all earlier ones."""
        message = await self._get(LESSONS, bookmark.number)
        return message is not None and _bookmark(message) == bookmark

    async def put_lesson(self, record: bytes, whole_frame: bool = True) -> None:
        headers = {} if whole_frame else {_MODE_HEADER: "objects"}
        await self._put(f"owcl.lesson.{digest_of(record)}", record, headers)
        await self._connection.publish(_NEW_LESSON)

    async def on_new_lesson(self, callback: Callable[[], None]) -> None:
        async def handle(_: object) -> None:
            callback()

        await self._connection.subscribe(_NEW_LESSON, cb=handle)

    async def put_sample(self, id: str, record: bytes) -> None:
        await self._put(_subject(id), record, {})

    async def sample(self, id: str) -> RecordOrError | None:
        message = await self._get(SAMPLES, _subject(id))
        return await self._join_parts(message) if message else None

    async def erase(self, samples: Collection[str]) -> None:
        """Delete each message, which overwrites it on disk. Purging a subject would not."""
        subjects = set(map(_subject, samples))
        parts = (await self._js.stream_info(SAMPLES, "owcl.part.>")).state.subjects or {}
        subjects |= {part for part in parts if f"owcl.sample.{part.split('.')[2]}" in subjects}

        async def erase_subject(subject: str) -> None:
            while message := await self._get(SAMPLES, subject):
                with suppress(APIError):  # another robot may have deleted it first
                    await self._js.delete_msg(SAMPLES, message.seq or 0)
                    continue
                if (left := await self._get(SAMPLES, subject)) and left.seq == message.seq:
                    raise OwclError(
                        f"deleting from {SAMPLES} is denied", "allow it", "unauthorized"
                    )

        await map_concurrently(erase_subject, subjects)

    async def request_samples(self, samples: list[str]) -> None:
        step = (self._connection.max_payload - _HEADER_BYTES) // 65
        for start in range(0, len(samples), step):
            await self._connection.publish(
                _WANTED, " ".join(samples[start : start + step]).encode()
            )

    async def sample_requests(self) -> AsyncIterator[list[str]]:
        async for message in (await self._connection.subscribe(_WANTED)).messages:
            yield re.findall(r"[\w.:-]{1,64}", message.data.decode("ascii", "replace"), re.ASCII)

    async def _put(self, subject: str, record: bytes, headers: dict[str, str]) -> None:
        size = self._connection.max_payload - _HEADER_BYTES
        if len(record) > size:
            parts = [record[start : start + size] for start in range(0, len(record), size)]
            name = f"{digest_of(record)}-{len(parts)}"
            for number, part in enumerate(parts):
                await self._write(_part(subject, name, number), part, {})
            record, headers = b"parts", headers | {_PARTS_HEADER: name}
        await self._write(subject, record, headers)

    async def _write(self, subject: str, data: bytes, headers: dict[str, str]) -> None:
        """Return once the subject is stored. Another robot's write of it may yet fail."""
        once = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: "0"}
        deadline = time.monotonic() + _TIMEOUT_S
        while True:
            try:
                await self._js.publish(subject, data, headers=headers | once)
                return
            except APIError as error:
                if error.err_code == _ALREADY_WRITTEN:
                    return
                if error.err_code != _BEING_WRITTEN or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_REWRITE_AFTER_S)

    async def _join_parts(self, message: api.RawStreamMsg) -> RecordOrError:
        if not (name := str((message.headers or {}).get(_PARTS_HEADER, ""))):
            return message.data or b""
        if not (match := re.fullmatch(r"([0-9a-f]{32})-([0-9]{1,5})", name)):
            return OwclError("the name of its parts is invalid")
        record = bytearray()
        for number in range(int(match[2])):
            if len(record) > records.MAX_BYTES:
                break
            if not (part := await self._get(SAMPLES, _part(message.subject or "", name, number))):
                return OwclError(f"its part {number} is missing")
            record += part.data or b""
        return (
            bytes(record) if digest_of(record) == match[1] else OwclError("its parts are damaged")
        )

    async def _get(self, stream: str, key: int | str) -> api.RawStreamMsg | None:
        with suppress(NotFoundError):
            if isinstance(key, int):
                return await self._js.get_msg(stream, key)
            return await self._js.get_last_msg(stream, key)
        return None


async def map_concurrently(
    work: Callable[[Item], Awaitable[Result]], items: Iterable[Item]
) -> list[Result]:
    """Apply `work` to the items, a few at a time, and return the results in any order."""
    remaining, results = iter(items), []

    async def worker() -> None:
        for item in remaining:
            results.append(await work(item))

    workers = [asyncio.ensure_future(worker()) for _ in range(_CONCURRENCY)]
    try:
        await asyncio.gather(*workers)
    finally:
        for task in workers:
            task.cancel()
    return results


def _bookmark(message: api.RawStreamMsg) -> Bookmark:
    return Bookmark(message.seq or 0, message.time)


def _subject(sample: str) -> str:
    return f"owcl.sample.{sample.replace('.', '=')}"  # a dot separates the tokens of a subject


def _part(subject: str, name: str, number: int) -> str:
    return f"owcl.part.{subject.rpartition('.')[2]}.{name}.{number}"
