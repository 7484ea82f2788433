"""The ROS 2 bridge as a child of the supervisor."""

import math
import threading
import time
from contextlib import suppress

from cyclonedds.core import Policy
from cyclonedds.pub import DataWriter
from cyclonedds.util import duration

from owcl_stream.domain.events import Prediction, Stamp
from owcl_stream.protocol import process
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.services.settings import RosSettings
from owcl_stream.sources.ros import dds
from owcl_stream.storage.state import State

_DISCOVERY_S = 1.0  # a node misses what is written before DDS discovery has found it
_QUEUE_DEPTH = 1000  # messages that are kept for a slow node
_FLUSH_TIMEOUT_S = 2.0
_MAX_TIME_NS = 2**31 * 10**9  # the limit of a ROS header


def publish(settings: RosSettings, stopping: threading.Event) -> None:
    subscriber = Subscriber(State(settings.state).address("predictions"), "ros")
    participant, kind = dds.join(), dds.Classification
    qos = dds.qos(kind, _QUEUE_DEPTH, Policy.Reliability.Reliable(duration(seconds=1)))
    writers = {
        name: DataWriter(participant, dds.topic(participant, name, kind), qos)
        for name in set(settings.topics.values())
    }
    time.sleep(_DISCOVERY_S)
    for event in subscriber.events(stopping):
        if isinstance(event, Prediction):
            writers[settings.topics[event.source]].write(classification(event))
    for writer in writers.values():
        with suppress(AttributeError):  # cyclonedds 11 raises this on a timeout
            writer.wait_for_acks(duration(seconds=_FLUSH_TIMEOUT_S / len(writers)))


def classification(prediction: Prediction) -> dds.Classification:
    """Convert a prediction. An empty class id means unknown, as no class has an empty name."""
    stamp = prediction.stamp or Stamp(round(prediction.captured_at * 1e9), prediction.source)
    time_ns = stamp.time_ns if abs(stamp.time_ns) < _MAX_TIME_NS else 0
    header = dds.Header(dds.Time(*divmod(time_ns, 10**9)), stamp.frame_id)
    score = (1 + math.tanh((prediction.score - prediction.threshold) / 2)) / 2  # from 0 to 1
    hypothesis = dds.ObjectHypothesis(prediction.label or "", score)
    results = [] if prediction.status == "ignored" else [hypothesis]
    return dds.Classification(header, results)  # type: ignore[arg-type]


if __name__ == "__main__":
    process.run_child(publish, RosSettings)
