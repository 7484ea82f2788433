"""`make bench-fleet`: from a label to its effect on another robot, and a new robot's catching up.

The robots and the server share this machine. The model is the default one, and the pictures are
real crops; the embeddings are drawn at random about a centre for each class.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import nats
import numpy as np

from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain import lessons
from owcl_stream.perception.crops import crop
from owcl_stream.protocol import records, replies, requests
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.services.bridges.fleet.jetstream import (
    LESSONS,
    SAMPLES,
    JetStreamStore,
    map_concurrently,
)
from owcl_stream.sources import images, photos
from owcl_stream.storage.state import State
from owcl_stream.tools.bench import videos
from owcl_stream.tools.bench.harness import BenchmarkHarness
from tests.command import eventually
from tests.fleet.broker import NatsServer

VIEWS, LABELS, CLASSES = 5, 40, 100
BUNDLE, RANDOM = locate.bundle(DEFAULT_MODEL), np.random.default_rng(0)
CENTRES = RANDOM.normal(size=(CLASSES, BUNDLE.manifest.embedding_size))
JPEGS = [
    images.encode(crop(frame, BUNDLE.manifest.preprocessing.size))
    for name in photos.NAMES
    for frame in photos.simulated_video(name, 4)
]


def samples(number):
    rows = CENTRES[number % CLASSES] + RANDOM.normal(0, 0.6, (VIEWS, CENTRES.shape[1]))
    return [lessons.Sample(row, JPEGS[RANDOM.integers(len(JPEGS))]) for row in rows]


def stored_bytes(server):
    return [server.call(lambda js: js.stream_info(one)).state.bytes for one in (LESSONS, SAMPLES)]  # noqa: B023


def labelling(harness, server, still):
    """The teacher's scene is still, as it has to leave the two cores to the other robot."""
    teacher, fleet = harness.state(20, 1000), ["--fleet", server.url(), "--no-console"]
    student = ["--model", BUNDLE.folder, *fleet]
    with harness.running(teacher, "--source", still, "--fps", 2, *fleet):
        for scene, source in (("is still", still), ("moves", harness.video)):
            with harness.running(
                State(harness.folder / "student"), "--source", source, "--fps", 30, *student
            ) as run:
                eventually(lambda: len(run.client.classes()) == 20, timeout_s=120)
                delays_s = [_label(LocalClient(teacher), run, number) for number in range(LABELS)]
            median, tail = np.percentile(delays_s, [50, 95])
            print(f"label to effect, where the scene {scene}: p50 {median:.2f} s, p95 {tail:.2f} s")


def _teach(teacher, number):
    clip = [requests.View(one.embedding.tolist(), one.image) for one in samples(number)]
    teacher.send(requests.Teach("new", clips=[clip]), replies.Learned)


def _label(teacher, run, number):
    def effect(version):
        run.wait(lambda: run.predictions[len(run.times) - 1].head_version > version)
        heard = zip(run.times, run.predictions, strict=False)
        return next(at for at, one in heard if one.head_version > version)

    time.sleep(0.5)
    version, sent = run.client.status().head_version, time.time()
    _teach(teacher, number)
    delay_s = effect(version) - sent
    teacher.undo()
    effect(version + 1)
    return delay_s


async def fill(url, numbers):
    async with await nats.connect(url) as connection:
        await (server := JetStreamStore(connection)).create()

        async def put(number):
            for one in (taught := samples(number)):
                embedding = lessons.as_blob(one.embedding)
                shared = requests.SharedSample(
                    one.id, BUNDLE.manifest.fingerprint, embedding, one.image
                )
                await server.put_sample(one.id, records.encode(shared))
            name, id = f"thing {number % CLASSES}", requests.new_id
            action = lessons.TeachAction(id(), name, [[one.id for one in taught]])
            summary = f"taught {name} from {VIEWS} samples"
            lesson = lessons.Lesson(
                id(), id(), number + 1, time.time(), action, summary, None, id()[:16], "robot-1"
            )
            await server.put_lesson(records.encode(lesson))

        await map_concurrently(put, numbers)


def joining(harness, server, still):
    done = 0
    for count in (2500, 5000, 10_000):
        asyncio.run(fill(server.url(), range(done, done := count)))
        state = State(harness.folder / f"newcomer-{count}")
        words = ["--model", BUNDLE.folder, "--fleet", server.url(), "--no-console"]
        with harness.running(state, "--source", still, "--fps", 2, *words) as run:
            while sum(one.samples for one in run.client.classes()) < VIEWS * count:
                time.sleep(0.5)
            taken_s, memory_mib = time.time() - run.started, run.memory_mib()
        print(f"a new robot has {count:,} lessons after {taken_s:.0f} s, in {memory_mib:.0f} MiB")
    log, views = (size / count for size in stored_bytes(server))
    bare = views - VIEWS * np.mean([len(one) for one in JPEGS])
    print(f"a lesson takes {log:.0f} bytes, and its samples {views:.0f}; {bare:.0f} without images")


if __name__ == "__main__":
    for part in (labelling, joining):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with ExitStack() as stack:
                folder = Path(
                    stack.enter_context(tempfile.TemporaryDirectory(prefix="owcl-bench-"))
                )
                harness = BenchmarkHarness(BUNDLE, "cpu", folder, frames=0, rounds=0)
                part(
                    harness,
                    stack.enter_context(NatsServer(folder).start()),
                    videos.still(folder / "still"),
                )
