"""Robots with no pipeline and no server, which a test carries lessons between."""

import itertools

from owcl_stream.api.local_client import LocalClient
from owcl_stream.domain.lessons import Lesson
from owcl_stream.protocol import records, replies, requests
from owcl_stream.services.learner import binding
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from tests.learner.test_properties import SAMPLES

ROWS = [one.embedding for one in SAMPLES.values()]


class Robot(LocalClient):
    def __init__(self, folder, bundle, name):
        binding.bind(state := State(folder), bundle, name=name)
        super().__init__(state)
        self.head = lambda: head_file.read(state.head)

    def lessons(self):
        return self.send(requests.GetLog(), replies.Log).lessons

    def shared(self):
        taught = (records.decode(one, Lesson).action for one in self.lessons())
        ids = {*SAMPLES, *(id for action in taught for id in getattr(action, "samples", ()))}
        return self.send(requests.GetSamples(sorted(ids)), replies.Shared).samples

    def receive(self, lessons=(), samples=()):
        return self.send(requests.Receive(list(lessons), list(samples)), replies.Received)

    def holds(self):
        return {one.name: one.samples for one in self.classes()}


def meet(*robots):
    for _ in range(2):  # a sample that is taught again after a purge follows its lesson
        for one, other in itertools.permutations(robots, 2):
            one.receive(other.lessons(), other.shared())
