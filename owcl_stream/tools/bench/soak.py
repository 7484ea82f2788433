"""A long run with a trivial model, to measure the remaining overhead and memory growth."""

from collections.abc import Iterator
from dataclasses import replace

from owcl_stream.protocol import process
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import BenchmarkHarness

_FRAMES, _WARM_UP_FRAMES = 100_000, 20_000


def soak(harness: BenchmarkHarness) -> Iterator[Figure]:
    out, video = harness.folder / "stand-in", harness.video
    process.call("owcl_calibration.export.stand_in", [str(harness.bundle.folder), str(out)])
    harness = replace(harness, bundle=Bundle.open(out), provider="cpu")
    with harness.running(harness.usual_state, "--source", video) as run:
        run.skip(_WARM_UP_FRAMES)
        before = run.memory_mib()
        with run.stages() as stages:
            indices = run.skip(_FRAMES - _WARM_UP_FRAMES)
        growth = run.memory_mib() - before
    yield Figure("soak_fps", "with a trivial model", run.fps(indices), "fps")
    for name, ms in stages.items():
        yield Figure(f"soak_{name}_ms", f"  {name}", ms, "ms")
    host = sum(ms for name, ms in stages.items() if name not in ("model", "head"))
    yield Figure("soak_host_ms", "  outside the model and the head", host, "ms", maximum=1)
    what = f"  memory growth from frame {_WARM_UP_FRAMES:,} to {_FRAMES:,}"
    yield Figure("soak_growth_mib", what, growth, "MiB", maximum=20)
