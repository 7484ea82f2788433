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
from owcl_stream.protocol.sockets import Subscriber
from owcl_stream.services.bridges import subscription
from owcl_stream.services.settings import RosSettings
from owcl_stream.sources.ros import dds
from owcl_stream.storage.state import State

_DISCOVERY_S = 1.0  # a node misses what is written before it and the bridge have found each other
_DEPTH = 1000  # messages that are kept for a slow node
_FAREWELL_S = 2.0
_LATEST_NS = 2**31 * 10**9  # that a header holds


def publish(settings: RosSettings, stopping: threading.Event) -> None:
    subscriber = Subscriber(State(settings.state).address("predictions"), "ros")
    participant, kind = dds.join(), dds.Classification
    qos = dds.qos(kind, _DEPTH, Policy.Reliability.Reliable(duration(seconds=1)))
    writers = {
        name: DataWriter(participant, dds.topic(participant, name, kind), qos)
        for name in set(settings.topics.values())
    }
    time.sleep(_DISCOVERY_S)
    for event in subscription.events(subscriber, stopping):
        if isinstance(event, Prediction):
            writers[settings.topics[event.source]].write(classification(event))
    for writer in writers.values():
        with suppress(AttributeError):  # which is how cyclonedds 11 reports a timeout
            writer.wait_for_acks(duration(seconds=_FAREWELL_S / len(writers)))


def classification(one: Prediction) -> dds.Classification:
    """No class has an empty name, so that stands for an unknown thing."""
    stamp = one.stamp or Stamp(round(one.captured_at * 1e9), one.source)
    time_ns = stamp.time_ns if abs(stamp.time_ns) < _LATEST_NS else 0
    header = dds.Header(dds.Time(*divmod(time_ns, 10**9)), stamp.frame_id)
    score = (1 + math.tanh((one.score - one.threshold) / 2)) / 2  # ROS's are from 0 to 1
    results = [] if one.status == "ignored" else [dds.ObjectHypothesis(one.label or "", score)]
    return dds.Classification(header, results)  # type: ignore[arg-type]


if __name__ == "__main__":
    process.run_child(publish, RosSettings)
