"""`owcl bench`: `owcl run` beside a plain transformers loop, on the same video."""

import itertools
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream import process
from owcl_stream.backbone import locate, providers
from owcl_stream.backbone.bundle import DEFAULT_MODEL
from owcl_stream.cli import output
from owcl_stream.cli.options import DeviceOption, JsonOption, ModelOption
from owcl_stream.errors import OwclError, Reported
from owcl_stream.recognizer import Recognizer
from owcl_stream.sources import photos
from owcl_stream.wire.events import Prediction

_TAUGHT, _VIEWS = 5, 10  # classes, and views of each, so that the head has real work
_SCENE_FRAMES = 8

log = logging.getLogger(__name__)


def bench(
    frames: Annotated[
        int | None,
        typer.Option(min=32, help="Frames to time in a round.", show_default="64; 1024 on a GPU"),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="The median speed-up counts.")] = 5,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Measure frames a second through `owcl run`, and through a plain transformers loop."""
    if not locate.has_calibration():
        raise OwclError("the transformers loop needs torch; install owcl-stream[calibration]")
    bundle = locate.bundle(model or DEFAULT_MODEL)
    origin = bundle.manifest.origin
    if origin.lower().endswith(".onnx"):
        raise OwclError(f"transformers cannot run {origin}; use the bundle of a ViT or DINOv2")
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        film, state = Path(folder, "film.mp4"), Path(folder, "state")
        provider = _teach(Recognizer(state, model=bundle.folder, device=device))
        on_cpu = provider == "cpu"
        frames = frames or (64 if on_cpu else 1024)
        warm_up = providers.cores() * 2 if on_cpu else providers.GPU_BATCH * 2
        _shoot(film, warm_up + frames)
        ours, theirs = [], []
        for number in range(1, rounds + 1):  # in turns, so that a busy spell hits both
            ours.append(_rate(_through_owcl(film, state, provider), warm_up))
            job = [origin, str(film), "cpu" if on_cpu else "cuda"]
            times = msgspec.json.decode(process.call("owcl_calibration.plain_loop", job))
            theirs.append(_rate(times, warm_up))
            log.info("round %d: owcl %.1f, transformers %.1f", number, ours[-1], theirs[-1])
    by_speedup = sorted(zip(ours, theirs, strict=True), key=lambda pair: pair[0] / pair[1])
    owcl, plain = by_speedup[(rounds - 1) // 2]
    precision = providers.best_precision(bundle, provider)
    report = {
        "model": origin,
        "provider": provider,
        "precision": precision,
        "cores": providers.cores(),
        "frames": frames,
        "rounds": rounds,
        "owcl_fps": owcl,
        "transformers_fps": plain,
        "speedup": owcl / plain,
    }
    shown = {
        "model": origin,
        "owcl run": f"{owcl:.1f} frames a second, in {precision} on {provider}",
        "transformers": f"{plain:.1f} frames a second, in fp32",
        "speed-up": f"{owcl / plain:.2f} ×",
    }
    output.record(report, shown, as_json)


def _teach(recognizer: Recognizer) -> providers.Provider:
    for name in photos.NAMES[:_TAUGHT]:
        recognizer.teach(name, photos.film(name, _VIEWS))
    return recognizer.provider


def _shoot(path: Path, frames: int) -> None:
    names = enumerate(itertools.cycle(photos.NAMES), 1)
    film = (frame for seed, name in names for frame in photos.film(name, _SCENE_FRAMES, seed))
    photos.write_video(path, itertools.islice(film, frames), fps=30)


def _through_owcl(film: Path, state: Path, provider: str) -> list[float]:
    """When each prediction was published."""
    run = ["run", "--source", str(film), "--state", str(state), "--device", provider, "--json"]
    done = subprocess.run([sys.executable, "-m", "owcl_stream.cli", *run], capture_output=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stderr)
        raise Reported("`owcl run` failed")
    predictions = msgspec.json.Decoder(Prediction).decode_lines(done.stdout)
    return [one.published_at for one in predictions]


def _rate(times: list[float], warm_up: int) -> float:
    """`warm_up` is a whole number of batches, so that no frame is done before the clock starts."""
    return (len(times) - warm_up) / (times[-1] - times[warm_up - 1])
