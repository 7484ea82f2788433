"""Tests that need many rounds or minutes. `make soak` runs the long versions."""

import time

import cv2
import numpy as np
import psutil
import pytest

from owcl_stream.protocol import process
from owcl_stream.services.learner.eviction import MAX_SIGHTINGS
from owcl_stream.sources import images, photos
from owcl_stream.storage.store import Store
from tests import servers
from tests.command import eventually
from tests.soak import crashes

_MAX_DISK_MIB, _MAX_MEMORY_MIB = 600, 600  # `docs/faults.md` states them


@pytest.mark.timeout(7200)
@pytest.mark.parametrize("rounds", [4, pytest.param(200, marks=pytest.mark.soak)])
def test_no_acknowledged_lesson_is_lost_or_counted_twice(owcl, camera, client, state, rounds):
    print(crashes.survive(owcl, camera, client, state, rounds))


def endless_unknowns():
    """A new object every 20 frames: a photograph with a random, flickering tint."""
    generator = np.random.default_rng(0)
    stills = [cv2.resize(photos.photo(name), (224, 224)) for name in photos.NAMES]
    while True:
        still, colour = stills[generator.integers(len(stills))], generator.uniform(40, 215, 3)
        detail = (still - still.mean(axis=(0, 1))) * 0.7
        for _ in range(20):
            yield (detail + colour + generator.normal(0, 8, 3)).clip(0, 255).astype(np.uint8)


def stream(handler):
    handler.send_response(200)
    handler.end_headers()
    for image in endless_unknowns():
        handler.wfile.write(images.encode(image))
        time.sleep(0.015)


@pytest.mark.soak
@pytest.mark.timeout(2400)
def test_half_an_hour_of_unknowns_uses_bounded_disk_and_memory(
    owcl, client, state, default_bundle, tmp_path
):
    """Uses a trivial model, because the real one would take hours to fill the inbox on a CPU."""
    process.call(
        "owcl_calibration.export.stand_in", [str(default_bundle.folder), str(tmp_path / "model")]
    )
    disk, memory = [], []
    with (
        servers.serving(stream) as address,
        owcl.running("run", "--source", address, "--model", tmp_path / "model") as supervisor,
    ):
        eventually(client.latest)
        start, parent = time.monotonic(), psutil.Process(supervisor.pid)
        children = parent.children
        for minute in range(1, 31):
            time.sleep(max(0, start + 60 * minute - time.monotonic()))
            groups = len(client.unknowns())  # an operator looks, but labels nothing
            disk.append(sum(file.stat().st_size for file in state.iterdir()) / 2**20)
            memory.append(sum(p.memory_full_info().pss for p in [parent, *children()]) / 2**20)
            seen = client.sources()[0].frames
            print(f"{minute}: {seen} frames, {groups} groups, MiB:", int(disk[-1]), int(memory[-1]))
    kept = Store(state / "store.sqlite").run
    print(kept("SELECT count(*) FROM views"), "views are kept")
    assert kept("SELECT count(*) FROM sightings") == [(MAX_SIGHTINGS,)]
    assert seen > 20 * MAX_SIGHTINGS * 2, "the inbox was not filled twice over"
    for sizes, limit in ((disk, _MAX_DISK_MIB), (memory, _MAX_MEMORY_MIB)):
        assert max(sizes) < limit
        assert np.mean(sizes[-5:]) < 1.05 * np.mean(sizes[-10:-5])
