"""The demo: a simulated camera's frames go through the pipeline, and two objects get a label."""

import shutil
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from owcl_stream.api.client import Client
from owcl_stream.api.running import running
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.domain.events import DetectedObject, Heartbeat, Prediction
from owcl_stream.domain.words import count
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.runtime.selection import Device
from owcl_stream.services.console import console_listener
from owcl_stream.services.learner import binding
from owcl_stream.sources.demo_camera import DemoCamera
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.output import say
from owcl_stream.tools.run.pipeline import ConsoleOptions

_TO_LABEL, _LABELS = ("cat", "coin", "coffee"), 2  # each mode shows two of them
_MIN_FRAMES, _MAX_FRAMES = 200, 900  # the demo ends when it has shown all, after the first


def play(
    model: str | None, device: Device, whole_frame: bool | None, console: ConsoleOptions | None
) -> None:
    """With a console the user gives the labels; without one, a simulated operator does."""
    bundle = locate.bundle(model or DEFAULT_MODEL)
    with tempfile.TemporaryDirectory(prefix="owcl-demo-") as folder:
        state = State(Path(folder, "state"))
        camera = DemoCamera(binding.mode_for(state, bundle, whole_frame) == "objects")
        source = SourceSpec(camera.name, demo=camera)
        start = partial(running, state, bundle, device, [source], whole_frame=whole_frame)
        if console:
            with console_listener.opened(state, *console) as listener:
                say("A simulated camera moves over some things until you press Ctrl-C.")
                say("Open the console, and name the unknown objects. Nothing is saved afterwards.")
                with start(listener) as supervisor, suppress(KeyboardInterrupt):
                    for _ in supervisor.predictions():
                        pass
            return
        print("A simulated camera moves over some things. owcl has been taught nothing.\n")
        operator = _DemoOperator(Client(state.folder), camera)
        with start() as supervisor:
            for prediction in supervisor.predictions():
                if operator.observe(prediction):
                    break
        operator.print_summary(*supervisor.heartbeats.values())
        _print_next_steps(model)


class _DemoOperator:
    """Prints each change of the verdict on each thing, and labels two of them."""

    def __init__(self, client: Client, camera: DemoCamera) -> None:
        self._client, self._camera = client, camera
        self._printed: dict[str, str | None] = {}  # each thing's last label
        self._labels: dict[str, tuple[int, float]] = {}  # by name: head version, and time sent
        self._delays_s: dict[str, float] = {}
        self._recognised: list[bool] = []  # for each view of a labelled object
        self._rejected: list[bool] = []  # for each other view
        self._has_seen_a_new_thing, self._looked_at = False, 0.0

    def observe(self, prediction: Prediction) -> bool:
        """Returns whether the demo is over."""
        seen = self._things(prediction)
        for name, found in seen.items():
            if name not in self._printed or self._printed[name] != found.steady_label:
                self._has_seen_a_new_thing |= (
                    name not in self._printed and len(self._labels) == _LABELS
                )
                self._printed[name], box = (
                    found.steady_label,
                    ",".join(f"{at:.0f}" for at in found.box),
                )
                verdict = found.steady_label or "unknown"
                say(f"  frame {prediction.frame:3}  the {name} at {box}: {verdict}")
            if name in self._labels and prediction.head_version >= self._labels[name][0]:
                self._delays_s.setdefault(name, prediction.published_at - self._labels[name][1])
                self._recognised.append(found.label == name)
            else:
                self._rejected.append(found.status == "unknown")
        if len(self._labels) < _LABELS and time.monotonic() - self._looked_at > 1:
            self._looked_at = time.monotonic()
            self._label_one(
                {found.sighting: name for name, found in seen.items() if name in _TO_LABEL}
            )
        return prediction.frame >= (_MIN_FRAMES if self._has_seen_a_new_thing else _MAX_FRAMES)

    def _things(self, prediction: Prediction) -> dict[str, DetectedObject]:
        """The object that fits each thing in view."""
        boxes = as_array([found.box for found in prediction.objects])
        fits = {
            n: iou(as_array(box), boxes)[0]
            for n, box in self._camera.boxes(prediction.frame).items()
        }
        return {
            n: prediction.objects[fit.argmax()] for n, fit in fits.items() if (fit >= 0.5).any()
        }

    def _label_one(self, names: dict[str, str]) -> None:
        waiting = {s.id: group for group in self._client.unknowns() for s in group.sightings}
        for id, name in names.items():
            if id in waiting and name not in self._labels and waiting[id].frames >= 9:
                sent_at = time.time()
                receipt = self._client.teach(name, sightings=waiting[id].id)
                self._labels[name] = (receipt.head_version, sent_at)
                say(f"             operator: owcl label {waiting[id].id} {name}")
                return

    def print_summary(self, heartbeat: Heartbeat) -> None:
        rejected, recognised = self._rejected, self._recognised
        delays = " and ".join(f"{delay:.2f} s" for delay in self._delays_s.values())
        frames = f"{count(heartbeat.frames, 'frame')}, {heartbeat.dropped} dropped"
        print("\nWhat happened:")
        say(f"  New objects were reported as unknown in {sum(rejected)} of {len(rejected)} frames.")
        say(f"  {count(len(self._delays_s), 'label')} took effect{delays and ', in '}{delays}.")
        say(f"  Labelled objects were recognised in {sum(recognised)} of {len(recognised)} frames.")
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
