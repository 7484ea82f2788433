"""A scene that does not change, and four large cameras at once."""

import time
from collections import Counter
from collections.abc import Iterator

from owcl_stream.runtime import providers
from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness

_WINDOW_S = 15  # in which the model looks once at a still scene
_CAMERAS = 4


def still(harness: BenchmarkHarness) -> Iterator[Figure]:
    film, spent = videos.still(harness.folder / "still"), []
    for choice in ("--reuse", "--no-reuse"):
        with harness.running(harness.usual_state, "--source", film, *LIVE, choice) as run:
            time.sleep(2)
            before = run.processor_s()
            time.sleep(_WINDOW_S)
            spent.append(run.processor_s() - before)
    yield Figure("still_cores", "a still scene keeps busy", spent[0] / _WINDOW_S, "cores")
    yield Figure("still_share", "  against --no-reuse", spent[0] / spent[1], "×", most=0.1)


def cameras(harness: BenchmarkHarness) -> Iterator[Figure]:
    sources = ["--source", videos.full_hd(harness.folder / "full-hd")] * _CAMERAS
    with harness.running(harness.usual_state, *sources, *LIVE) as run, run.stages() as stages:
        places = run.skip(2 * harness.frames)
    counts = Counter(one.source for one in run.predictions[places]).values()
    share = min(counts) / max(counts) if len(counts) == _CAMERAS else 0
    yield Figure("cameras_fps", "four live 1080p cameras, together", run.fps(places), "fps")
    yield Figure("cameras_share", "  the least served against the most", share, "×", least=0.9)
    workers = min(providers.cores(), _CAMERAS) if harness.provider == "cpu" else 1
    busy = (stages["model"] + stages["head"]) * run.fps(places) / 1000 / workers
    least = 0.9 if run.fps(places) < 0.9 * _CAMERAS * videos.FPS else None  # or it may well rest
    yield Figure("cameras_busy", "  the time that the model is kept busy", busy, "×", least=least)
