"""The delay from a label to its effect while a camera streams, for three sizes of state."""

import time
from collections.abc import Iterator

import numpy as np

from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness, BenchmarkRun, run_owcl

_SIZES = ((20, 1000, 200), (100, 50_000, 700), (1000, 20_000, 700))  # classes, samples, max ms
_LABELS_PER_ROUND = 7
_PAUSE_S = 0.5
MAX_START_S = 2.8


def learning(harness: BenchmarkHarness) -> Iterator[Figure]:
    for classes, samples, max_ms in _SIZES:
        state = harness.state(classes, samples)
        with harness.running(state, "--source", harness.video, *LIVE) as run:
            with run.stages() as stages:
                frame_s = 1 / run.fps(run.skip(harness.frames))
            labels = [label(run) for _ in range(_LABELS_PER_ROUND * harness.rounds)]
        delays_s, gaps_s = zip(*labels, strict=True)
        key, head = f"classes_{classes}", 0.1 * stages["head"] / frame_s
        what = f"{classes:,} classes of {samples:,} samples: first prediction"
        yield Figure(f"{key}_start_s", what, run.times[0] - run.started, "s", maximum=MAX_START_S)
        for percentile, target in ((50, None), (95, max_ms)):
            what = f"  from label to effect, p{percentile}"
            ms = 1000 * np.percentile(delays_s, percentile)
            yield Figure(f"{key}_label_p{percentile}_ms", what, ms, "ms", maximum=target)
        gap = max(gaps_s) / frame_s
        yield Figure(f"{key}_gap", "  the longest gap while learning", gap, "frames", maximum=2)
        yield Figure(
            f"{key}_head_share", "  the head's part of a frame's time", head, "%", maximum=5
        )
        cpu_s = run_owcl(state, "rename", "thing 0", "renamed")
        what = "  processor time of `owcl rename` with no pipeline"
        yield Figure(f"{key}_rename_s", what, cpu_s, "s", maximum=2)


def label(run: BenchmarkRun) -> tuple[float, float]:
    """Label the longest sighting, and undo it. Return the delay and the longest frame gap."""
    while not (groups := run.client.unknowns()):
        run.skip(1)
    sighting = max((s for group in groups for s in group.sightings), key=lambda s: len(s.views))
    time.sleep(_PAUSE_S)
    first, sent = len(run.times) - 1, time.time()
    version = run.client.teach("new", sightings=sighting.id).head_version
    run.wait(lambda: run.predictions[len(run.times) - 1].head_version >= version)
    last = run.skip(2).stop
    received = zip(run.times[first:last], run.predictions[first:last], strict=True)
    delay = next(at for at, p in received if p.head_version >= version) - sent
    run.client.undo()
    return delay, max(np.diff(run.times[first:last]))
