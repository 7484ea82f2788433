"""The encoder: turns crops into embeddings, on the fastest provider that works."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import crop
from owcl_stream.perception.detections import Detection
from owcl_stream.runtime import providers, selection
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.providers import Provider
from owcl_stream.runtime.selection import Device

Result = TypeVar("Result")


class Encoder:
    """Runs the model in worker threads. `backlog` limits the crops that can wait at once.

    On a CPU, `depth` times as many may be in progress, as later crops overlap with earlier ones.
    Each worker takes one crop. That is 20% faster than using all cores for each crop, and
    an int8 model would quantise a batch as a whole. A GPU has one worker, because no other thread
    may use the GPU while a CUDA graph is being captured.
    """

    def __init__(
        self, bundle: Bundle, device: Device = "auto", backlog: int | None = None, depth: int = 1
    ) -> None:
        self.bundle = bundle
        self.size = bundle.manifest.preprocessing.size
        self._started: dict[int, float] = {}  # by worker
        choices = selection.candidates(device)
        selection.on_first_working(choices, lambda provider: self._open(provider, backlog, depth))
        self.providers = choices[choices.index(self.provider) :]  # its own, and the slower ones

    def _open(self, provider: Provider, backlog: int | None, depth: int) -> None:
        cores, on_cpu = providers.cores(), provider == "cpu"
        limit = providers.GPU_BATCH if self.bundle.manifest.dynamic_batch and not on_cpu else 1
        self.worker_batch_size = min(backlog or limit, limit)
        self.workers = min(backlog * depth if backlog else cores, cores) if on_cpu else 1
        self.batch_size = self.workers * self.worker_batch_size  # enough crops for every worker
        threads = cores - self.workers + 1 if on_cpu else 1  # the workers share a thread pool
        self._pool = ThreadPoolExecutor(self.workers, "encoder")
        self._model = self.in_worker(
            selection.select_precision, self.bundle, provider, threads, self.worker_batch_size
        ).result()
        self.provider, self.precision = provider, self._model.precision
        self.is_graph = self._model.is_graph

    def embed(self, crops: Sequence[Image]) -> Floats:
        """Embeddings (N, D) of N crops, each (size, size, 3)."""
        size = self.worker_batch_size
        batches = (crops[start : start + size] for start in range(0, len(crops), size))
        return np.concatenate([embeddings for embeddings, _ in self._pool.map(self.run, batches)])

    def submit(self, detections: Sequence[Detection]) -> "list[Future[Any]]":
        """Start to fill in their embeddings. Returns the job that each one is in."""
        jobs, size = [], self.worker_batch_size
        for batch in (detections[at : at + size] for at in range(0, len(detections), size)):
            jobs += [self.in_worker(self.fill_in_batch, batch)] * len(batch)
        return jobs

    def fill_in(self, detections: Sequence[Detection]) -> None:
        for job in self.submit(detections):
            job.result()

    def in_worker(self, work: Callable[..., Result], *arguments: object) -> "Future[Result]":
        def timed() -> Result:
            self._started[threading.get_ident()] = time.monotonic()
            try:
                return work(*arguments)
            finally:
                del self._started[threading.get_ident()]

        return self._pool.submit(timed)

    def longest_job_s(self) -> float:
        """How long the oldest of the running jobs has taken."""
        now = time.monotonic()
        return now - min(self._started.copy().values(), default=now)

    def fill_in_batch(self, batch: Sequence[Detection]) -> tuple[Floats, Any]:
        """Like `run`, for detections, which keep their embeddings."""
        embeddings, on_device = self.run([crop(detection.crop, self.size) for detection in batch])
        for detection, embedding in zip(batch, embeddings, strict=True):
            detection.embedding = embedding
        return embeddings, on_device

    def run(self, crops: Sequence[Image]) -> tuple[Floats, Any]:
        """Return one batch's embeddings, on the host and on the device. Call it in a worker."""
        buffers = self._model.buffers(crops)
        if not np.isfinite(embeddings := buffers.run(crops)).all():
            raise OwclError(
                f"the {self.precision} model gave NaN on {self.provider}",
                "try another --device, or export the bundle with --precision fp32",
                "failed",
            )
        return embeddings, buffers.output
