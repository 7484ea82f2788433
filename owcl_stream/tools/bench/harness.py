"""Starting a real `owcl run`, and measuring it from the outside."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import msgspec
import psutil

from owcl_stream.api.client import Client
from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.domain.events import Prediction
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.runtime.providers import Provider
from owcl_stream.storage.state import State
from owcl_stream.tools.bench import states, videos

LIVE = ("--fps", videos.FPS)
_TIMEOUT_S = 120  # for the next prediction


class BenchmarkRun:
    def __init__(self, child: "subprocess.Popen[bytes]", state: State) -> None:
        self.client = Client(state.folder, timeout_s=_TIMEOUT_S)
        self.started = time.time()
        self.predictions: list[Prediction] = []
        self.times: list[float] = []  # when each prediction was received
        self._child = child
        threading.Thread(target=self._listen, daemon=True).start()

    def wait(self, until: Callable[[], object]) -> None:
        while not until():
            if self._child.poll() is not None:
                raise Reported("`owcl run` ended")
            if time.time() - (self.times or [self.started])[-1] > _TIMEOUT_S:
                cause = f"`owcl run` gave no prediction for {_TIMEOUT_S} s"
                raise OwclError(cause, "check the machine with `owcl doctor`", "timeout")
            time.sleep(0.05)

    def skip(self, frames: int) -> slice:
        """Wait for this many more predictions, and return their indices."""
        first = len(self.times)
        self.wait(lambda: len(self.times) >= first + frames)
        return slice(first, first + frames)

    def fps(self, indices: slice) -> float:
        first, last = indices.start - 1, indices.stop - 1
        return (last - first) / (self.times[last] - self.times[first])

    @contextmanager
    def stages(self) -> Iterator[dict[str, float]]:
        """Yield a dictionary that, after the block, holds each stage's milliseconds per frame."""
        stage_ms: dict[str, float] = {}
        before = self.client.sources()
        yield stage_ms
        after = self.client.sources()
        frames = sum(beat.frames for beat in after) - sum(beat.frames for beat in before)
        for name in before[0].stage_ms:
            old, new = (sum(b.frames * b.stage_ms[name] for b in side) for side in (before, after))
            stage_ms[name] = (new - old) / frames

    def cpu_time_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes())

    def memory_mib(self) -> float:
        """The total PSS, or the total USS on systems without PSS."""
        usages = [process.memory_full_info() for process in self._processes()]
        return sum(getattr(usage, "pss", usage.uss) for usage in usages) / 2**20

    def written_bytes(self) -> int:
        """The bytes written to disk so far, as Linux counts them."""
        return sum(process.io_counters().write_bytes for process in self._processes())

    def _processes(self) -> list[psutil.Process]:
        supervisor = psutil.Process(self._child.pid)
        return [supervisor, *supervisor.children()]

    def _listen(self) -> None:
        decoder = msgspec.json.Decoder(Prediction)
        for line in self._child.stdout or ():
            received = time.time()
            self.predictions.append(decoder.decode(line))
            self.times.append(received)


@dataclass(frozen=True)
class BenchmarkHarness:
    bundle: Bundle
    provider: Provider
    folder: Path
    frames: int  # per timing
    rounds: int

    @cached_property
    def video(self) -> Path:
        return videos.moving(self.folder / "moving")

    @cached_property
    def full_hd(self) -> Path:
        return videos.full_hd(self.folder / "full-hd")

    @cached_property
    def usual_state(self) -> State:
        return self.state(20, 1000)

    def state(self, classes: int, samples: int, finds: bool = False) -> State:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return states.fill(folder, self.bundle, classes, samples, finds)

    def recording_fps(self) -> float:
        with self.running(self.usual_state, "--source", self.video) as run:
            return run.fps(run.skip(self.frames))

    @contextmanager
    def running(self, state: State, *options: object, warm_up: int = 8) -> Iterator[BenchmarkRun]:
        """Start `owcl run`, and wait for inference, the learner, and `warm_up` more frames."""
        arguments = ["run", "--device", self.provider, "--port", 0, "--json", *options]
        with tempfile.TemporaryFile() as log, start_owcl(state, *arguments, log=log) as child:
            try:
                (run := BenchmarkRun(child, state)).skip(1)
                run.client.classes()
                run.skip(warm_up)
                yield run
            except Reported:
                log.seek(0)
                sys.stderr.buffer.write(log.read())
                raise
            finally:
                child.terminate()
                child.wait()


def start_owcl(
    state: State, *arguments: object, log: IO[bytes] | None = None
) -> "subprocess.Popen[bytes]":
    """Start a command without OWCL_ variables, so that no camera or fleet of the user's joins."""
    command = [sys.executable, "-m", "owcl_stream.cli", *arguments, "--state", state.folder]
    env = {name: value for name, value in os.environ.items() if not name.startswith("OWCL_")}
    return subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=log, env=env)


def run_owcl(state: State, *arguments: object) -> float:
    """Run a command to its end, and return its processor time in seconds."""
    before = sum(os.times()[2:4])
    (child := start_owcl(state, *arguments)).communicate()
    if child.returncode:
        raise Reported(f"`owcl {arguments[0]}` failed")
    return sum(os.times()[2:4]) - before
