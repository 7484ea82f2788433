"""Running a model on a provider, and comparing its outputs with those of the CPU."""

import statistics
import time

import msgspec
import numpy as np

from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.perception.crops import crop
from owcl_stream.runtime import providers, selection
from owcl_stream.runtime.bundle import INPUT, Bundle, Precision
from owcl_stream.runtime.providers import Provider
from owcl_stream.sources import photos

_PHOTOS = ("coffee", "motorcycle", "rocket")
_ROUNDS = 5
_TOLERANCE = 0.02  # below the agreement at export, which was measured on other crops


class Agreement(msgspec.Struct, frozen=True):
    precision: Precision
    is_graph: bool
    cosine: float  # the lowest of the photographs, or NaN
    min_cosine: float
    start_s: float
    ms_per_image: float


def measure(bundle: Bundle, provider: Provider, max_batch: int) -> Agreement:
    """Open the model as a pipeline would, and run it on photographs, `max_batch` at a time."""
    started = time.monotonic()
    model = selection.select_precision(bundle, provider, providers.cores(), max_batch)
    start_s = time.monotonic() - started
    crops = [crop(photos.photo(name), bundle.manifest.preprocessing.size) for name in _PHOTOS]
    size = max_batch if bundle.manifest.dynamic_batch else 1
    batches = [crops[start : start + size] for start in range(0, len(crops), size)]
    times = []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        outputs = np.concatenate([model.buffers(batch).run(batch) for batch in batches])
        times.append(1000 * (time.perf_counter() - started) / len(crops))
    cosine = float(np.sum(unit(outputs) * unit(_on_cpu(bundle, crops)), axis=1).min())
    min_cosine = bundle.manifest.models[model.precision].agreement - _TOLERANCE
    return Agreement(
        model.precision, model.is_graph, cosine, min_cosine, start_s, statistics.median(times)
    )


def _on_cpu(bundle: Bundle, crops: list[Image]) -> Floats:
    """The outputs of the bundle's most exact model, without the buffers that are under test."""
    models = bundle.manifest.models
    path = bundle.checked_model(max(models, key=lambda precision: models[precision].agreement))
    session = providers.open_session(path, "cpu", {}, providers.cores()).runtime
    return np.concatenate([session.run(None, {INPUT: image[None]})[0] for image in crops])
