"""One command's worth of examples: embedded here, sent in batches, and undone as one lesson."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from owcl_stream.api import named_sources, open_sources
from owcl_stream.api.file_reader import Reader
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.lessons import Sample
from owcl_stream.domain.words import count
from owcl_stream.head.base import Kind
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import process, replies, requests, sockets
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import binding
from owcl_stream.sources.spec import open_source
from owcl_stream.storage.state import State
from owcl_stream.tools import output

Batch = requests.Teach | requests.Ignore | requests.MarkUnknown | requests.Adapt
Lesson = Callable[..., Batch]  # a batch's class, with its label given
View = TypeVar("View", requests.View, requests.SharedSample)

_VIEWS_PER_BATCH = 256  # well within the limits of a message
_SECONDS_PER_SHARED = 8  # the learner may have to embed it, at low priority

log = logging.getLogger(__name__)


@dataclass
class TeachingSession:
    """The state is not created or changed until there is something to learn."""

    state: State
    model: str | None
    device: Device
    head: Kind | None = None
    region: Region = WHOLE_FRAME
    _receipts: list[replies.Learned] = field(default_factory=list)
    _skipped: list[str] = field(default_factory=list)
    _seen: dict[str, tuple[Lesson, str | None]] = field(default_factory=dict)

    def show(self, lessons: Sequence[tuple[Lesson, list[Path]]]) -> None:
        def clips(lesson: Lesson, files: list[Path]) -> Iterator[list[requests.View]]:
            for clip in reader.clips(files):
                self._note_repeat(lesson, clip[0])
                bar.advance(task)
                yield clip

        reader = self._reader()
        with self._owning_up(), output.progress() as bar:
            task = bar.add_task("learning", total=sum(len(files) for _, files in lessons))
            self._send_parts(
                partial(lesson, clips=batch)
                for lesson, files in lessons
                for batch in _batches(clips(lesson, files))
            )

    def watch(self, lesson: Lesson, source: str, seconds: float) -> None:
        """Through the pipeline if it has this source, as a camera serves one program at a time."""
        if not 0 < seconds <= requests.MAX_RECORDING_S:
            raise OwclError(f"--seconds takes more than 0, and {requests.MAX_RECORDING_S} at most")
        spec = named_sources.resolve(source)
        held = open_sources.name_of(spec, self.state) if self._is_live else None
        name = held or spec.name or open_source(spec).name
        if held and self.region != WHOLE_FRAME:
            raise OwclError(f"the pipeline records {name} in its own region; leave out --roi")
        reader = None if held else self._reader()
        log.info("watching %s for %g s; show it from several sides", name, seconds)
        if reader:
            clips = [reader.record(spec, seconds)]
        else:
            control, request = self.state.address("control"), requests.Record(name, seconds)
            clips = sockets.ask(control, request, replies.Recording, 2 * seconds + 20).clips
        if not any(clips):
            raise OwclError(f"{name} gave no frames, so nothing was taught; check it")
        self._send_part(partial(lesson, clips=clips))

    def copy(
        self,
        lessons: Sequence[tuple[Lesson, list[list[str]]]],
        read: Callable[[str], requests.SharedSample],
    ) -> None:
        """Another robot's samples, by sighting."""

        def parts() -> Iterator[Lesson]:
            for lesson, sightings in lessons:
                for batch in _batches([read(id) for id in sighting] for sighting in sightings):
                    yield partial(lesson, shared=batch)
                    bar.advance(task, len(batch))

        with self._owning_up(), output.progress() as bar:
            task = bar.add_task("learning", total=sum(len(ids) for _, ids in lessons))
            self._send_parts(parts())

    def skip(self, cause: str) -> None:
        log.warning("%s", cause)
        self._skipped.append(cause)

    def send(self, batch: Batch) -> None:
        patience_s = 60 + _SECONDS_PER_SHARED * sum(map(len, batch.shared))
        self._receipts.append(self._link.send(batch, replies.Learned, patience_s))

    def report(self, as_json: bool) -> None:
        if not self._receipts:
            raise Reported("no file could be read")
        whole = self._receipts[0].lesson
        receipt = msgspec.structs.replace(
            self._receipts[-1],
            lesson=whole,
            samples=sum(one.samples for one in self._receipts),
            summary=next(one.summary for one in self._link.history() if one.id == whole),
            skipped=self._skipped,
        )
        output.learned(receipt, as_json)
        output.finish(len(self._skipped))

    @contextmanager
    def _owning_up(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if self._receipts:
                log.warning(
                    "the lesson stopped after %s; give it again to finish it, or `owcl undo %s`",
                    count(sum(one.samples for one in self._receipts), "sample"),
                    self._receipts[0].lesson,
                )
            raise

    def _note_repeat(self, lesson: Lesson, view: requests.View) -> None:
        sample = Sample(np.array(view.embedding), stored_as=view.id).id
        earlier, file = self._seen.get(sample, (lesson, None))
        if earlier is not lesson:
            log.warning("%s repeats %s of another class; the later label counts", view.file, file)
        self._seen[sample] = lesson, view.file

    def _send_parts(self, parts: Iterable[Lesson]) -> None:
        """Each is held back until the next is ready, so that the head is fitted for the last."""
        waiting = None
        try:
            for part in parts:
                ready, waiting = waiting, None
                if ready:
                    self._send_part(partial(ready, more=True))
                waiting = part
        finally:  # an interruption keeps what has been embedded
            if waiting:
                self._send_part(waiting)

    def _send_part(self, part: Lesson) -> None:
        whole = self._receipts[0].lesson if self._receipts else None
        if not whole:
            binding.bind(self.state, self.bundle, self.head)
        self.send(part(part_of=whole))

    def _reader(self) -> Reader:
        if self._is_live:
            process.lower_priority()
        reader = Reader(Encoder(self.bundle, self.device), self.region)
        self._skipped = reader.skipped
        return reader

    @cached_property
    def _is_live(self) -> bool:
        return self.state.is_running()

    @cached_property
    def bundle(self) -> Bundle:
        return binding.bundle_for(self.state, self.model)

    @cached_property
    def _link(self) -> LocalClient:
        return LocalClient(self.state)


def _batches(clips: Iterable[list[View]]) -> Iterator[list[list[View]]]:
    batch: list[list[View]] = []
    for clip in clips:
        if batch and sum(map(len, batch)) + len(clip) > _VIEWS_PER_BATCH:
            yield batch
            batch = []
        batch.append(clip)
    if batch:
        yield batch
