"""`owcl demo`: a film of photographs goes through the real pipeline, and an operator names two."""

import itertools
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.api.client import Client
from owcl_stream.api.running import running
from owcl_stream.cli.options import DeviceOption, HostOption, ModelOption, PortOption, TokenOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.domain.words import count
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console import console_listener
from owcl_stream.sources import photos
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.output import say

_SCENES = ("cat", "coffee", "rocket", "cat", "coffee")
_TO_LABEL = ("cat", "coffee")
_FPS, _SCENE_FRAMES = 4, 20
_PATIENCE = 9  # frames that the operator watches before answering


def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Keep the film running, and teach it in the console.")
    ] = False,
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    token: TokenOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Show the whole loop in half a minute, with no camera and no data set."""
    if not live and (host, port) != (LOOPBACK, None):
        raise OwclError("--host and --port are the console's; add --live")
    bundle = locate.bundle(model or DEFAULT_MODEL)
    with tempfile.TemporaryDirectory(prefix="owcl-demo-") as folder:
        state = State(Path(folder, "state"))
        if live:
            with console_listener.opened(state, host, port, token) as console_socket:
                _keep_running(state, bundle, device, console_socket)
        else:
            _tell(state, bundle, device, Path(folder, "film.mp4"))
            _invite(model)


def _keep_running(
    state: State, bundle: Bundle, device: Device, console_socket: console_listener.ConsoleListener
) -> None:
    say("A hand-held camera passes over some photographs, round and round, until Ctrl-C.")
    say("Open the console, and name what it does not know. Nothing is kept afterwards.")
    camera = SourceSpec(photos.DemoCamera.name, is_tour=True)
    pipeline = running(state, bundle, device, [camera], console_socket)
    with pipeline as supervisor, suppress(KeyboardInterrupt):
        for _ in supervisor.predictions():
            pass


def _tell(state: State, bundle: Bundle, device: Device, film: Path) -> None:
    scenes = (photos.film(name, _SCENE_FRAMES, seed) for seed, name in enumerate(_SCENES))
    photos.write_video(film, itertools.chain.from_iterable(scenes), _FPS)
    say("A hand-held camera passes over some photographs. owcl has been taught nothing.")
    story = _Story(Client(state.folder))
    with running(state, bundle, device, [SourceSpec(str(film), fps=_FPS)]) as pipeline:
        for prediction in pipeline.predictions():
            story.follow(prediction)
    story.sum_up(*pipeline.heartbeats.values())


class _Story:
    """Tells what the pipeline really says, and plays the operator."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._told: tuple[int, str | None] = (-1, None)
        self._labelled: dict[str, tuple[int, float]] = {}  # the head that knows it, and since when
        self._delays_s: list[float] = []
        self._named: list[bool] = []  # for each frame of a thing that had been labelled
        self._flagged: list[bool] = []  # for each other frame

    def follow(self, one: Prediction) -> None:
        scene, frame = divmod(one.frame, _SCENE_FRAMES)
        shown = _SCENES[scene]
        if scene != self._told[0]:
            say("")
            say(f"The camera sees the {shown}{' again' * (shown in _SCENES[:scene])}.")
        if (scene, one.steady_label) != self._told:
            self._told = (scene, one.steady_label)
            say(f"  frame {one.frame:3}  owcl: {one.steady_label or 'unknown'}")
        if shown in self._labelled and one.head_version >= self._labelled[shown][0]:
            if len(self._delays_s) < len(self._labelled):
                self._delays_s.append(one.published_at - self._labelled[shown][1])
            self._named.append(one.label == shown)
        else:
            self._flagged.append(one.unknown)
        if shown in _TO_LABEL and shown not in self._labelled and frame >= _PATIENCE:
            self._label(one, shown)

    def _label(self, one: Prediction, name: str) -> None:
        for group in self._client.unknowns():
            if any(sighting.id == one.sighting for sighting in group.sightings):
                sent_at = time.time()
                receipt = self._client.teach(name, sightings=group.id)
                self._labelled[name] = (receipt.head_version, sent_at)
                say(f"             operator: owcl label {group.id} {name}")

    def sum_up(self, beat: Heartbeat) -> None:
        delays = " and ".join(f"{delay:.2f} s" for delay in self._delays_s)
        say("")
        say("What happened:")
        say(f"  {sum(self._flagged)} of {len(self._flagged)} frames of new things were flagged.")
        say(
            f"  {count(len(self._delays_s), 'label')} took effect"
            + f", in {delays}" * bool(delays)
            + "."
        )
        say(
            f"  {sum(self._named)} of {len(self._named)} frames of labelled things were recognised."
        )
        say(
            f"  Inference went on throughout: {count(beat.frames, 'frame')}, {beat.dropped} "
            f"dropped, in {beat.precision} on {beat.provider}."
        )


def _invite(model: str | None) -> None:
    installed = Path(sys.executable).with_name("owcl")
    if installed.is_relative_to(Path.cwd()):
        installed = installed.relative_to(Path.cwd())
    owcl = "owcl" if shutil.which("owcl") else installed
    say("")
    with_model = f" --model {model}" if model else ""
    say("To be the operator yourself, in a web page:")
    say(f"  {owcl} demo --live{with_model}")
    say("To use a webcam:")
    say(f"  {owcl} run --source 0{with_model}")
