"""The parts of the benchmark, and running a selection of them."""

import logging
import tempfile
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import locate, providers
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.runtime.selection import Device
from owcl_stream.tools.bench import learning, objects, scenes, soak, speed, writes
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import BenchmarkHarness

_SHORT = speed.speed, speed.latency, scenes.still, scenes.cameras, learning.learning, writes.writes
PARTS = {part.__name__: part for part in (*_SHORT, objects.objects, soak.soak)}

log = logging.getLogger(__name__)


def usual_parts(whole_frame: bool) -> list[str]:
    """All but the soak test. Only `objects` uses the finder."""
    return [part.__name__ for part in _SHORT] + ["objects"] * (not whole_frame)


def measure(
    names: list[str], model: str | None, device: Device, frames: int | None, rounds: int
) -> tuple[dict[str, object], list[Figure]]:
    """Run the named parts. Return the conditions and the figures."""
    if invalid := set(names) - set(PARTS):
        raise OwclError(f"there is no part {invalid.pop()!r}", f"use one of {', '.join(PARTS)}")
    bundle = locate.bundle(model or DEFAULT_MODEL)
    encoder = Encoder(bundle, device)  # builds any TensorRT engine now, outside the timings
    provider, precision = encoder.provider, encoder.precision
    del encoder  # its session would hold memory during the measurements
    frames = frames or (64 if provider == "cpu" else 1024)
    origin, cores = bundle.manifest.origin, providers.cores()
    log.info("%s in %s on %s, with %d cores", origin, precision, provider, cores)
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        harness = BenchmarkHarness(bundle, provider, Path(folder), frames, rounds)
        for part in [PARTS[name] for name in dict.fromkeys(names)]:
            log.info("measuring %s", part.__name__)
            figures += part(harness)
    setup: dict[str, object] = {"model": origin, "provider": provider, "precision": precision}
    return setup | {"cores": cores, "frames": frames, "rounds": rounds}, figures
