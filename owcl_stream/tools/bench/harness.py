"""A real `owcl run`, with all its processes, as a subscriber and the system see it."""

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
_PATIENCE_S = 120  # with no prediction


class BenchmarkRun:
    def __init__(self, child: "subprocess.Popen[bytes]", state: State) -> None:
        self.client = Client(state.folder, timeout_s=_PATIENCE_S)
        self.started = time.time()
        self.predictions: list[Prediction] = []
        self.times: list[float] = []  # when each was received
        self._child = child
        threading.Thread(target=self._listen, daemon=True).start()

    def wait(self, until: Callable[[], object]) -> None:
        while not until():
            if self._child.poll() is not None:
                raise Reported("`owcl run` ended")
            if time.time() - (self.times or [self.started])[-1] > _PATIENCE_S:
                raise OwclError(f"`owcl run` gave no prediction for {_PATIENCE_S} s")
            time.sleep(0.05)

    def skip(self, frames: int) -> slice:
        """Wait for so many more predictions, and give their places."""
        first = len(self.times)
        self.wait(lambda: len(self.times) >= first + frames)
        return slice(first, first + frames)

    def fps(self, places: slice) -> float:
        first, last = places.start - 1, places.stop - 1
        return (last - first) / (self.times[last] - self.times[first])

    @contextmanager
    def stages(self) -> Iterator[dict[str, float]]:
        """Gives a table that, at the end, holds each stage's ms a frame since the start."""
        found: dict[str, float] = {}
        before = self.client.sources()
        yield found
        signed = [*((1, one) for one in self.client.sources()), *((-1, one) for one in before)]
        frames = sum(sign * beat.frames for sign, beat in signed)
        for name in before[0].stage_ms:
            total = sum(sign * beat.frames * beat.stage_ms[name] for sign, beat in signed)
            found[name] = total / frames

    def processor_s(self) -> float:
        return sum(sum(one.cpu_times()[:2]) for one in self._processes())

    def memory_mib(self) -> float:
        """The summed PSS; or USS, where the system has none."""
        found = [one.memory_full_info() for one in self._processes()]
        return sum(getattr(one, "pss", one.uss) for one in found) / 2**20

    def written_bytes(self) -> int:
        """To files on a disk, as Linux counts it."""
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
    frames: int  # to time at a stretch
    rounds: int

    @cached_property
    def film(self) -> Path:
        return videos.moving(self.folder / "moving")

    @cached_property
    def usual_state(self) -> State:
        return self.state(20, 1000)

    def state(self, classes: int, samples: int) -> State:
        return states.fill(Path(tempfile.mkdtemp(dir=self.folder)), self.bundle, classes, samples)

    @contextmanager
    def running(self, state: State, *options: object) -> Iterator[BenchmarkRun]:
        """From when predictions flow, and the learner is ready too."""
        words = ["--state", state.folder, "--device", self.provider, "--port", 0, "--json"]
        command = [sys.executable, "-m", "owcl_stream.cli", "run", *map(str, [*words, *options])]
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=_plain()) as child,
        ):
            try:
                (run := BenchmarkRun(child, state)).skip(1)
                run.client.classes()
                run.skip(8)
                yield run
            except Reported:
                log.seek(0)
                sys.stderr.buffer.write(log.read())
                raise
            finally:
                child.terminate()
                child.wait()


def _plain() -> dict[str, str]:
    """The environment without owcl's options: no camera, fleet or broker of the user's may join."""
    return {name: value for name, value in os.environ.items() if not name.startswith("OWCL_")}
