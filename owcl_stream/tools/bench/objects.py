"""Finding objects in a live film of ten things: the rate, the accuracy and the delay of a name."""

import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from owcl_stream.api.recognizer import Recognizer
from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import process
from owcl_stream.sources import images, photos, tabletop
from owcl_stream.storage.state import State
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness, start_owcl
from owcl_stream.tools.bench.peers import PeerJob
from owcl_stream.tools.bench.videos import FPS

_TORCH_LOOP = "owcl_calibration.evaluation.plain_loop"
_TAUGHT_AT_S = (1.3, 6.1, 9.7, 13.9, 17.3)
_WARM_UP_S, _VISIT_S = 10, 5  # after the first, one thing at a time is away for the second
_VISITORS = ("coin", "helmet", "cat", "wheel", "shuttle")
_FRAMES = (_WARM_UP_S + 2 * _VISIT_S * len(_VISITORS)) * FPS
_FULL_FRAMES, _PEER_FRAMES = 12, 3


def objects(harness: BenchmarkHarness) -> Iterator[Figure]:
    if not harness.bundle.finder:
        return
    video, state = harness.folder / "tabletop.mp4", State(harness.folder / "tabletop")
    photos.write_video(video, (_frame(number) for number in range(_FRAMES + 5 * FPS)), FPS)
    _teach(harness, state)
    with harness.running(state, "--source", video, *LIVE) as run:
        run.wait(lambda: run.predictions[-1].frame >= _FRAMES)
        memory = run.memory_mib()
    live = [each for each in run.predictions if _WARM_UP_S * FPS <= each.frame < _FRAMES]
    fps = (len(live) - 1) / (live[-1].published_at - live[0].published_at)
    yield Figure("objects_fps", f"ten objects, from a live camera at {FPS} fps", fps, "fps")
    if plain := plain_loop_fps(harness, video, _PEER_FRAMES):
        yield Figure(
            "objects_transformers_fps", "a transformers loop over both models", plain, "fps"
        )
        yield Figure(
            "objects_against_transformers", "  owcl relative to it", fps / plain, "×", minimum=20
        )
    full = _f1(_judged_in_full(harness, state))
    yield Figure("objects_full_f1", "F1 if each frame is judged in full", full, "")
    yield Figure("objects_live_f1", "  live", _f1(live), "", minimum=round(full - 0.03, 3))
    delays = list(_naming_delays(live))
    what = "from entering to its name"
    yield Figure("objects_named_s", f"{what}, median", np.median(delays), "s", maximum=1.5)
    yield Figure("objects_named_max_s", "  slowest", max(delays), "s", maximum=1.5)
    target = 1536 if harness.provider == "cpu" else None
    yield Figure("objects_memory_mib", "memory of all processes", memory, "MiB", maximum=target)


def plain_loop_fps(harness: BenchmarkHarness, source: Path, frames: int) -> float | None:
    """The rate of a transformers loop over both models, if transformers is installed."""
    if not importlib.util.find_spec("transformers"):
        return None
    job = PeerJob("objects", str(harness.bundle.folder), str(source), frames, harness.provider)
    return float(process.call(_TORCH_LOOP, job).split()[-1])


def _things(number: int) -> list[str]:
    turn, is_back = divmod((number // FPS - _WARM_UP_S) // _VISIT_S, 2)
    absent = _VISITORS[turn] if 0 <= turn < len(_VISITORS) and not is_back else None
    return [name for name in tabletop.NAMES if name != absent]


def _frame(number: int) -> Image:
    return tabletop.view(_things(number), number / FPS)


def _teach(harness: BenchmarkHarness, state: State) -> None:
    recognizer = Recognizer(state.folder, model=harness.bundle.folder, device=harness.provider)
    frames = [tabletop.view(tabletop.NAMES, seconds) for seconds in _TAUGHT_AT_S]
    boxes = [tabletop.boxes(tabletop.NAMES, seconds) for seconds in _TAUGHT_AT_S]
    for name in tabletop.NAMES:
        recognizer.teach(name, frames, boxes=[each[name] for each in boxes])


def _judged_in_full(harness: BenchmarkHarness, state: State) -> Iterator[Prediction]:
    """Some of the frames as photographs, which share nothing."""
    numbers = (
        np.linspace(_WARM_UP_S * FPS, _FRAMES, _FULL_FRAMES, endpoint=False).astype(int).tolist()
    )
    files = [harness.folder / f"frame-{number}.png" for number in numbers]
    for number, file in zip(numbers, files, strict=True):
        file.write_bytes(images.encode(_frame(number), lossless=True))
    with start_owcl(state, "classify", "--json", "--device", harness.provider, *files) as child:
        for number, line in zip(numbers, child.stdout or (), strict=True):
            yield replace(msgspec.json.decode(line, type=Prediction), frame=number)


def _named(prediction: Prediction) -> set[str]:
    """The things that have their name on a box that fits them."""
    boxes = tabletop.boxes(_things(prediction.frame), prediction.frame / FPS)
    return {
        each.label
        for each in prediction.objects
        if each.label in boxes and iou(as_array(each.box), as_array(boxes[each.label])) >= 0.5
    }


def _f1(predictions: Iterable[Prediction]) -> float:
    right = total = 0
    for prediction in predictions:
        right += len(_named(prediction))
        total += len(_things(prediction.frame)) + sum(bool(o.label) for o in prediction.objects)
    return 2 * right / total


def _naming_delays(live: Sequence[Prediction]) -> Iterator[float]:
    """For each thing that comes back. One that gets no name counts as its whole stay."""
    for turn, name in enumerate(_VISITORS):
        entered = (_WARM_UP_S + (2 * turn + 1) * _VISIT_S) * FPS
        stay = (each for each in live if entered <= each.frame < entered + _VISIT_S * FPS)
        named = ((p.frame - entered) / FPS + p.latency_ms / 1000 for p in stay if name in _named(p))
        yield next(named, _VISIT_S)
