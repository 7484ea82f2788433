"""A client of a state's learner: by socket if a pipeline runs, and otherwise in this process."""

import threading
import time
from typing import cast

from filelock import Timeout

from owcl_stream.api.base import LearnerApi
from owcl_stream.domain.errors import Unanswered
from owcl_stream.protocol import codec, requests, sockets
from owcl_stream.protocol.sockets import Reply
from owcl_stream.services.learner import backgrounds
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.storage.state import State


class LocalClient(LearnerApi):
    """Holds the store's lock for one request at a time, so that other programs can write too."""

    def __init__(self, state: State, embedder: Embedder | None = None) -> None:
        self.state, self._embedder = state, embedder
        self._handler: RequestHandler | None = None
        self._thread_lock = threading.Lock()

    def send(self, request: requests.ToLearner, reply: type[Reply], timeout_s: float = 60) -> Reply:
        self.state.check_exists()
        deadline = time.monotonic() + timeout_s
        while not self.state.is_running():
            try:
                with self._thread_lock, self.state.store_lock().acquire(timeout=0.2):
                    return cast(Reply, self._answer(request))
            except Timeout:
                if time.monotonic() > deadline:
                    cause = f"another program is writing to {self.state.folder}"
                    raise Unanswered(cause, "try again when it has finished") from None
        return sockets.ask(self.state.address("learner"), request, reply, timeout_s)

    _ask = send

    def _answer(self, request: requests.ToLearner) -> object:
        checked = codec.decode_request(codec.encode(request), requests.ToLearner)
        self._handler = self._handler or RequestHandler(self.state)
        self._handler.embedder = self._embedder or self._handler.embedder
        reply = (handler := self._handler).answer(checked)
        while handler.unpainted and not getattr(request, "more", False):
            lesson, frames = handler.unpainted.popleft()
            handler.learn_backgrounds(lesson, backgrounds.painted(frames, handler.embedder))
        return reply
