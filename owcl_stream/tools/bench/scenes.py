"""The processor load of a static scene, and the throughput of four 1080p cameras."""

import time
from collections import Counter
from collections.abc import Iterator

from owcl_stream.runtime import providers
from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness
from owcl_stream.tools.bench.speed import share_of_recording

_WINDOW_S = 15  # a static scene is embedded once in this time
_CAMERAS = 4


def still(harness: BenchmarkHarness) -> Iterator[Figure]:
    video, cpu_s = videos.still(harness.folder / "still"), []
    for choice in ("--reuse", "--no-reuse"):
        with harness.running(harness.usual_state, "--source", video, *LIVE, choice) as run:
            time.sleep(2)
            before = run.cpu_time_s()
            time.sleep(_WINDOW_S)
            cpu_s.append(run.cpu_time_s() - before)
    yield Figure("still_cores", "processor load of a static scene", cpu_s[0] / _WINDOW_S, "cores")
    yield Figure("still_share", "  relative to --no-reuse", cpu_s[0] / cpu_s[1], "×", maximum=0.1)


def cameras(harness: BenchmarkHarness) -> Iterator[Figure]:
    options = full_hd_cameras(harness, _CAMERAS)
    with harness.running(harness.usual_state, *options) as run, run.stages() as stages:
        indices = run.skip(2 * harness.frames)
    fps = run.fps(indices)
    counts = Counter(prediction.source for prediction in run.predictions[indices]).values()
    ratio = min(counts) / max(counts) if len(counts) == _CAMERAS else 0
    yield Figure("cameras_fps", "four live 1080p cameras, together", fps, "fps")
    yield share_of_recording(harness, "cameras_of_recording", fps, _CAMERAS * videos.FPS, 0.8)
    yield Figure("cameras_share", "  slowest relative to fastest", ratio, "×", minimum=0.9)
    workers = min(providers.cores(), _CAMERAS) if harness.provider == "cpu" else 1
    busy = (stages["model"] + stages["head"]) * fps / 1000 / workers
    target = 0.9 if fps < 0.9 * _CAMERAS * videos.FPS else None  # a model that keeps up may idle
    yield Figure("cameras_busy", "  utilisation of the model", busy, "×", minimum=target)


def full_hd_cameras(harness: BenchmarkHarness, count: int) -> list[object]:
    """The options of `owcl run`. The stream repeats, so reuse would skip the model."""
    return [*["--source", harness.full_hd] * count, *LIVE, "--no-reuse"]
