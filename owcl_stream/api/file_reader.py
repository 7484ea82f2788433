"""Files and cameras to embeddings, for the verbs that do without the pipeline."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.perception.crops import WHOLE_FRAME, Region, crop, picture_id
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.tracker import Shot, Views
from owcl_stream.protocol.requests import View
from owcl_stream.services.inference.control import MAX_RECORDED_VIEWS
from owcl_stream.services.inference.feeds import Feeds
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Damaged
from owcl_stream.sources.spec import SourceSpec

Key = TypeVar("Key")

# A video to learn from is sampled five times a second at first, and ever more sparsely after
# 20 seconds, so that an hour of it costs about 600 frames.
_LEAST_GAP_S, _GAP_SHARE = 0.2, 0.01
_SILENCE_S = 15

log = logging.getLogger(__name__)


class Reader:
    def __init__(self, encoder: Encoder, region: Region) -> None:
        self.skipped: list[str] = []  # why, for each file that could not be read
        self._encoder, self._region = encoder, region

    def frames(self, sources: Iterable[Files]) -> Iterator[tuple[Files, Shot, Floats]]:
        """Every frame of every source, in order."""
        return self._embed((one, shot) for one in sources for shot in self._shots(one))

    def clips(self, files: Iterable[Path]) -> Iterator[list[View]]:
        """For each file that can be read, its photograph, or the most unlike views of its video."""
        shots = (
            (number, shot)
            for number, file in enumerate(files)
            for shot in self._shots(Files(file), thinned=True)
        )
        for _, frames in itertools.groupby(self._embed(shots), key=lambda frame: frame[0]):
            yield self._views((shot, embedding) for _, shot, embedding in frames)

    def record(self, source: SourceSpec, seconds: float) -> list[View]:
        """The most unlike views that a source gives in so many seconds."""
        return self._views(self._live(source, seconds))

    def _shots(self, source: Files, thinned: bool = False) -> Iterator[Shot]:
        numbers, due_s = itertools.count(), 0.0
        for frame in source.frames():
            if isinstance(frame, Damaged):
                log.warning("%s; skipped", frame.message)
                self.skipped.append(frame.message)
            elif (seconds := frame.seconds or 0.0) >= due_s or not thinned:
                due_s = seconds + max(_LEAST_GAP_S, _GAP_SHARE * seconds)
                picture = crop(image := frame.image, self._encoder.size, self._region)
                id = picture_id(image, self._region) if thinned else None  # it is to be taught
                yield Shot(next(numbers), picture, seconds, frame.file, picture_id=id)

    def _embed(self, shots: Iterator[tuple[Key, Shot]]) -> Iterator[tuple[Key, Shot, Floats]]:
        while batch := list(itertools.islice(shots, self._encoder.batch_size)):
            embeddings = self._encoder.embed([shot.crop for _, shot in batch])
            for (key, shot), embedding in zip(batch, embeddings, strict=True):
                yield key, shot, embedding

    def _live(self, source: SourceSpec, seconds: float) -> Iterator[tuple[Shot, Floats]]:
        region = source.region if self._region == WHOLE_FRAME else self._region
        feeds = Feeds([replace(source, region=region, fps=None, reuse=False)], self._encoder.size)
        (feed,) = feeds.all
        feeds.start()
        first, heard = None, time.monotonic()
        while not feeds.are_finished():
            feeds.wait(feeds.any_waiting, timeout_s=0.1)
            for frame in feeds.cropped(1):
                frame.done()
                shot = frame.shot
                first, heard = first or shot, time.monotonic()
                if shot.seconds - first.seconds >= seconds:
                    return
                yield shot, self._encoder.embed([shot.crop])[0]
            if time.monotonic() - heard > _SILENCE_S:
                silence = f"{feed.name} gave no frame for {_SILENCE_S} s; check it"
                raise OwclError(feed.error or silence)
        if feed.has_failed:
            raise Reported(feed.error)

    def _views(self, frames: Iterable[tuple[Shot, Floats]]) -> list[View]:
        views = Views(self._encoder.bundle, MAX_RECORDED_VIEWS)
        for shot, embedding in frames:
            views.offer(shot, embedding)
        return views.encoded()
