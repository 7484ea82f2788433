"""The real learner and web server in the test's own process, with made-up sightings."""

import itertools
import socket
import threading
import time
import zlib
from contextlib import contextmanager

import numpy as np

from owcl_stream.api.local_client import LocalClient
from owcl_stream.protocol import requests
from owcl_stream.services.console.server import serve
from owcl_stream.services.learner import binding
from owcl_stream.services.settings import ConsoleSettings
from owcl_stream.sources import images
from owcl_stream.storage.state import State
from tests.command import eventually
from tests.things import COLOURS, scene, view
from tests.tiny import WIDTH

TOKEN = "a-token-for-the-tests"


class StagedRobot(LocalClient):
    def __init__(self, state):
        super().__init__(state)
        self._numbers = itertools.count()
        self.status()

    def views(self, thing, count):
        """New views of a thing. Things with different names are unrelated."""
        seed = zlib.crc32(thing.encode())
        centre = np.random.default_rng(seed).normal(size=WIDTH)
        colour = list(COLOURS)[seed % len(COLOURS)]
        return [
            requests.View(
                (centre + np.random.default_rng([seed, n]).normal(0, 0.2, WIDTH)).tolist(),
                images.encode(view(colour, n)),
            )
            for n in itertools.islice(self._numbers, count)
        ]

    def embedded(self, image):
        """A picture's views, from the bundle's own encoder."""
        (clip,) = self._handler.embedder.embed_pictures([images.encode(image)]).clips
        return clip

    def see(self, thing, frames=10, views=None, id=None, **fields):
        """Report a sighting, and return its id. In the inbox, those with more frames come first."""
        id, now = id or requests.new_id(), time.time()
        views = views or self.views(thing, 3)
        with self._thread_lock, self.state.store_lock():
            self._handler.put(
                requests.Sighting(id, thing, 0, frames, frames, now, now, True, views, **fields)
            )
        return id

    def see_named(self, thing, label, confidence=0.95, **fields):
        """Report a sighting that the robot has named, with a scene."""
        verdict = {"status": "known", "label": label, "confidence": confidence}
        where = {"scene": images.encode(scene({"red": (100, 60)})), "box": (0.25, 0.2, 0.41, 0.41)}
        return self.see(thing, needs_a_label=False, **verdict, **where, **fields)

    def see_in_order(self, *things):
        return [self.see(thing, frames=1000 - 10 * n) for n, thing in enumerate(things)]

    def learn(self, label, thing=None, count=6):
        request = requests.Teach(label, clips=[self.views(thing or label, count)])
        return self.send(request, object)

    def views_of(self, sighting):
        (found,) = (s for group in self.unknowns() for s in group.sightings if s.id == sighting)
        return set(found.views)

    def taught(self, label):
        return {sample.id for sample in self.samples(label)}

    def samples_in(self, lesson):
        with self._thread_lock:
            return set(self._handler.learner.label_state.by_id[lesson].taught)

    def summaries(self):
        return [lesson.summary for lesson in self.history()]


@contextmanager
def robot(folder, bundle):
    binding.bind(state := State(folder), bundle)
    robot, stopping = StagedRobot(state), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        robot.address = f"http://127.0.0.1:{listener.getsockname()[1]}/#token={TOKEN}"
        settings = ConsoleSettings(str(folder), listener.fileno(), TOKEN)
        server = threading.Thread(target=serve, args=(settings, stopping, robot.send))
        server.start()
        try:
            yield robot
        finally:
            stopping.set()
            server.join()


def settle(page):
    """Wait for as long as the page refuses presses, as an operator who looks first does."""
    page.wait_for_function("() => !document.querySelector('[aria-disabled=true]')", polling=50)


class Delay:
    """Holds back a page's requests of one type, as a slow network does."""

    def __init__(self, page, type):
        self._page, self._pattern, self._routes = page, f"**/api/{type}", []
        page.route(self._pattern, lambda route: self._routes.append(route))

    def next(self):
        eventually(lambda: self._page.evaluate("true") and self._routes)
        return self._routes.pop(0)

    def end(self):
        self.next().continue_()
        while self._routes:
            self._routes.pop(0).continue_()
        self._page.unroute(self._pattern)
