"""The finder: the model that proposes a box for everything in a frame."""

import time
from concurrent.futures import Future

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import cut, resized
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.proposals import Proposals
from owcl_stream.runtime import providers, selection
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.providers import Provider

MIN_SIDE = 96  # a smaller picture is taken to be a crop of one object


class Finder:
    """It runs in the encoder's workers, on the same provider if that can run it."""

    def __init__(self, encoder: Encoder) -> None:
        if not (bundle := encoder.bundle.finder):
            cause = f"the state finds objects, but the bundle {encoder.bundle.folder} has no finder"
            raise OwclError(cause, "export it with --finder, or use --whole-frame", "conflict")
        self._encoder, self._size = encoder, bundle.manifest.preprocessing.size
        self._width = 5 + (bundle.manifest.token_size or 0)
        started = time.monotonic()
        selection.on_first_working(encoder.providers, lambda choice: self._open(bundle, choice))
        self.start_s = time.monotonic() - started  # to load it and run it once

    def _open(self, bundle: Bundle, provider: Provider) -> None:
        threads = providers.cores() if provider == "cpu" else 1
        self._model = self._encoder.in_worker(
            selection.select_precision, bundle, provider, threads, providers.GPU_BATCH
        ).result()  # that batch size rules out a CUDA graph, so the encoder's is the only one
        self.provider = provider

    def submit(self, image: Image, region: Box) -> "Future[Proposals]":
        """Start to search this part of the image."""
        return self._encoder.in_worker(self._find, image, region)

    def _find(self, image: Image, region: Box) -> Proposals:
        inside = cut(image, region)
        rows = np.zeros((0, self._width), np.float32)
        if max(inside.shape) >= MIN_SIDE:
            squares = [resized(inside, self._size, self._size)]
            rows = self._model.buffers(squares).run(squares).reshape(-1, self._width)
        if not np.isfinite(rows).all():
            cause = f"the {self._model.precision} finder gave NaN on {self.provider}"
            raise OwclError(cause, "try another --device", "failed")
        corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        boxes = corners.clip(0, 1) * np.tile(inside.shape[1::-1], 2) + np.tile(region[:2], 2)
        chances = rows[:, 4].clip(1e-6, 1 - 1e-6)
        return Proposals(image, region, boxes, np.log(chances / (1 - chances)), rows[:, 5:])
