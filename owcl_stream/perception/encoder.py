"""The backbone: crops in, embeddings out, on the best provider at hand."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import providers, selection
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Encoder:
    """`backlog` is the most crops that may ever wait at once; None stands for any number.

    The model runs in lanes, which are threads, on `step` crops at a time. A CPU takes one crop in
    each: that is a fifth quicker than all cores on each crop in turn, and int8 would scale a batch
    as a whole. A GPU has one lane, as no other thread may use it while a graph is recorded.
    """

    def __init__(self, bundle: Bundle, device: Device = "auto", backlog: int | None = None) -> None:
        self.bundle = bundle
        self.size = bundle.manifest.preprocessing.size
        *quicker, last = selection.candidates(device)
        for provider in quicker:
            try:
                self._open(provider, backlog)
                return
            except OwclError as error:
                log.warning("%s is passed over: %s", provider, error)
        self._open(last, backlog)

    def _open(self, provider: Provider, backlog: int | None) -> None:
        cores, on_cpu = providers.cores(), provider == "cpu"
        most = providers.GPU_BATCH if self.bundle.manifest.dynamic_batch and not on_cpu else 1
        self.step = min(backlog or most, most)
        self.workers = min(backlog or cores, cores) if on_cpu else 1
        self.batch_size = self.workers * self.step  # crops that keep it busy
        threads = cores - self.workers + 1 if on_cpu else 1  # the lanes share all but one of them
        self._pool = ThreadPoolExecutor(self.workers, "lane")
        self._model = self.in_worker(
            selection.select_precision, self.bundle, provider, threads, self.step
        ).result()
        self.provider, self.precision = provider, self._model.precision
        self.is_graph = self._model.is_graph

    def embed(self, crops: Sequence[Image]) -> Floats:
        """Embeddings (N, D) of N crops, each (size, size, 3)."""
        steps = (crops[start : start + self.step] for start in range(0, len(crops), self.step))
        return np.concatenate([embeddings for embeddings, _ in self._pool.map(self.run, steps)])

    def in_worker(self, work: Callable[..., Result], *arguments: object) -> "Future[Result]":
        return self._pool.submit(work, *arguments)

    def run(self, crops: Sequence[Image]) -> tuple[Floats, Any]:
        """From within a lane: the embeddings of one step, and the same on the device."""
        buffers = self._model.buffers(crops)
        if not np.isfinite(embeddings := buffers.run(crops)).all():
            raise OwclError(
                f"the {self.precision} model gave NaN on {self.provider}; try another --device, "
                "or export the bundle with --precision fp32"
            )
        return embeddings, buffers.output
