"""`kill -9` of the learner, or of everything, at random moments while lessons arrive."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np

from owcl_stream import OwclError
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.services.learner.learner import Learner
from owcl_stream.storage import head_file
from owcl_stream.storage.state import State
from tests.command import eventually, processes
from tests.tiny import WIDTH

_CLASSES, _SAMPLES = 5, 2  # classes in total, and samples per lesson


class Teacher(threading.Thread):
    """Sends one lesson after another, each until it is acknowledged."""

    def __init__(self, state):
        super().__init__(daemon=True)
        self.acknowledged, self.resent, self.refusals = [], 0, []
        self.stopping, self._address = threading.Event(), State(state).address("learner")

    def run(self):
        for number in itertools.takewhile(lambda _: not self.stopping.is_set(), itertools.count()):
            rows = np.random.default_rng(number).normal(size=(_SAMPLES, WIDTH)).tolist()
            lesson = requests.Teach(f"c{number % _CLASSES}", id=f"n{number}", embeddings=rows)
            while not self._is_answered(lesson):
                self.resent += 1

    def _is_answered(self, lesson):
        try:
            self.acknowledged.append(sockets.ask(self._address, lesson, replies.Learned, 2).lesson)
        except OwclError as error:
            if error.code == "timeout":
                return False
            self.refusals.append(error)
        return True

    def wait_for_next_lesson(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > before, timeout_s=120)


def survive(owcl, camera, client, state, rounds, seed=0):
    """Half the rounds kill the learner, and the others every process. Return the counts."""
    generator, teacher, kills = random.Random(seed), Teacher(state), Counter()
    run = ["run", "--source", camera.address, "--no-console"]
    teacher.start()
    for _ in range(rounds // 2):
        with owcl.running(*run) as supervisor:
            for target in ("learner", "everything"):
                teacher.wait_for_next_lesson()
                children = processes(supervisor)
                everything = [supervisor.pid, *children.values()]
                time.sleep(generator.uniform(0, 0.6))
                for pid in [children["learner"]] if target == "learner" else everything:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                kills[target] += 1
                time.sleep(0.1)  # so that a reply in transit arrives
    with owcl.running(*run):
        teacher.wait_for_next_lesson()
        teacher.stopping.set()
        teacher.join()
        assert not teacher.refusals
        assert [lesson.id for lesson in client.history()] == teacher.acknowledged
        status, lessons = client.status(), len(teacher.acknowledged)
        assert (status.samples, status.head_version) == (_SAMPLES * lessons, lessons)
        eventually(lambda: client.latest().head_version == lessons)
    _check_store_and_head(State(state))
    return {**kills, "lessons": lessons, "sent again": teacher.resent}


def _check_store_and_head(state):
    served = head_file.read(state.head)
    state.head.unlink()
    with closing((rebuilt := Learner(state)).store) as store:
        assert store.run("PRAGMA integrity_check") == [("ok",)]
    assert served.names == rebuilt.head.names
    np.testing.assert_allclose(served.weights, rebuilt.head.weights, atol=1e-6)
