"""The pipeline's Prometheus metrics. `docs/monitoring.md` lists them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.examples import Status
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.storage.state import State

_LATENCY_BUCKETS_S = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_LEARNER_TIMEOUT_S = 2

_Series = Iterable[tuple[Mapping[str, str], float]]


class Metrics(Collector):
    def __init__(self, pipeline: Supervisor, state: State) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self._pipeline, self._state = pipeline, state
        self._latest: dict[str, Prediction] = {}  # by source
        self._predictions = Counter(
            "owcl_predictions", "Predictions.", ["source", "status"], registry=self.registry
        )
        self._latency = Histogram(
            "owcl_latency_seconds",
            "From reading a frame to its prediction.",
            ["source"],
            buckets=_LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        self.registry.register(self)

    def observe(self, prediction: Prediction) -> None:
        self._latest[prediction.source] = prediction
        self._predictions.labels(prediction.source, prediction.status).inc()
        self._latency.labels(prediction.source).observe(prediction.latency_ms / 1000)

    def collect(self) -> Iterator[Metric]:
        pipeline = self._pipeline
        beats = [({"source": beat.source}, beat) for beat in list(pipeline.heartbeats.values())]
        children = [({"process": child.name}, child) for child in pipeline.children]
        yield _gauge("healthy", "Whether /health passes.", [({}, not pipeline.problems())])
        flowing = ((tags, pipeline.is_flowing(beat.source)) for tags, beat in beats)
        yield _gauge("source_up", "Whether the source delivers frames.", flowing)
        yield _counter("dropped_frames", "Frames that were dropped.", _read(beats, "dropped"))
        unwritten = ((tags, pipeline.dropped_predictions(beat.source)) for tags, beat in beats)
        yield _counter("dropped_predictions", "Predictions missing from an output.", unwritten)
        unstored = _read(beats, "dropped_sightings")
        yield _counter("dropped_sightings", "Sightings missing from the inbox.", unstored)
        yield _counter("reused_frames", "Unchanged frames, not embedded.", _read(beats, "reused"))
        first = [beat for _, beat in beats[:1]]
        model = (({"provider": beat.provider, "precision": beat.precision}, 1) for beat in first)
        yield _gauge("model_info", "Where the model runs.", model)
        yield _gauge("head_version", "The head in use.", (({}, b.head_version) for b in first))
        yield _gauge("process_up", "Whether the process runs.", _read(children, "is_up"))
        yield _counter("restarts", "Restarts of the process.", _read(children, "restarts"))
        yield from self._object_metrics(beat.source for _, beat in beats)
        yield from self._learner_metrics()

    def _object_metrics(self, sources: Iterable[str]) -> Iterator[Metric]:
        flowing = filter(self._pipeline.is_flowing, sources)
        latest = list(filter(None, map(self._latest.get, flowing)))
        in_view = (
            (
                {"source": prediction.source, "status": status},
                sum(found.steady_status == status for found in prediction.objects),
            )
            for prediction in latest
            for status in get_args(Status)
        )
        yield _gauge("objects", "Objects in the latest frame.", in_view)
        omitted = (({"source": prediction.source}, prediction.omitted) for prediction in latest)
        yield _gauge("omitted_objects", "Further objects, past the limit.", omitted)

    def _learner_metrics(self) -> Iterator[Metric]:
        try:
            address, request = self._state.address("learner"), requests.GetStatus()
            status = sockets.ask(address, request, replies.LearnerStatus, _LEARNER_TIMEOUT_S)
        except OwclError:  # the other metrics must be served while the learner is down
            return
        yield _gauge("classes", "Classes taught.", [({}, status.classes)])
        yield _gauge("samples", "Samples of those classes.", [({}, status.samples)])
        yield _gauge("unknowns", "Groups that wait for a label.", [({}, status.unknowns)])
        yield _counter("evicted_sightings", "Dropped by a full inbox.", [({}, status.evicted)])
        yield _gauge("set_aside", "Samples this bundle cannot use.", [({}, status.set_aside)])
        if fleet := status.fleet:
            yield _gauge("fleet_up", "Whether the server is connected.", [({}, not fleet.error)])
            yield _gauge("fleet_unsent", "Lessons not yet on the server.", [({}, fleet.unsent)])
            yield _gauge("fleet_malformed", "Malformed records skipped.", [({}, fleet.malformed)])


def _read(items: Iterable[tuple[Mapping[str, str], object]], field: str) -> _Series:
    return ((labels, getattr(item, field)) for labels, item in items)


def _metric(kind: str, suffix: str, name: str, description: str, series: _Series) -> Metric:
    metric = Metric(f"owcl_{name}", description, kind)
    for labels, value in series:
        metric.add_sample(metric.name + suffix, dict(labels), value)
    return metric


_gauge, _counter = partial(_metric, "gauge", ""), partial(_metric, "counter", "_total")
