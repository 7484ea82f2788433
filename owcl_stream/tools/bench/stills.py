"""Finding objects in photographs that share nothing, and starting with both models."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from owcl_stream.sources import images, tabletop
from owcl_stream.tools.bench import learning, objects
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness

_PHOTOS, _TIMED, _PEER_FRAMES = 40, 8, 3


def stills(harness: BenchmarkHarness) -> Iterator[Figure]:
    if not harness.bundle.finder:
        return
    folder, state = _photos(harness.folder / "stills"), harness.state(1000, 20_000, finds=True)
    starts_s, rates, ratios = [], [], []
    for _ in range(harness.rounds):
        with harness.running(state, "--source", folder, *LIVE, warm_up=0) as run:
            starts_s.append(run.times[0] - run.started)
        with harness.running(state, "--source", folder, warm_up=1) as run:
            rates.append(run.fps(timed := run.skip(_TIMED)))
        if plain := objects.plain_loop_fps(harness, folder, _PEER_FRAMES):
            ratios.append(rates[-1] / plain)
    found = np.mean([len(prediction.objects) for prediction in run.predictions[timed]])
    yield Figure("stills_fps", "unrelated photos of ten things", np.median(rates), "fps")
    yield Figure("stills_objects", "  reported in each", found, "objects")
    if ratios:
        what = "  relative to a transformers loop over both models"
        yield Figure("stills_against_transformers", what, np.median(ratios), "×", minimum=5)
    what, target = "first prediction, with both models and 1,000 classes", learning.MAX_START_S
    yield Figure("stills_start_s", what, np.median(starts_s), "s", maximum=target)


def _photos(folder: Path) -> Path:
    folder.mkdir()
    for number, step in zip(range(_PHOTOS), itertools.cycle((1, -1))):
        photo = np.ascontiguousarray(tabletop.view(tabletop.NAMES, 2.3 * number)[::step])
        (folder / f"{number}.jpg").write_bytes(images.encode(photo))
    return folder
