"""The perception pipeline: frame → find → crop → embed → head → track → smooth → prediction."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future

import numpy as np

from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Head
from owcl_stream.perception.crops import WHOLE_FRAME, Region
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Cropper
from owcl_stream.perception.tracker import Tracker
from owcl_stream.runtime.onnx_head import OnnxHead

Job = Future[tuple[float, float]]  # gives the seconds spent in the encoder and in the head


class PerceptionPipeline:
    """Give each frame to `cropper.crop`, then to `embed` or `submit`, then to `predict`.

    It does no I/O. Tracking comes after embedding, as the tracker compares embeddings.
    """

    def __init__(self, encoder: Encoder, region: Region = WHOLE_FRAME) -> None:
        self.encoder, self.cropper = encoder, Cropper(encoder.size, region)
        self.onnx_head: OnnxHead | None = None  # if set, `submit` also classifies, on the device
        self.trackers = defaultdict[str, Tracker](lambda: Tracker(encoder.bundle))  # by source
        self._previous: dict[str, Detections] = {}

    def embed(self, frames: Iterable[Detections]) -> Iterator[Detections]:
        """Yield the frames in order with their embeddings, using all of the encoder's workers."""
        frames = iter(frames)
        while batch := list(itertools.islice(frames, self.encoder.batch_size)):
            for job in self.submit(batch):
                job.result()
            yield from batch

    def submit(self, frames: Sequence[Detections], head: Head | None = None) -> list[Job]:
        """Start to embed the crops of these frames in batches. It does not block."""
        objects: list[Detection] = []
        for detections in frames:
            detections.head = head if self.onnx_head else None
            objects += [] if detections.is_reused else detections.objects
        size = self.encoder.worker_batch_size
        batches = (objects[start : start + size] for start in range(0, len(objects), size))
        return [self.encoder.in_worker(self._run_batch, batch, head) for batch in batches]

    def predict(self, detections: Detections, head: Head) -> Prediction:
        """Classify, track and smooth. The embedded frames of a source must come in order."""
        objects = detections.objects
        if detections.is_reused:
            previous = self._previous[detections.source]
            detections.head = previous.head
            for detection, earlier in zip(objects, previous.objects, strict=True):
                detection.embedding, detection.verdict = earlier.embedding, earlier.verdict
        if objects and detections.head is not head:
            verdicts = head.classify(np.stack([detection.embedding for detection in objects]))
            for detection, verdict in zip(objects, verdicts, strict=True):
                detection.verdict = verdict
        tracks = self.trackers[detections.source].update(detections)
        for detection, track in zip(objects, tracks, strict=True):
            track.views.offer(detection)
            detection.sighting, detection.steady = track.id, track.votes.add(detection, head)
        if objects:
            detections.head, self._previous[detections.source] = head, detections
        return detections.as_prediction(head)

    def _run_batch(self, batch: list[Detection], head: Head | None) -> tuple[float, float]:
        started = time.perf_counter()
        embeddings, on_device = self.encoder.run([detection.crop for detection in batch])
        embedded = time.perf_counter()
        for detection, embedding in zip(batch, embeddings, strict=True):
            detection.embedding = embedding
        if head is not None and self.onnx_head:
            verdicts = self.onnx_head.classify(head, embeddings, on_device)
            for detection, verdict in zip(batch, verdicts, strict=True):
                detection.verdict = verdict
        return embedded - started, time.perf_counter() - embedded
