"""The way to a state's learner: its socket while a pipeline runs, and otherwise its code."""

import threading
import time
from typing import cast

from filelock import Timeout

from owcl_stream.errors import Unanswered
from owcl_stream.learner.batches import Embedder
from owcl_stream.learner.desk import Desk
from owcl_stream.state import State
from owcl_stream.wire import codec, requests, sockets
from owcl_stream.wire.sockets import Reply
from owcl_stream.wire.teacher import Teacher


class Link(Teacher):
    """Holds the store's lock for one request at a time, so that it shuts nobody out."""

    def __init__(self, state: State, embedder: Embedder | None = None) -> None:
        self.state, self._embedder = state, embedder
        self._desk: Desk | None = None
        self._one_thread = threading.Lock()

    def send(self, request: requests.ToLearner, reply: type[Reply], timeout_s: float = 60) -> Reply:
        self.state.check_exists()
        deadline = time.monotonic() + timeout_s
        while not self.state.is_running():
            try:
                with self._one_thread, self.state.store_lock().acquire(timeout=0.2):
                    return cast(Reply, self._answer(request))
            except Timeout:
                if time.monotonic() > deadline:
                    raise Unanswered(
                        f"another program is writing {self.state.folder}; wait"
                    ) from None
        return sockets.ask(self.state.address("learner"), request, reply, timeout_s)

    _ask = send

    def _answer(self, request: requests.ToLearner) -> object:
        checked = codec.decode_request(codec.encode(request), requests.ToLearner)
        self._desk = self._desk or Desk(self.state)
        self._desk.embedder = self._embedder or self._desk.embedder
        return self._desk.answer(checked)
