"""The demo: a video of photographs goes through the pipeline, and two objects get a label."""

import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from owcl_stream.api.client import Client
from owcl_stream.api.running import running
from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.domain.words import count
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console import console_listener
from owcl_stream.sources import photos
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.output import say
from owcl_stream.tools.run.pipeline import ConsoleOptions

_SCENES = ("cat", "coffee", "rocket", "cat", "coffee")
_TO_LABEL = ("cat", "coffee")
_FPS, _SCENE_FRAMES, _FRAMES_BEFORE_LABEL = 4, 20, 9


def play(model: str | None, device: Device, console: ConsoleOptions | None) -> None:
    """With a console the user gives the labels; without one, a simulated operator does."""
    bundle = locate.bundle(model or DEFAULT_MODEL)
    with tempfile.TemporaryDirectory(prefix="owcl-demo-") as folder:
        state = State(Path(folder, "state"))
        if console:
            _play_live(state, bundle, device, console)
        else:
            _play_scripted(state, bundle, device, Path(folder, "demo.mp4"))
            _print_next_steps(model)


def _play_live(state: State, bundle: Bundle, device: Device, console: ConsoleOptions) -> None:
    camera = SourceSpec(photos.DemoCamera.name, is_demo=True)
    with console_listener.opened(state, *console) as listener:
        say("A simulated camera moves over some photographs until you press Ctrl-C.")
        say("Open the console, and name the unknown objects. Nothing is saved afterwards.")
        pipeline = running(state, bundle, device, [camera], listener)
        with pipeline as supervisor, suppress(KeyboardInterrupt):
            for _ in supervisor.predictions():
                pass


def _play_scripted(state: State, bundle: Bundle, device: Device, video: Path) -> None:
    photos.write_video(video, photos.simulated_scenes(_SCENES, _SCENE_FRAMES), _FPS)
    say("A simulated camera moves over some photographs. owcl has been taught nothing.")
    operator = _DemoOperator(Client(state.folder))
    with running(state, bundle, device, [SourceSpec(str(video), fps=_FPS)]) as pipeline:
        for prediction in pipeline.predictions():
            operator.observe(prediction)
    operator.print_summary(*pipeline.heartbeats.values())


class _DemoOperator:
    """Prints each change of the pipeline's verdict, and labels two of the objects."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._printed: tuple[int, str | None] = (-1, None)  # the last scene and label
        self._labels: dict[str, tuple[int, float]] = {}  # by name: head version, and time sent
        self._delays_s: list[float] = []
        self._recognised: list[bool] = []  # for each frame of a labelled object
        self._rejected: list[bool] = []  # for each other frame

    def observe(self, prediction: Prediction) -> None:
        scene, frame = divmod(prediction.frame, _SCENE_FRAMES)
        name = _SCENES[scene]
        if scene != self._printed[0]:
            print(f"\nThe camera sees the {name}{' again' * (name in _SCENES[:scene])}.")
        if (scene, prediction.steady_label) != self._printed:
            self._printed = (scene, prediction.steady_label)
            say(f"  frame {prediction.frame:3}  owcl: {prediction.steady_label or 'unknown'}")
        if name in self._labels and prediction.head_version >= self._labels[name][0]:
            if len(self._delays_s) < len(self._labels):
                self._delays_s.append(prediction.published_at - self._labels[name][1])
            self._recognised.append(prediction.label == name)
        else:
            self._rejected.append(prediction.unknown)
        if name in _TO_LABEL and name not in self._labels and frame >= _FRAMES_BEFORE_LABEL:
            self._label(prediction.sighting, name)

    def _label(self, sighting_id: str, name: str) -> None:
        for group in self._client.unknowns():
            if any(sighting.id == sighting_id for sighting in group.sightings):
                sent_at = time.time()
                receipt = self._client.teach(name, sightings=group.id)
                self._labels[name] = (receipt.head_version, sent_at)
                say(f"             operator: owcl label {group.id} {name}")

    def print_summary(self, heartbeat: Heartbeat) -> None:
        rejected, recognised = self._rejected, self._recognised
        delays = " and ".join(f"{delay:.2f} s" for delay in self._delays_s)
        frames = f"{count(heartbeat.frames, 'frame')}, {heartbeat.dropped} dropped"
        print("\nWhat happened:")
        say(f"  {sum(rejected)} of {len(rejected)} frames of new objects were reported as unknown.")
        say(f"  {count(len(self._delays_s), 'label')} took effect{delays and ', in '}{delays}.")
        say(f"  {sum(recognised)} of {len(recognised)} frames of labelled objects were recognised.")
        say(f"  Inference continued: {frames}, in {heartbeat.precision} on {heartbeat.provider}.")


def _print_next_steps(model: str | None) -> None:
    installed = Path(sys.executable).with_name("owcl")
    if installed.is_relative_to(Path.cwd()):
        installed = installed.relative_to(Path.cwd())
    owcl = "owcl" if shutil.which("owcl") else installed
    model_option = f" --model {model}" if model else ""
    print("\nTo give the labels yourself, in a web page:")
    say(f"  {owcl} demo --live{model_option}")
    say("To use a webcam:")
    say(f"  {owcl} run --source 0{model_option}")
