"""`make bench-faults`: how soon a process recovers, with the default model and a live camera."""

import os
import signal
import tempfile
import time
from pathlib import Path

import psutil

from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.sources import photos
from owcl_stream.tools.bench.harness import BenchmarkHarness
from tests import servers
from tests.command import processes

ROUNDS = 3


def measure(harness, address, victim, fault):
    """Time one recovery in a new pipeline, as consecutive failures lengthen the timeouts."""
    with harness.running(harness.usual_state, "--source", address, "--no-reuse") as run:
        (supervisor,) = psutil.Process().children()
        usual_fps = run.fps(run.skip(12))
        first, start = len(run.times), time.time()
        os.kill(processes(supervisor)[victim], fault)
        if victim == "learner":
            run.client.classes()
            rate = run.fps(slice(first, len(run.times))) / usual_fps
            return f"{time.time() - start:.1f} s at {rate:.0%} of the frame rate"
        time.sleep(0.2)  # for a prediction that was on its way
        return f"{run.times[run.skip(1).start] - start:.1f} s"


if __name__ == "__main__":
    photo = photos.photo("cat")
    with (
        tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder,
        servers.serving(servers.camera(lambda: photo)) as address,
    ):
        harness = BenchmarkHarness(
            locate.bundle(DEFAULT_MODEL), "cpu", Path(folder), frames=0, rounds=0
        )
        for victim in ("inference", "learner"):
            for how, fault in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
                found = [measure(harness, address, victim, fault) for _ in range(ROUNDS)]
                print(f"{victim} {how}, and back after", "; ".join(found), flush=True)
