"""Cameras whose previews the test sets exactly. They stand in for inference."""

import time

import msgspec

from owcl_stream.domain.events import Heartbeat, Prediction
from owcl_stream.protocol import replies
from owcl_stream.sources import images
from tests.things import scene


class StagedCameras:
    """Every source shows the same `preview` and `prediction`, which are JSON."""

    def __init__(self, page, *sources):
        self.page, self._sources, self._is_silent = page, sources, False
        verdict = (None, True, "unknown", None, 0.0, 0.5, "s", None, "unknown")
        prediction = Prediction(
            sources[0], 1, *verdict, 0, False, time.time(), 40.0, None, width=400, height=300
        )
        image = images.encode(scene({"red": (60, 60), "blue": (250, 150)}))
        self.preview = msgspec.to_builtins(replies.Preview((0, 0, 1, 1), image, prediction, 0.0))
        self.prediction = self.preview["prediction"]
        page.route("**/api/sources", lambda route: self._reply(route, self._statuses()))
        page.route("**/api/preview", lambda route: self._reply(route, self.preview))
        page.reload()

    def judge(self, label):
        status, score = ("known", 0.86) if label else ("unknown", 0.1)
        self.prediction |= {"label": label, "status": status, "nearest": label, "score": score}
        self.prediction |= {"steady_label": label, "steady_status": status}

    def fall_silent(self):
        self._is_silent = True

    def _reply(self, route, reply):
        if not self._is_silent:
            route.fulfill(json=reply)

    def _statuses(self):
        def status(source):
            heartbeat = Heartbeat(source, "running", 1, 0, 0, 0, 8.0, {}, "cpu", "int8", 0, None)
            fields = {"heartbeat": msgspec.to_builtins(heartbeat), "latest": self.prediction}
            return fields | {"age_s": 0}

        return {"sources": list(map(status, self._sources))}
