"""The backbone: crops in, embeddings out, on the best provider at hand."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, get_args

import numpy as np

from owcl_stream.arrays import Floats, Image
from owcl_stream.backbone import providers
from owcl_stream.backbone.bundle import INPUT, OUTPUT, Bundle
from owcl_stream.backbone.providers import Provider
from owcl_stream.errors import OwclError

Device = Literal["auto", "tensorrt", "cuda", "cpu"]

log = logging.getLogger(__name__)


class Backbone:
    """`backlog` is the most crops that may ever wait at once; None stands for any number."""

    def __init__(self, bundle: Bundle, device: Device = "auto", backlog: int | None = None) -> None:
        self.bundle = bundle
        self.size = bundle.manifest.preprocessing.size
        self.provider, self._session = _open(bundle, device)
        self.precision = providers.best_precision(bundle, self.provider)
        on_cpu, cores = self.provider == "cpu", providers.cores()
        self.batch_size = cores if on_cpu else providers.GPU_BATCH
        # int8 scales its activations over the whole batch, so that a frame's embedding would
        # depend on its neighbours. A CPU gains little from batches anyway.
        self._step = self.batch_size if bundle.manifest.dynamic_batch and not on_cpu else 1
        # A frame on each core is a fifth faster than all cores on each frame in turn. It takes a
        # second, single-threaded session, which a lone camera would never fill.
        self._lanes = ThreadPoolExecutor(cores)
        self._lane_session = None
        if on_cpu and cores > 1 and (backlog is None or backlog >= cores):
            self._lane_session = providers.open_session(bundle, "cpu", threads=1)
        self.embed([np.zeros((self.size, self.size, 3), np.uint8)])  # the first run is slow

    def embed(self, crops: Sequence[Image]) -> Floats:
        """Embeddings (N, D) of N crops, each (size, size, 3)."""
        spread = len(crops) - len(crops) % self.batch_size if self._lane_session else 0
        parts = list(self._lanes.map(lambda one: _run(self._lane_session, [one]), crops[:spread]))
        for start in range(spread, len(crops), self._step):
            parts.append(_run(self._session, crops[start : start + self._step]))
        embeddings = np.concatenate(parts)
        if not np.isfinite(embeddings).all():
            raise OwclError(
                f"the {self.precision} model gave NaN on {self.provider}; try another --device, "
                "or export the bundle with --precision fp32"
            )
        return embeddings


def _run(session: Any, crops: Sequence[Image]) -> Floats:
    return session.run([OUTPUT], {INPUT: np.stack(crops)})[0]


def _open(bundle: Bundle, device: Device) -> tuple[Provider, Any]:
    if device not in get_args(Device):
        raise OwclError(f"there is no device {device!r}; use one of {', '.join(get_args(Device))}")
    if device != "auto":
        threads = providers.cores() if device == "cpu" else 1
        return device, providers.open_session(bundle, device, threads)
    if providers.has_gpu():
        for gpu in ("tensorrt", "cuda"):
            try:
                return _open(bundle, gpu)
            except OwclError as error:
                failure = error
        log.warning("there is a GPU, but the CPU will be used: %s", failure)
    return _open(bundle, "cpu")
