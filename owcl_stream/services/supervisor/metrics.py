"""The pipeline's figures, as Prometheus takes them. `docs/monitoring.md` lists them."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.services.supervisor import health
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.storage.state import State

_LATENCIES_S = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)
_LEARNER_TIMEOUT_S = 2

_Series = Iterable[tuple[Mapping[str, str], float]]


class Metrics(Collector):
    def __init__(self, pipeline: Supervisor, state: State) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self._pipeline, self._state = pipeline, state
        self._predictions = Counter(
            "owcl_predictions", "Predictions.", ["source", "status"], registry=self.registry
        )
        self._latency = Histogram(
            "owcl_latency_seconds",
            "From reading a frame to its prediction.",
            ["source"],
            buckets=_LATENCIES_S,
            registry=self.registry,
        )
        self.registry.register(self)

    def note(self, prediction: Prediction) -> None:
        self._predictions.labels(prediction.source, prediction.status).inc()
        self._latency.labels(prediction.source).observe(prediction.latency_ms / 1000)

    def collect(self) -> Iterator[Metric]:
        pipeline = self._pipeline
        beats = [({"source": one.source}, one) for one in list(pipeline.heartbeats.values())]
        children = [({"process": one.name}, one) for one in pipeline.children]
        model = [({"provider": b.provider, "precision": b.precision}, b) for _, b in beats[:1]]
        flowing = ((at, health.is_flowing(pipeline, one.source)) for at, one in beats)
        yield _gauge("healthy", "Whether /health passes.", [({}, not health.problems(pipeline))])
        yield _gauge("source_up", "Whether its frames flow.", flowing)
        yield _counter("dropped_frames", "Frames dropped.", ((at, b.dropped) for at, b in beats))
        unwritten = ((at, pipeline.dropped_predictions(beat.source)) for at, beat in beats)
        yield _counter("dropped_predictions", "Predictions that an output lacks.", unwritten)
        unstored = ((at, beat.dropped_sightings) for at, beat in beats)
        yield _counter("dropped_sightings", "Sightings that the inbox lacks.", unstored)
        yield _counter("reused_frames", "Still frames.", ((at, b.reused) for at, b in beats))
        yield _gauge("model_info", "Where the model runs.", ((at, 1) for at, _ in model))
        yield _gauge("head_version", "The head in use.", (({}, b.head_version) for _, b in model))
        yield _gauge("process_up", "Whether it runs.", ((at, one.is_up) for at, one in children))
        yield _counter("restarts", "Restarts.", ((at, one.restarts) for at, one in children))
        yield from self._learnt()

    def _learnt(self) -> Iterator[Metric]:
        try:
            address, request = self._state.address("learner"), requests.GetStatus()
            known = sockets.ask(address, request, replies.LearnerStatus, _LEARNER_TIMEOUT_S)
        except OwclError:  # the rest is wanted all the more
            return
        yield _gauge("classes", "Classes taught.", [({}, known.classes)])
        yield _gauge("samples", "Samples of those classes.", [({}, known.samples)])
        yield _gauge("unknowns", "Groups that wait for a label.", [({}, known.unknowns)])
        yield _counter("evicted_sightings", "Dropped by a full inbox.", [({}, known.evicted)])
        yield _gauge("set_aside", "Samples that cannot count here.", [({}, known.set_aside)])
        if fleet := known.fleet:
            yield _gauge("fleet_up", "Whether it is connected.", [({}, not fleet.error)])
            yield _gauge("fleet_unsent", "Lessons that the server lacks.", [({}, fleet.unsent)])
            yield _gauge("fleet_malformed", "Messages set aside.", [({}, fleet.malformed)])


def _gauge(name: str, meaning: str, series: _Series) -> Metric:
    return _filled(Metric(f"owcl_{name}", meaning, "gauge"), "", series)


def _counter(name: str, meaning: str, series: _Series) -> Metric:
    return _filled(Metric(f"owcl_{name}", meaning, "counter"), "_total", series)


def _filled(metric: Metric, suffix: str, series: _Series) -> Metric:
    for labels, value in series:
        metric.add_sample(metric.name + suffix, dict(labels), value)
    return metric
