"""The record with 100,000 sightings: `python -m tests.learner.benchmark`, in about two minutes.

The state is made in TMPDIR, so set that to a folder on the disk to be measured.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from threadpoolctl import threadpool_limits

from owcl_stream.perception.detections import Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.protocol import codec, requests
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.services.inference.reporter import SightingReporter
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.sources.images import encode
from owcl_stream.tools import output
from owcl_stream.tools.bench import states
from owcl_stream.tools.bench.figure import Figure

CLASSES, DAYS, FRAMES_EACH = 50, 25, 10
PHOTOS = ("astronaut", "coffee", "chelsea", "rocket")


def photo(name):
    return cv2.resize(getattr(skimage.data, name)(), (640, 480))


def fill(handler, count, with_pictures):
    """Report sightings as inference does. The latest have eight views and a scene."""
    random, size = np.random.default_rng(0), handler.learner.setup.manifest.embedding_size
    crop, scene = (
        encode(cv2.resize(photo("coffee"), (224, 224))),
        encode(photo("coffee"), quality=60),
    )
    centres = [
        handler.learner.store.embeddings(own.samples).mean(0)
        for own in handler.learner.label_state.classes()
    ]
    for number, end in enumerate(np.linspace(time.time() - DAYS * 86400, time.time(), count)):
        thing, has_pictures = number % CLASSES, number >= count - with_pictures
        rows = centres[thing] + random.normal(0, 0.6, (8 * has_pictures, size))
        sighting = requests.Sighting(
            id=f"{random.integers(2**48):012x}",
            source=f"camera {number % 4}",
            first_frame=number,
            last_frame=number + 29,
            frames=30,
            first_seen=float(end) - 3,
            last_seen=float(end),
            ended=True,
            views=[requests.View(row.tolist(), crop) for row in rows],
            scene=scene + str(number).encode(),
            box=(0.1, 0.2, 0.3, 0.4),
            needs_a_label=False,
            status="known",
            label=f"thing {thing}",
            confidence=random.uniform(0.5, 1),
            zones=["door"] if number < 20 else ["shelf"],
        )
        handler.put(sighting)
        if has_pictures or number % 64 == 0:
            handler.learner.record.maintain(handler.learner.setup.retention)
    handler.learner.record.save_all(handler.learner.setup.retention)


@contextmanager
def peak_bytes(state):
    """Yield a list whose one number is the most that the file and its journal have taken."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.002):
            total = 0
            for path in (state.record, state.record_journal):
                with suppress(FileNotFoundError):
                    total += path.stat().st_size
            peak[0] = max(peak[0], total)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


def page_s(handler, state, request):
    """A listing and all its pictures, with the file dropped from the system's cache."""
    with state.record.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    found = handler.answer(request).sightings
    ids = [id for each in found for id in (*each.views, each.scene) if id]
    for start in range(0, len(ids), 256):
        handler.answer(requests.GetImages(ids[start : start + 256]))
    return time.perf_counter() - started


def share_of_processor(handler, bundle, sightings):
    """All the work for the record, in both processes, over that for the same frames."""
    pipeline = PerceptionPipeline(Encoder(bundle, "cpu"), handler.learner.setup.mode)
    reporter, retention = SightingReporter(), handler.learner.setup.retention

    def frames():
        for number in range(sightings * FRAMES_EACH):
            image = photo(PHOTOS[number // FRAMES_EACH % len(PHOTOS)])
            left = 14 * (number % FRAMES_EACH)
            yield pipeline.cropper.crop(
                Detections("a", number, number / 10), image[:, left:][:, :480]
            )

    def record(tracks):
        started = time.thread_time()
        for sighting in reporter.update(tracks):
            handler.record.put(codec.decode_request(codec.encode(sighting), requests.Sighting))
        handler.learner.record.maintain(retention)
        if not tracks:
            handler.learner.record.save_all(retention)
        return time.thread_time() - started

    for name in PHOTOS:
        squares = [encode(photo(name)[:, left:][:, :480]) for left in range(0, 140, 35)]
        handler.answer(requests.Teach(name, images=squares))
    cropped, started = list(frames()), time.process_time()
    predictions = pipeline.predictions(cropped, handler.learner.head)
    recording_s = sum(record(pipeline.tracks("a")) for _ in predictions) + record([])
    return recording_s / (time.process_time() - started)


def measure(bundle, count, folder):
    state = states.fill(folder, bundle, CLASSES, 20 * CLASSES)
    handler = RequestHandler(state)
    with peak_bytes(state) as peak:
        fill(handler, count, count // 30)
    kept = handler.answer(requests.ListSeen(zone="door")).sightings
    assert len(kept) == 20, "the oldest sightings are gone"
    limit = handler.learner.setup.keep_mb
    yield Figure(
        "disk", f"disk at its peak, {count:,} sightings", peak[0] / 1e6, "MB", maximum=limit
    )
    pages = {
        "one label": requests.ListSeen(label="thing 7"),
        "label, source and time": requests.ListSeen(
            label="thing 7", source="camera 1", until=time.time() - 20 * 86400
        ),
        "a zone, only long ago": requests.ListSeen(zone="door"),
        "a label never seen": requests.ListSeen(label="unicorn"),
    }
    for what, request in pages.items():
        yield Figure(what, f"a page: {what}", page_s(handler, state, request), "s", maximum=1)
    yield Figure("review", "the review", page_s(handler, state, requests.ListToReview()), "s")
    share = 100 * share_of_processor(handler, bundle, 12)
    what = f"processor time, with a sighting each {FRAMES_EACH} frames"
    yield Figure("share", what, share, "%", maximum=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--sightings", type=int, default=100_000)
    options = parser.parse_args()
    threadpool_limits(1)
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        figures = list(measure(locate.bundle(options.model), options.sightings, Path(folder)))
    output.rows(map(Figure.as_fields, figures), map(Figure.as_row, figures), as_json=False)
    raise SystemExit(any(figure.is_met is False for figure in figures))
