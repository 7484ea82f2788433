"""How soon a label takes effect while a camera streams, in states of three sizes."""

import time
from collections.abc import Iterator

import numpy as np

from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness, BenchmarkRun

_SIZES = ((20, 1000, 500), (100, 50_000, 1000), (1000, 20_000, 3000))  # classes, samples, most ms
_LABELS_A_ROUND = 7
_REST_S = 0.5


def learning(harness: BenchmarkHarness) -> Iterator[Figure]:
    for classes, samples, most_ms in _SIZES:
        with harness.running(
            harness.state(classes, samples), "--source", harness.film, *LIVE
        ) as run:
            with run.stages() as stages:
                frame_s = 1 / run.fps(run.skip(harness.frames))
            labels = [_label(run) for _ in range(_LABELS_A_ROUND * harness.rounds)]
        delays_s, gaps_s = zip(*labels, strict=True)
        key, head = f"classes_{classes}", 0.1 * stages["head"] / frame_s
        what = f"{classes:,} classes of {samples:,} samples: first prediction"
        yield Figure(f"{key}_start_s", what, run.times[0] - run.started, "s", most=3)
        for share, most in ((50, None), (95, most_ms)):
            what, ms = f"  from label to effect, p{share}", 1000 * np.percentile(delays_s, share)
            yield Figure(f"{key}_label_p{share}_ms", what, ms, "ms", most=most)
        gap = max(gaps_s) / frame_s
        yield Figure(f"{key}_gap", "  the longest gap while learning", gap, "frames", most=2)
        yield Figure(f"{key}_head_share", "  the head's share of a frame", head, "%", most=5)


def _label(run: BenchmarkRun) -> tuple[float, float]:
    """Name the longest sighting that waits, and undo that. Gives the delay and the longest gap."""
    while not (groups := run.client.unknowns()):
        run.skip(1)
    sighting = max((one for group in groups for one in group.sightings), key=lambda s: len(s.views))
    time.sleep(_REST_S)
    first, sent = len(run.times) - 1, time.time()
    version = run.client.teach("new", sightings=sighting.id).head_version
    run.wait(lambda: run.predictions[len(run.times) - 1].head_version >= version)
    last = run.skip(2).stop
    heard = zip(run.times[first:last], run.predictions[first:last], strict=True)
    delay = next(at for at, one in heard if one.head_version >= version) - sent
    run.client.undo()
    return delay, max(np.diff(run.times[first:last]))
