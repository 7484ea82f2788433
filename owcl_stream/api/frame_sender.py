"""Sending a program's own frames to the pipeline that it runs."""

import itertools
import threading

import zmq

from owcl_stream.api.input_image import InputImage
from owcl_stream.api.supervisor_thread import SupervisorThread
from owcl_stream.domain.errors import OwclError, Unanswered
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol.sockets import open_socket
from owcl_stream.sources import pushed
from owcl_stream.sources.gain import AutoGain


class FrameSender:
    """One stream. It is thread-safe, and no frame displaces one that `classify` waits for."""

    def __init__(self, name: str, address: str) -> None:
        self._name, self._lock, self._numbers = name, threading.Lock(), itertools.count()
        self.gain = AutoGain()
        self._socket = open_socket(zmq.PUSH, limits={zmq.CONFLATE: 1})  # it queues only the newest
        self._socket.connect(address)

    def push(self, picture: InputImage) -> None:
        with self._lock:
            self._send(picture, frame_id="", still=False)

    def classify(
        self, picture: InputImage, thread: SupervisorThread, timeout_s: float
    ) -> Prediction:
        with self._lock:
            self._send(picture, frame_id := str(next(self._numbers)), still=True)
            if prediction := thread.prediction_of(self._name, frame_id, timeout_s):
                return prediction
        raise Unanswered(f"the frame got no prediction in {timeout_s:g} s", "see `owcl status`")

    def close(self) -> None:
        with self._lock:
            self._socket.close()

    def _send(self, picture: InputImage, frame_id: str, still: bool) -> None:
        if self._socket.closed:
            raise OwclError("the pipeline has been closed", code="unavailable")
        self._socket.send(pushed.encode(picture.pixels, picture.boxes, frame_id, still))
