"""`owcl bench`."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from owcl_stream.cli.options import DeviceOption, JsonOption, ModelOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import locate, providers
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle, Precision
from owcl_stream.runtime.selection import Device
from owcl_stream.tools import output
from owcl_stream.tools.bench import learning, scenes, soak, speed, writes
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import BenchmarkHarness

_PARTS = {
    one.__name__: one
    for one in (
        speed.speed,
        speed.latency,
        scenes.still,
        scenes.cameras,
        learning.learning,
        writes.writes,
    )
}
_ON_REQUEST = {"soak": soak.soak}

log = logging.getLogger(__name__)


def bench(
    part: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"One of {', '.join(_PARTS | _ON_REQUEST)}. Repeatable.",
            show_default="all but soak",
        ),
    ] = None,
    frames: Annotated[
        int | None,
        typer.Option(
            min=16,
            max=10_000,
            help="Frames to time at a stretch.",
            show_default="64; 1024 on a GPU",
        ),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, max=20, help="Of each loop, and of 7 labels.")] = 3,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Measure the pipeline's speed, latency and memory, beside its peers and its targets."""
    known = _PARTS | _ON_REQUEST
    if wrong := set(part or ()) - set(known):
        raise OwclError(f"there is no part {wrong.pop()!r}; use one of {', '.join(known)}")
    bundle = locate.bundle(model or DEFAULT_MODEL)
    provider, precision = _choice(bundle, device)
    frames = frames or (64 if provider == "cpu" else 1024)
    origin, cores = bundle.manifest.origin, providers.cores()
    figures: list[Figure] = []
    log.info("%s in %s on %s, with %d cores", origin, precision, provider, cores)
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        harness = BenchmarkHarness(bundle, provider, Path(folder), frames, rounds)
        for name in dict.fromkeys(part or _PARTS):
            log.info("measuring %s", name)
            figures += known[name](harness)
    report = {
        "model": origin,
        "provider": provider,
        "precision": precision,
        "cores": cores,
        "frames": frames,
        "rounds": rounds,
        "figures": [msgspec.to_builtins(one) | {"met": one.is_met} for one in figures],
    }
    output.rows([report], (one.shown() for one in figures), as_json)


def _choice(bundle: Bundle, device: Device) -> tuple[providers.Provider, Precision]:
    """This also builds a TensorRT engine, which would otherwise count as start-up."""
    encoder = Encoder(bundle, device)
    return encoder.provider, encoder.precision
