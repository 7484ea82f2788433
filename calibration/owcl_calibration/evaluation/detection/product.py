"""Running owcl on a data set with boxes: the robot's own teaching and pipeline, with caches."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from owcl_calibration.evaluation import cache
from owcl_calibration.evaluation.detection.metrics import Boxes, ScoredBox
from owcl_calibration.evaluation.detection.protocol import DetectionProtocol, in_pixels, load_image
from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.boxes import Box, as_array, as_box
from owcl_stream.domain.events import Prediction
from owcl_stream.head.base import Head
from owcl_stream.perception.crops import picture_id
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.proposals import Proposals
from owcl_stream.protocol import requests
from owcl_stream.protocol.replies import Learned
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import State
from owcl_stream.tools import output

_MAX_KEPT_SEARCHES = 64  # each takes over a megabyte


class CachedEncoder(Encoder):
    """Embeds each crop once. Set `stored` before use."""

    stored: cache.EmbeddingCache

    def run(self, crops: Sequence[Image]) -> tuple[Floats, Any]:
        keys = [hashlib.sha256(crop.tobytes()).digest() for crop in crops]
        found = {key: row for key in keys if (row := self.stored.get(key)) is not None}
        if missing := {
            key: crop for key, crop in zip(keys, crops, strict=True) if key not in found
        }:
            embeddings, _ = super().run(list(missing.values()))
            self.stored.put(list(missing), embeddings)
            found.update(zip(missing, embeddings, strict=True))
        return np.stack([found[key] for key in keys]), None


class CachedFinder(Finder):
    """Searches an image once, if it is among the latest ones."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self._searches: dict[tuple[str, Box], Future[Proposals]] = {}

    def submit(self, image: Image, region: Box) -> "Future[Proposals]":
        key = picture_id(image), region
        if key not in self._searches:
            self._searches[key] = super().submit(image, region)
        if len(self._searches) > _MAX_KEPT_SEARCHES:
            del self._searches[next(iter(self._searches))]
        return self._searches[key]


class CachedEmbedder(Embedder):
    @cached_property
    def encoder(self) -> CachedEncoder:
        return CachedEncoder(self.bundle, self._device)

    @cached_property
    def finder(self) -> Finder:
        return CachedFinder(self.encoder)


class ProductRunner:
    """The steps of `Recognizer`, with one encoder and one finder for the states of all runs."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._embedder = CachedEmbedder(bundle, device, "objects")
        self.encoder = self._embedder.encoder
        self._pipeline = PerceptionPipeline(self.encoder, "objects", finder=self._embedder.finder)

    def run(self, protocol: DetectionProtocol, head: Head | None = None) -> list[Boxes]:
        """The boxes of every scored image, for each set of taught classes, or for this head."""

        def work(stored: cache.EmbeddingCache) -> list[Boxes]:
            self.encoder.stored = stored
            by_image = list(self._score(protocol, [head] if head else self._teach(protocol)))
            return [list(boxes) for boxes in zip(*by_image, strict=True)]

        return cache.using(cache.path(self.encoder.bundle, self.encoder.precision), work)

    def _teach(self, protocol: DetectionProtocol) -> list[Head]:
        with tempfile.TemporaryDirectory() as folder, output.progress() as bar:
            states = [State(Path(folder, str(n))) for n in range(len(protocol.class_sets))]
            for state in states:
                binding.bind(state, self.encoder.bundle, whole_frame=False)
            clients = [LocalClient(state, self._embedder) for state in states]
            for label, taught in bar.track(protocol.taught.items(), description="teaching"):
                images = [load_image(example.path) for example in taught]
                boxes = list(map(in_pixels, (example.box for example in taught), images))
                views = self._embedder.embed_pictures(images, boxes=boxes, with_background=True)
                for client, classes in zip(clients, protocol.class_sets, strict=True):
                    if label in classes:
                        lesson = requests.Teach(
                            label, clips=views.clips, backgrounds=views.backgrounds
                        )
                        client.send(lesson, Learned)
            return [HeadFileReader(state.head).head for state in states]

    def _score(
        self, protocol: DetectionProtocol, heads: list[Head]
    ) -> Iterator[list[list[ScoredBox]]]:
        with output.progress() as bar:
            for entry in bar.track(protocol.scored, description="scoring"):
                image = load_image(entry.path)
                yield [scored_boxes(self._classify(image, head)) for head in heads]

    def _classify(self, image: Image, head: Head) -> Prediction:
        frame = self._pipeline.cropper.crop(Detections("eval", 0, 0.0, is_photo=True), image)
        return next(self._pipeline.predictions([frame], head))


def scored_boxes(prediction: Prediction) -> list[ScoredBox]:
    size = (prediction.width, prediction.height) * 2
    return [
        ScoredBox(
            as_box(as_array(found.box)[0] / size, digits=6),
            found.label or found.nearest,
            found.confidence,
            found.status == "known",
        )
        for found in prediction.objects
        if found.status != "ignored"
    ]
