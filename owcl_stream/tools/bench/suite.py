"""The parts of the benchmark, and running a selection of them."""

import logging
import platform
import re
import tempfile
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import locate, providers
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.runtime.selection import Device
from owcl_stream.tools.bench import learning, objects, scaling, scenes, soak, speed, stills, writes
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import BenchmarkHarness

_SHORT = speed.speed, speed.latency, scenes.still, scenes.cameras, learning.learning, writes.writes
_WITH_FINDER = objects.objects, stills.stills
PARTS = {part.__name__: part for part in (*_SHORT, *_WITH_FINDER, scaling.scaling, soak.soak)}

log = logging.getLogger(__name__)


def usual_parts(whole_frame: bool) -> list[str]:
    """All but the two longest."""
    return [part.__name__ for part in (_SHORT if whole_frame else (*_SHORT, *_WITH_FINDER))]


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
    processor, has_vnni = _processor()
    log.info("%s in %s on %s, with %d cores of %s", origin, precision, provider, cores, processor)
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        harness = BenchmarkHarness(bundle, provider, Path(folder), frames, rounds)
        for part in [PARTS[name] for name in dict.fromkeys(names)]:
            log.info("measuring %s", part.__name__)
            figures += part(harness)
    setup: dict[str, object] = {"model": origin, "provider": provider, "precision": precision}
    setup |= {"processor": processor, "vnni": has_vnni, "cores": cores}
    return setup | {"frames": frames, "rounds": rounds}, figures


def _processor() -> tuple[str, bool]:
    """Its name, and whether Linux lists VNNI, the int8 instructions that the targets assume."""
    described = file.read_text() if (file := Path("/proc/cpuinfo")).exists() else ""
    name = re.search(r"model name\s*: (.*)", described)
    return name[1] if name else platform.machine(), "vnni" in described
