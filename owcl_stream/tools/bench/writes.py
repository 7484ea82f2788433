"""How much is written to the disk, which wears an SD card."""

import subprocess
import sys
import time
from collections.abc import Iterator

from owcl_stream.storage.state import State
from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness, BenchmarkRun

_SETTLING_S, _WATCHED_S = 30, 60
_CLASSES, _SAMPLES = 102, 1020


def writes(harness: BenchmarkHarness) -> Iterator[Figure]:
    if sys.platform != "linux":  # no other system counts a process's writes
        return
    shared = harness.folder / "classes.owcl"
    _owcl("share", shared, harness.state(_CLASSES, _SAMPLES))
    with harness.running(
        state := harness.state(20, 1000),
        "--source",
        videos.one_thing(harness.folder / "one"),
        *LIVE,
    ) as run:
        time.sleep(_SETTLING_S)
        before = run.written_bytes()
        time.sleep(_WATCHED_S)
        rate = (run.written_bytes() - before) / _WATCHED_S / 1000
        yield Figure(
            "in_view_kb_s", "writes while a moving unknown stays in view", rate, "kB/s", most=5
        )
        before = run.written_bytes()
        run.client.rename("thing 0", "renamed")
        yield Figure("rename_mib", "writes for a rename", _mib(run, before), "MiB", most=1)
        before = run.written_bytes()
        run.client.teach("new", sightings=run.client.unknowns()[0].id)
        yield Figure("label_mib", "writes for a label", _mib(run, before), "MiB")
        before, first = run.written_bytes(), len(run.predictions)
        _owcl("import", shared, state)
        version = run.client.status().head_version
        run.wait(lambda: run.predictions[-1].head_version >= version)
        heads = {prediction.head_version for prediction in run.predictions[first - 1 :]}
        yield Figure(
            "import_mib", f"writes for an import of {_CLASSES} classes", _mib(run, before), "MiB"
        )
        yield Figure("import_heads", "  new heads that it made", len(heads) - 1, "heads", most=1)


def _mib(run: BenchmarkRun, before: int) -> float:
    return (run.written_bytes() - before) / 2**20


def _owcl(command: str, file: object, state: State) -> None:
    words = [command, str(file), "--state", str(state.folder)]
    subprocess.run(
        [sys.executable, "-m", "owcl_stream.cli", *words], check=True, stdout=subprocess.DEVNULL
    )
