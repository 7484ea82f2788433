"""A long run with a model that costs next to nothing: what is left, and whether memory grows."""

from collections.abc import Iterator
from dataclasses import replace

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import process
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import BenchmarkHarness

_FRAMES, _SETTLED = 100_000, 20_000


def soak(harness: BenchmarkHarness) -> Iterator[Figure]:
    if not locate.has_calibration():
        raise OwclError("the soak's model has to be exported; install owcl-stream[calibration]")
    out, film = harness.folder / "stand-in", harness.film
    process.call("owcl_calibration.export.stand_in", [str(harness.bundle.folder), str(out)])
    harness = replace(harness, bundle=Bundle.open(out), provider="cpu")
    with harness.running(harness.usual_state, "--source", film) as run:
        run.skip(_SETTLED)
        before = run.memory_mib()
        with run.stages() as stages:
            places = run.skip(_FRAMES - _SETTLED)
        growth = run.memory_mib() - before
    yield Figure("soak_fps", "with a stand-in for the model", run.fps(places), "fps")
    for name, ms in stages.items():
        yield Figure(f"soak_{name}_ms", f"  {name}", ms, "ms")
    host = sum(ms for name, ms in stages.items() if name not in ("model", "head"))
    yield Figure("soak_host_ms", "  outside the model and the head", host, "ms", most=1)
    what = f"  memory gained from frame {_SETTLED:,} to {_FRAMES:,}"
    yield Figure("soak_growth_mib", what, growth, "MiB", most=20)
