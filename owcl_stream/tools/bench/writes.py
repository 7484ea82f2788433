"""The bytes written to disk, because writes wear out an SD card."""

import itertools
import logging
import sys
import time
from collections.abc import Iterator

from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.bench.harness import LIVE, BenchmarkHarness, run_owcl

_WARM_UP_S, _WINDOW_S = 30, 60
_CLASSES, _SAMPLES = 102, 1020

log = logging.getLogger(__name__)


def writes(harness: BenchmarkHarness) -> Iterator[Figure]:
    if sys.platform != "linux":  # other systems do not count a process's writes
        return
    run_owcl(harness.state(_CLASSES, _SAMPLES), "share", shared := harness.folder / "classes.owcl")
    state, video = harness.state(20, 1000), videos.single_object(harness.folder / "single")
    with harness.running(state, "--source", video, *LIVE) as run:
        time.sleep(_WARM_UP_S)
        totals = [run.written_bytes()]
        time.sleep(_WINDOW_S)
        totals.append(run.written_bytes())
        run.client.rename("thing 0", "renamed")
        totals.append(run.written_bytes())
        while not (groups := run.client.unknowns()):
            run.skip(1)
        before_import = run.client.teach("new", sightings=groups[0].id).head_version
        totals.append(run.written_bytes())
        run_owcl(state, "import", shared)
        after_import = run.client.status().head_version
        run.wait(lambda: run.predictions[-1].head_version >= after_import)
        totals.append(run.written_bytes())
    idle, rename, label, imported = (end - start for start, end in itertools.pairwise(totals))
    if not label:
        log.warning("no write was counted in %s; set TMPDIR to a folder on a disk", harness.folder)
    heads = len({p.head_version for p in run.predictions if p.head_version > before_import})
    rate = idle / _WINDOW_S / 1000
    yield Figure("in_view_kb_s", "writes with a moving unknown in view", rate, "kB/s", maximum=5)
    yield Figure("rename_mib", "writes for a rename", rename / 2**20, "MiB", maximum=1)
    yield Figure("label_mib", "writes for a label", label / 2**20, "MiB")
    yield Figure("import_mib", f"writes to import {_CLASSES} classes", imported / 2**20, "MiB")
    yield Figure("import_heads", "  new heads that it made", heads, "heads", maximum=1)
