"""Measures how fast the console loads a large state, and how much an open page slows inference.

Run it with `make bench-console`. The model and the camera are real, and the state is synthetic:
embeddings drawn around random centres, with crops of the demo's photographs for pictures.
"""

import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx
import numpy as np

from owcl_stream import Client
from owcl_stream.perception.crops import crop
from owcl_stream.protocol import requests
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.sources import images, photos
from owcl_stream.storage.state import State
from owcl_stream.tools.bench import videos
from tests.browser import chromium, name_it
from tests.command import Owcl, eventually

CLASSES, CLASS_CLIPS, SIGHTINGS, UNKNOWN_THINGS, VIEWS = 200, 2, 1000, 400, 16
FPS = 30  # faster than the model, so that inference never idles
SLOW_FPS = 2  # leaves a processor core free for the browser
ROUNDS, WINDOW_S, IDLE_AFTER_S = 12, 15, 20

PICTURES_ARE_SHOWN = """(cards) => {
    const seen = [...document.querySelectorAll(`${cards} img`)].filter(
        (image) => image.getBoundingClientRect().top < innerHeight);
    return seen.length && seen.every((image) => image.src.startsWith("data:image/jpeg"));
}"""


def fill(state, bundle):
    binding.bind(state, bundle)
    handler, size = RequestHandler(state), bundle.manifest.embedding_size
    frames = (frame for name in photos.NAMES for frame in photos.simulated_video(name, VIEWS))
    jpegs = itertools.cycle([images.encode(crop(frame, 224)) for frame in frames])
    random = np.random.default_rng(0)

    def clip(thing):
        rows = np.random.default_rng(thing).normal(size=size) + random.normal(0, 0.4, (VIEWS, size))
        return [requests.View(row.tolist(), next(jpegs)) for row in rows]

    for thing in range(CLASSES):
        clips = [clip(thing) for _ in range(CLASS_CLIPS)]
        handler.answer(requests.Teach(f"thing {thing}", clips=clips))
    for n in range(SIGHTINGS):
        views, now = clip(CLASSES + random.integers(UNKNOWN_THINGS)), time.time()
        handler.inbox.put(requests.Sighting(f"s{n}", "made up", 0, 99, 100, now, now, True, views))
    handler.learner.store.close()


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(what, values, unit):
    low, middle, high = min(values), statistics.median(values), max(values)
    print(f"{what}: {middle:.2f} {unit} ({low:.2f} to {high:.2f})", flush=True)


def time_loads(browser, address):
    for tab, cards in (("inbox", ".group"), ("classes", ".class")):
        times = []
        for _ in range(7):
            page = browser.new_page()  # with an empty cache
            time.sleep(2)  # for the browser to start its processes
            page.goto(f"{address}&{tab}", wait_until="commit")
            page.wait_for_function(PICTURES_ARE_SHOWN, arg=cards, polling=20)
            times.append(page.evaluate("performance.now()") / 1000)
            page.close()
        report(f"{tab} shown, with its pictures", times, "s")


def time_labels(browser, address, client):
    page, learned, scored = browser.new_page(), [], []
    page.goto(address)
    for number in range(5):
        name_it(page.locator(".group").first, f"new {number}")
        learned.append(seconds(page.get_by_text(f"Taught new {number}").wait_for))
        scored.append(seconds(client.status))
    page.close()
    report("a label learned", learned, "s")
    report("the whole inbox scored again, after that", scored, "s")


def measure_page_cost(browser, address, client):
    """Compare each frame rate with a page open to the mean rate with no page, before and after."""

    def rate(wait=time.sleep):
        before, start = client.sources()[0].frames, time.perf_counter()
        wait(WINDOW_S)
        return (client.sources()[0].frames - before) / (time.perf_counter() - start)

    def send_again(window_s):
        with httpx.Client(headers={"Content-Type": "application/json"}, trust_env=False) as http:
            for url, body in asked:
                due = time.perf_counter() + window_s / len(asked)
                http.post(url, content=body).raise_for_status()
                time.sleep(max(0, due - time.perf_counter()))

    def record(request):
        if "/api/" in request.url:
            asked.append((request.url, request.post_data))

    closed, costs = [rate()], defaultdict(list)
    for _ in range(ROUNDS):
        page, asked = browser.new_page(), []
        page.goto(address)
        time.sleep(3)
        page.keyboard.press("Shift")
        page.on("request", record)
        rates = {"in use": rate(lambda window_s, page=page: page.wait_for_timeout(1000 * window_s))}
        page.remove_listener("request", record)
        time.sleep(IDLE_AFTER_S + 2 - WINDOW_S)
        rates["left open"] = rate()
        page.close()
        time.sleep(2)
        rates["in use, its requests alone"] = rate(send_again)
        closed.append(rate())
        for case, found in rates.items():
            costs[case].append(100 * (1 - found / statistics.fmean(closed[-2:])))
    report("with no page", closed, "frames a second")
    for case, found in costs.items():
        error = statistics.stdev(found) / ROUNDS**0.5
        print(f"a page {case} costs {statistics.fmean(found):.1f} ± {error:.1f} %", flush=True)


def measure(state, video, fps):
    client = Client(state.folder)
    run = ("run", "--source", video, "--fps", fps, "--state", state.folder, "--port", 0)
    with Owcl().serving(*run) as pipeline, chromium() as browser:
        eventually(client.latest)
        waiting = sum(len(group.sightings) for group in client.unknowns())
        print(f"\n{fps} frames a second, {waiting} sightings, {len(client.classes())} classes")
        time_loads(browser, pipeline.address)
        if fps == FPS:
            measure_page_cost(browser, pipeline.address, client)
            time_labels(browser, pipeline.address, client)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="owcl-bench-") as folder:
        fill(state := State(Path(folder, "state")), locate.bundle(DEFAULT_MODEL))
        # A new unknown object appears every 5 s.
        video = videos.moving(Path(folder, "video"), scene_frames=5 * FPS)
        for fps in (SLOW_FPS, FPS):
            measure(state, video, fps)
