"""Teaching by one command: samples are embedded here, and sent in batches as one lesson."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from owcl_stream.api import named_sources, open_sources
from owcl_stream.api.frame_reader import FrameReader
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.examples import Mode
from owcl_stream.domain.lessons import Sample
from owcl_stream.domain.words import count
from owcl_stream.head.base import Kind
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.photo import background_frames
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.protocol import process, replies, requests, sockets
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import batches, binding
from owcl_stream.sources.datasets.annotations import BoxedImage
from owcl_stream.sources.datasets.labelled import LabelledFile, by_class
from owcl_stream.sources.spec import open_source
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup

AnyBatch = requests.Teach | requests.Ignore | requests.MarkUnknown | requests.Adapt
BatchFactory = Callable[..., AnyBatch]  # makes a batch request, with its label already set
Item = TypeVar("Item", requests.View, requests.SharedSample)

_VIEWS_PER_BATCH = 256  # well within the limits of a message
_SECONDS_PER_SHARED_SAMPLE = 8  # the learner may have to embed it, at low priority
_WHOLE_IMAGE = 0.99  # a box of this area is the image itself
_LESSONS_BY_STATUS: dict[str, BatchFactory] = {
    "unknown": requests.MarkUnknown,
    "ignored": requests.Ignore,
}

log = logging.getLogger(__name__)


def _is_named(lesson: BatchFactory) -> bool:
    return isinstance(lesson(), requests.Teach)


def _shows_one_thing(image: BoxedImage) -> bool:
    (_, (x0, y0, x1, y1)), *others = image.objects
    return not others and (x1 - x0) * (y1 - y0) >= _WHOLE_IMAGE


@dataclass
class TeachingSession:
    """The state is not created or changed until there is something to learn."""

    state: State
    model: str | None
    device: Device
    head: Kind | None = None
    region: Region = WHOLE_FRAME
    whole_frame: bool | None = None
    on_progress: Callable[[int, int], object] = lambda done, total: None  # in files or clips
    _receipts: list[replies.Learned] = field(default_factory=list)
    _skipped: list[str] = field(default_factory=list)
    _seen: dict[str, tuple[BatchFactory, str | None]] = field(default_factory=dict)
    _reader: FrameReader | None = None  # made only when needed, as it loads the models

    def teach_files(self, lessons: Sequence[tuple[BatchFactory, list[Path]]]) -> None:
        def clips(lesson: BatchFactory, files: list[Path]) -> Iterator[list[requests.View]]:
            for clip in reader.clips(files, _is_named(lesson)):
                self._warn_if_in_two_classes(lesson, clip[0])
                advance()
                yield clip

        reader = self._open_reader()
        advance = self._progress(sum(len(files) for _, files in lessons))
        classes = ((lesson, clips(lesson, files)) for lesson, files in lessons)
        self._send_parts(self._parts(classes, "clips"))

    def teach_data_set(
        self, teach_as: BatchFactory, files: list[LabelledFile], images: list[BoxedImage]
    ) -> None:
        """Teach labelled files, and each box of the images. `teach_as` takes the label."""
        images = [image for image in images if image.objects]
        if images and self._mode != "objects":
            if not all(map(_shows_one_thing, images)):
                cause = "the data set has boxes, but the state judges whole frames"
                raise OwclError(cause, "use a new --state, and a bundle with a finder", "conflict")
            files = files + [LabelledFile(image.path, image.objects[0][0]) for image in images]
            images = []
        classes = by_class(files)
        names = dict.fromkeys([*classes, *(name for image in images for name, _ in image.objects)])
        lessons = {name: self._lesson_for(name, teach_as) for name in names}
        if images:
            self._send_parts(self._parts(self._boxes_by_class(images, lessons), "clips"))
        if classes:
            paths = {name: [file.path for file in own] for name, own in classes.items()}
            self.teach_files([(lessons[name], own) for name, own in paths.items()])

    def teach_shared(
        self,
        lessons: Sequence[tuple[BatchFactory, list[list[str]]]],
        read: Callable[[str], requests.SharedSample],
    ) -> None:
        """Teach another robot's samples, whose ids are grouped by sighting."""

        def clip(ids: list[str]) -> list[requests.SharedSample]:
            advance()
            return list(map(read, ids))

        advance = self._progress(sum(len(clips) for _, clips in lessons))
        classes = ((lesson, map(clip, clips)) for lesson, clips in lessons)
        self._send_parts(self._parts(classes, "shared"))

    def teach_in_view(self, lesson: BatchFactory, source: str) -> None:
        """Teach all the unknown objects that the running pipeline sees in a source."""
        spec, control = named_sources.resolve(source), self.state.address("control")
        if not (self.state.is_running() and (name := open_sources.name_of(spec, self.state))):
            raise OwclError("no running pipeline has that source", "see `owcl status`", "not_found")
        latest = sockets.ask(control, requests.GetPreview(name), replies.Preview, 20).prediction
        now = latest.captured_at if latest else 0
        request = requests.Capture(name, now, now, unknowns=True)
        if not (clips := sockets.ask(control, request, replies.Recording, 20).clips):
            raise OwclError(f"{name} shows no unknown object", code="not_found")
        self._send_part(partial(lesson, clips=clips))

    def teach_source(self, lesson: BatchFactory, source: str, seconds: float) -> None:
        """Record a source. If the pipeline has it open, the pipeline does the recording."""
        if not 0 < seconds <= requests.MAX_RECORDING_S:
            raise OwclError(f"--seconds must be over 0 and at most {requests.MAX_RECORDING_S}")
        spec = named_sources.resolve(source)
        open_name = open_sources.name_of(spec, self.state) if self.state.is_running() else None
        name = open_name or spec.name or open_source(spec).name
        if open_name and self.region != WHOLE_FRAME:
            raise OwclError(f"the pipeline records {name} in its own region", "leave out --roi")
        reader = None if open_name else self._open_reader()
        log.info("watching %s for %g s; show the object from several sides", name, seconds)
        if reader:
            clips = [reader.record(spec, seconds, _is_named(lesson))]
        else:
            control, request = self.state.address("control"), requests.Record(name, seconds)
            clips = sockets.ask(control, request, replies.Recording, 2 * seconds + 20).clips
        if not any(clips):
            raise OwclError(f"{name} gave no frames to teach", "check the source", "unavailable")
        self._send_part(partial(lesson, clips=clips))

    def describe(self, request: requests.Describe) -> replies.Learned:
        self.bundle.text_model()  # so that a refusal creates no state
        batches.descriptions(request)
        self._bind()
        return self._client.send(request, replies.Learned, timeout_s=120)

    def skip(self, cause: str) -> None:
        log.warning("%s", cause)
        self._skipped.append(cause)

    def send(self, batch: AnyBatch) -> None:
        timeout_s = 60 + _SECONDS_PER_SHARED_SAMPLE * sum(map(len, batch.shared))
        self._receipts.append(self._client.send(batch, replies.Learned, timeout_s))

    def receipt(self) -> replies.Learned:
        """One receipt for everything that was sent."""
        if not self._receipts:
            raise Reported("no file could be read")
        id = self._receipts[0].lesson
        return msgspec.structs.replace(
            self._receipts[-1],
            lesson=id,
            samples=sum(receipt.samples for receipt in self._receipts),
            summary=next(lesson.summary for lesson in self._client.history() if lesson.id == id),
            skipped=self._skipped,
            objects=[taken for receipt in self._receipts for taken in receipt.objects],
        )

    def _warn_if_in_two_classes(self, lesson: BatchFactory, view: requests.View) -> None:
        sample = Sample(np.array(view.embedding), stored_as=view.id).id
        earlier, file = self._seen.get(sample, (lesson, None))
        if earlier is not lesson:
            log.warning("%s repeats %s of another class; the later label is used", view.file, file)
        self._seen[sample] = lesson, view.file

    def _lesson_for(self, name: str, teach_as: BatchFactory) -> BatchFactory:
        """A data set's class `unknown` or `ignored` means that status, as no new class can."""
        key = labels.key(name)
        if key in labels.STATUS_WORDS:
            known = self._client.classes() if read_setup(self.state.store) else []
            if all(labels.key(info.name) != key for info in known):
                if key not in _LESSONS_BY_STATUS:
                    labels.new_name(name)  # raises, before anything is taught
                log.info("%r is no class: its samples are taught to be %s", name, key)
                return _LESSONS_BY_STATUS[key]
        return partial(teach_as, name)

    def _boxes_by_class(
        self, images: list[BoxedImage], lessons: dict[str, BatchFactory]
    ) -> Iterator[tuple[BatchFactory, list[list[requests.View]]]]:
        """Read the images once, some at a time, and yield each class's views of those."""
        reader, advance = self._open_reader(), self._progress(len(images))
        chosen = background_frames(len(images), len(lessons))
        clips = defaultdict[str, list[list[requests.View]]](list)
        for index, image in enumerate(images):
            for label, view in reader.boxed(image, index in chosen):
                clips[label].append([view])
            advance()
            if sum(map(len, clips.values())) >= _VIEWS_PER_BATCH or index + 1 == len(images):
                yield from ((lessons[label], own) for label, own in clips.items())
                clips.clear()

    def _progress(self, total: int) -> Callable[[], object]:
        """Start reporting progress, and return the function to call after each step."""
        steps = itertools.count(1)
        self.on_progress(0, total)
        return lambda: self.on_progress(next(steps), total)

    def _parts(
        self, classes: Iterable[tuple[BatchFactory, Iterable[list[Item]]]], batch_field: str
    ) -> Iterator[BatchFactory]:
        """Divide each class's clips into batch requests, which carry them in `batch_field`."""
        for lesson, clips in classes:
            batch: list[list[Item]] = []
            for clip in clips:
                if batch and sum(map(len, batch)) + len(clip) > _VIEWS_PER_BATCH:
                    yield partial(lesson, **{batch_field: batch})
                    batch = []
                batch.append(clip)
            if batch:
                yield partial(lesson, **{batch_field: batch})

    def _send_parts(self, parts: Iterable[BatchFactory]) -> None:
        """Each part waits until the next is ready, so that the head is fitted only for the last."""
        waiting = None
        try:
            try:
                for part in parts:
                    ready, waiting = waiting, None
                    if ready:
                        self._send_part(partial(ready, more=True))
                    waiting = part
            finally:  # an interruption keeps what has been embedded
                if waiting:
                    self._send_part(waiting)
        except BaseException:
            if self._receipts:
                log.warning(
                    "the lesson stopped after %s; give it again to finish it, or `owcl undo %s`",
                    count(sum(receipt.samples for receipt in self._receipts), "sample"),
                    self._receipts[0].lesson,
                )
            raise

    def _send_part(self, part: BatchFactory) -> None:
        if not self._receipts:
            self._bind()
        if self._reader and (backgrounds := self._reader.take_backgrounds()):
            part = partial(part, backgrounds=backgrounds)
        self.send(part(part_of=self._receipts[0].lesson if self._receipts else None))

    def _open_reader(self) -> FrameReader:
        if not self._reader:
            if self.state.is_running():
                process.lower_priority()
            mode, encoder = self._mode, Encoder(self.bundle, self.device)
            self._reader = FrameReader(PerceptionPipeline(encoder, mode, self.region))
            self._reader.skipped = self._skipped
        return self._reader

    def _bind(self) -> None:
        binding.bind(self.state, self.bundle, self.head, whole_frame=self.whole_frame)

    @cached_property
    def _mode(self) -> Mode:
        return binding.mode_for(self.state, self.bundle, self.whole_frame)

    @cached_property
    def bundle(self) -> Bundle:
        return binding.bundle_for(self.state, self.model)

    @cached_property
    def _client(self) -> LocalClient:
        return LocalClient(self.state)
