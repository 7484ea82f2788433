"""How time and memory grow with ten times the cameras, objects, classes and samples."""

import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np
import psutil

from owcl_stream.api.recognizer import Recognizer
from owcl_stream.sources import photos
from owcl_stream.tools.bench import learning
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness
from owcl_stream.tools.bench.scenes import full_hd_cameras

Costs = tuple[float, float]  # seconds, and MiB

_LABELS = 5
_BOX = 48  # pixels on a side


def scaling(harness: BenchmarkHarness) -> Iterator[Figure]:
    cases: dict[str, tuple[int, str, Callable[[int], Costs]]] = {
        "cameras": (4, "a prediction for each", lambda count: _cameras(harness, count)),
        "objects": (10, "a photo", lambda count: _objects(harness, count)),
        "classes": (1000, "a label", lambda count: _labels(harness, count, 2 * count)),
        "samples": (10_000, "a label", lambda count: _labels(harness, 100, count)),
    }
    for name, (count, work, measure) in cases.items():
        few, many = measure(count), measure(10 * count)
        for at, (key, what, unit) in enumerate((("s", work, "s"), ("mib", "memory", "MiB"))):
            yield Figure(f"{name}_few_{key}", f"{count:,} {name}: {what}", few[at], unit)
            yield Figure(f"{name}_many_{key}", "  with ten times as many", many[at], unit)
            yield Figure(f"{name}_growth_{key}", "  growth", many[at] / few[at], "×", maximum=10)


def _cameras(harness: BenchmarkHarness, count: int) -> Costs:
    options = full_hd_cameras(harness, count)
    with harness.running(harness.usual_state, *options, warm_up=5 * count) as run:
        return count / run.fps(run.skip(max(2 * harness.frames, 4 * count))), run.memory_mib()


def _objects(harness: BenchmarkHarness, count: int) -> Costs:
    """With a user's own boxes, as the finder gives at most 40."""
    recognizer = Recognizer(harness.usual_state.folder, device=harness.provider)
    corners = itertools.product(range(0, 10 * _BOX, _BOX), repeat=2)
    boxes = [(x, y, x + _BOX, y + _BOX) for x, y in itertools.islice(corners, count)]
    recognizer.classify(photos.photo("coffee"))
    started = time.perf_counter()
    recognizer.classify(photos.photo("astronaut"), boxes=boxes)
    return time.perf_counter() - started, psutil.Process().memory_info().rss / 2**20


def _labels(harness: BenchmarkHarness, classes: int, samples: int) -> Costs:
    state = harness.state(classes, samples)
    with harness.running(state, "--source", harness.video, *LIVE) as run:
        delays_s = [learning.label(run)[0] for _ in range(_LABELS)]
        return float(np.median(delays_s)), run.memory_mib()
