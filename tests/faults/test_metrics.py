import time

from owcl_stream.domain.events import Heartbeat
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.services.supervisor import metrics
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.storage.state import State
from tests.predictions import found, frame


def test_the_metrics_count_the_objects_in_view_while_frames_arrive(state, monkeypatch):
    def objects():
        value, cam = observed.registry.get_sample_value, {"source": "cam"}
        in_view = [value("owcl_objects", cam | {"status": s}) for s in ("known", "unknown")]
        return [*in_view, value("owcl_omitted_objects", cam)]

    monkeypatch.setattr(metrics, "_LEARNER_TIMEOUT_S", 0)
    (place := State(state)).create()
    subscriber = Subscriber(place.address("predictions"))
    supervisor = Supervisor([], subscriber)
    beat = Heartbeat("cam", "running", 0, 0, 0, 0, 0.0, {}, "cpu", "fp32", 1, None)
    supervisor.heartbeats["cam"], supervisor.last_prediction_at["cam"] = beat, time.monotonic()
    observed = metrics.Metrics(supervisor, place)

    observed.observe(frame(found("a", "mug"), found("b", "cup"), found("c"), omitted=7))
    assert objects() == [2, 1, 7]
    observed.observe(frame())
    assert objects() == [0, 0, 0]
    empty = {"source": "cam", "status": "empty"}
    assert observed.registry.get_sample_value("owcl_predictions_total", empty) == 1
    supervisor.last_prediction_at["cam"] -= 11
    assert objects() == [None, None, None]
    subscriber.close()
