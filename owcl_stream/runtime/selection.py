"""Choosing the fastest provider and precision that give correct embeddings."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar, get_args

import numpy as np

from owcl_stream.domain.arrays import Image, unit
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime import cuda, engines, providers
from owcl_stream.runtime.buffers import Buffers
from owcl_stream.runtime.bundle import Bundle, Precision
from owcl_stream.runtime.gpu_support import CUDA_12_HINT, ProviderUnavailable
from owcl_stream.runtime.providers import Provider, Session

Device = Literal["auto", "tensorrt", "cuda", "cpu"]

_COSINE_TOLERANCE = 0.01  # how far the cosine may fall below the agreement measured at export
Result = TypeVar("Result")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    bundle: Bundle
    session: Session
    precision: Precision
    is_graph: bool  # whether it runs as a CUDA graph
    _buffers: dict[tuple[int, int], Buffers] = field(default_factory=dict)

    def buffers(self, crops: Sequence[Image]) -> Buffers:
        """This thread's buffers for this number of crops."""
        if (key := (threading.get_ident(), len(crops))) not in self._buffers:
            self._buffers[key] = Buffers(self.session, self.bundle.manifest, len(crops))
        return self._buffers[key]


def candidates(device: Device) -> list[Provider]:
    if device not in (devices := get_args(Device)):
        raise OwclError(f"there is no device {device!r}", f"use one of {', '.join(devices)}")
    if device != "auto":
        return [device]
    return ["tensorrt", "cuda", "cpu"] if cuda.has_gpu() else ["cpu"]


def on_first_working(choices: Sequence[Provider], start: Callable[[Provider], Result]) -> Result:
    """Call `start` with each provider in turn, until one does not fail."""
    *faster, last = choices
    for provider in faster:
        try:
            return start(provider)
        except OwclError as error:
            log.warning("%s cannot be used, so the next provider is tried: %s", provider, error)
    return start(last)


def select_precision(bundle: Bundle, provider: Provider, threads: int, max_batch: int) -> Model:
    """Open the model in the fastest precision that works on this provider."""
    if not (precisions := providers.precisions(bundle, provider)):
        raise ProviderUnavailable("int8 is for the CPU", f"export fp16 to use {provider}")
    *faster, last = precisions
    for precision in faster:
        try:
            return _open(bundle, provider, precision, threads, max_batch)
        except _PrecisionFailed as error:
            log.warning("%s; stepping down to another precision", error)
    try:
        return _open(bundle, provider, last, threads, max_batch)
    except _PrecisionFailed as error:
        hint = "choose another --device, or export it in fp32"
        raise OwclError(str(error), hint, "failed") from None


class _PrecisionFailed(Exception):
    """The model fails, or gives wrong embeddings, in one precision."""


def _open(
    bundle: Bundle, provider: Provider, precision: Precision, threads: int, max_batch: int
) -> Model:
    path, reference = bundle.checked_model(precision), bundle.reference()
    min_cosine = bundle.manifest.models[precision].agreement - _COSINE_TOLERANCE

    def start(as_graph: bool, cache: Path | None) -> tuple[Model, float]:
        settings = providers.model_settings(bundle, provider, precision, as_graph, cache)
        session = providers.open_session(path, provider, settings, threads)
        model = Model(bundle, session, precision, as_graph)
        buffers = model.buffers([reference.crop])
        if as_graph:  # a badly captured graph repeats its first output, so change the input
            buffers.run([np.zeros_like(reference.crop)])
        return model, np.max(unit(reference.embeddings) @ unit(buffers.run([reference.crop])[0]))

    # CUDA graphs only for a single batch size: a second graph can overwrite memory of the first.
    for as_graph in (True, False) if provider != "cpu" and max_batch == 1 else (False,):
        try:
            if provider == "tensorrt":
                folder = engines.folder(bundle, precision)
                model, cosine = engines.with_cache(folder, partial(start, as_graph))
            else:
                model, cosine = start(as_graph, None)
            if cosine >= min_cosine:
                return model
            cause = f"its embedding of the reference picture is wrong (cosine {cosine:.3f})"
        except ProviderUnavailable:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no common base
            cause = reason(error)
            if "no kernel image" in cause:  # the CUDA 12 wheels can compile for a newer card
                cause = "this ONNX Runtime has no kernels for this GPU's generation"
                raise ProviderUnavailable(cause, CUDA_12_HINT) from None
        if as_graph:
            log.info("no CUDA graph in %s on %s: %s", precision, provider, cause)
    raise _PrecisionFailed(f"the {precision} model fails on {provider}: {cause}")
