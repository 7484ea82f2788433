"""Finding the quickest way to run a bundle that still gives the right embeddings."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from owcl_stream.domain.arrays import Image, unit
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime import cuda, engines, providers
from owcl_stream.runtime.buffers import Buffers
from owcl_stream.runtime.bundle import Bundle, Precision
from owcl_stream.runtime.providers import Provider, Session, Unavailable

Device = Literal["auto", "tensorrt", "cuda", "cpu"]

_SLACK = 0.01  # of the cosine, below the least that the export found

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    bundle: Bundle
    session: Session
    precision: Precision
    is_graph: bool  # the GPU replays a recorded run
    _buffers: dict[tuple[int, int], Buffers] = field(default_factory=dict)

    def buffers(self, crops: Sequence[Image]) -> Buffers:
        """This thread's own, for so many crops."""
        if (key := (threading.get_ident(), len(crops))) not in self._buffers:
            self._buffers[key] = Buffers(self.session, self.bundle.manifest, len(crops))
        return self._buffers[key]


def candidates(device: Device) -> list[Provider]:
    if device not in get_args(Device):
        raise OwclError(f"there is no device {device!r}; use one of {', '.join(get_args(Device))}")
    if device != "auto":
        return [device]
    return ["tensorrt", "cuda", "cpu"] if cuda.has_gpu() else ["cpu"]


def select_precision(bundle: Bundle, provider: Provider, threads: int, most_batch: int) -> Model:
    """In the first precision that works on this provider."""
    if not (precisions := providers.precisions(bundle, provider)):
        raise Unavailable(f"int8 is for the CPU; export the bundle in fp16 to use {provider}")
    *quicker, last = precisions
    for precision in quicker:
        try:
            return _open(bundle, provider, precision, threads, most_batch)
        except _Unfit as error:
            log.warning("%s; stepping down to another precision", error)
    try:
        return _open(bundle, provider, last, threads, most_batch)
    except _Unfit as error:
        raise OwclError(f"{error}; choose another --device, or export it in fp32") from None


class _Unfit(Exception):
    """A model that fails or goes wrong in one precision."""


def _open(
    bundle: Bundle, provider: Provider, precision: Precision, threads: int, most_batch: int
) -> Model:
    path, reference = bundle.checked_model(precision), bundle.reference()
    least = bundle.manifest.models[precision].agreement - _SLACK

    def start(as_graph: bool, cache: Path | None) -> tuple[Model, float]:
        settings = providers.model_settings(bundle, provider, precision, as_graph, cache)
        session = providers.open_session(path, provider, settings, threads)
        model = Model(bundle, session, precision, as_graph)
        buffers = model.buffers([reference.crop])
        if as_graph:  # a graph that was recorded wrongly repeats its first answer
            buffers.run([np.zeros_like(reference.crop)])
        return model, np.max(unit(reference.embeddings) @ unit(buffers.run([reference.crop])[0]))

    # One size of batch alone: a second graph can overwrite memory that the first one reads.
    for as_graph in (True, False) if provider != "cpu" and most_batch == 1 else (False,):
        try:
            if provider == "tensorrt":
                folder = engines.folder(bundle, precision)
                model, cosine = engines.with_cache(folder, partial(start, as_graph))
            else:
                model, cosine = start(as_graph, None)
            if cosine >= least:
                return model
            cause = f"its embedding of the reference picture is wrong (cosine {cosine:.3f})"
        except Unavailable:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other base
            cause = reason(error)
        if as_graph:
            log.info("no CUDA graph in %s on %s: %s", precision, provider, cause)
    raise _Unfit(f"the {precision} model fails on {provider}: {cause}")
