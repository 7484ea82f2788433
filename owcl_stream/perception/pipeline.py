"""The perception pipeline: frame → find → crop → embed → head → track → smooth → prediction."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from owcl_stream.domain.events import Prediction
from owcl_stream.domain.examples import Mode
from owcl_stream.head.base import Head
from owcl_stream.perception.cropper import Cropper
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.object_stream import ObjectStream
from owcl_stream.perception.photo import PhotoCropper
from owcl_stream.perception.tracker import Track, Tracker
from owcl_stream.runtime.onnx_head import OnnxHead
from owcl_stream.sources import images

Job = Future[tuple[float, float]]  # gives the seconds spent in the models and in the head

_MAX_STREAM_THREADS = 64


class PerceptionPipeline:
    """Give each frame to `cropper.crop`, then to `submit`, then to `predict`. It does no I/O.

    Whole frames are embedded in batches, and tracked by their embeddings. A frame of objects builds
    on the one before it, so it is submitted only after that one has been predicted.
    """

    def __init__(
        self,
        encoder: Encoder,
        mode: Mode = "centre",
        region: Region = WHOLE_FRAME,
        finder: Finder | None = None,
    ) -> None:
        self.encoder, self.cropper = encoder, Cropper(encoder.size, mode, region)
        self.finder = finder or Finder(encoder) if mode == "objects" else None
        self.photos = PhotoCropper(encoder.size, mode, self.finder, region)
        self.onnx_head: OnnxHead | None = None  # if set, `submit` also classifies, on the device
        self.trackers = defaultdict[str, Tracker](lambda: Tracker(encoder.bundle))  # by source
        self.streams = defaultdict[str, ObjectStream](lambda: ObjectStream(encoder, self.finder))
        self._previous: dict[str, Detections] = {}
        self._stream_pool = ThreadPoolExecutor(_MAX_STREAM_THREADS, "objects")

    def predictions(self, frames: Iterable[Detections], head: Head) -> Iterator[Prediction]:
        """Yield a prediction for each frame. A photo, or a source's frame 0, has no history."""
        frames, size = iter(frames), 1 if self.finder else self.encoder.batch_size
        while batch := list(itertools.islice(frames, size)):
            for job in self.submit([frame for frame in batch if not frame.has_objects], head):
                job.result()
            for frame in batch:
                if frame.is_photo or frame.frame == 0:
                    self.reset(frame.source)
                if frame.has_objects:
                    self._advance(self.streams[frame.source], frame, head)
                yield self.predict(frame, head)

    def submit(self, frames: Sequence[Detections], head: Head) -> list[Job]:
        """Start the work on these frames. It does not block."""
        jobs, objects = list[Job](), list[Detection]()
        for frame in frames:
            if frame.has_objects:
                stream = self.streams[frame.source]
                jobs.append(self._stream_pool.submit(self._advance, stream, frame, head))
            else:
                frame.head = head if self.onnx_head else None
                objects += [] if frame.is_reused else frame.objects
        size = self.encoder.worker_batch_size
        batches = (objects[start : start + size] for start in range(0, len(objects), size))
        return jobs + [self.encoder.in_worker(self._run_batch, batch, head) for batch in batches]

    def predict(self, frame: Detections, head: Head) -> Prediction:
        """The frames of a source must come in order, each after its jobs are done."""
        if frame.has_objects:
            assert frame.picture is not None
            frame.picture = images.shrink(frame.picture)  # its tracks keep it
            self.trackers.pop(frame.source, None)
            return frame.as_prediction(frame.head or head)
        self.streams.pop(frame.source, None)
        (whole,) = frame.objects
        if frame.is_reused:
            previous = self._previous[frame.source]
            frame.head, earlier = previous.head, previous.objects[0]
            whole.embedding, whole.verdict = earlier.embedding, earlier.verdict
        if frame.head is not head:
            (whole.verdict,) = head.classify(np.stack([whole.embedding]))
        (track,) = self.trackers[frame.source].update(frame)
        whole.sighting, whole.steady = track.id, track.votes.add(whole, head)
        frame.head, self._previous[frame.source] = head, frame
        return frame.as_prediction(head)

    def tracks(self, source: str) -> list[Track]:
        tracker = self.streams.get(source) or self.trackers.get(source)
        return tracker.tracks if tracker else []

    def reset(self, source: str) -> None:
        """End every track of the source, and forget it."""
        self.trackers.pop(source, None)
        self.streams.pop(source, None)
        self._previous.pop(source, None)

    @staticmethod
    def _advance(stream: ObjectStream, frame: Detections, head: Head) -> tuple[float, float]:
        started = time.perf_counter()
        stream.advance(frame, head)
        return time.perf_counter() - started, 0.0

    def _run_batch(self, batch: list[Detection], head: Head) -> tuple[float, float]:
        started = time.perf_counter()
        embeddings, on_device = self.encoder.fill_in_batch(batch)
        embedded = time.perf_counter()
        if self.onnx_head:
            verdicts = self.onnx_head.classify(head, embeddings, on_device)
            for detection, verdict in zip(batch, verdicts, strict=True):
                detection.verdict = verdict
        return embedded - started, time.perf_counter() - embedded
