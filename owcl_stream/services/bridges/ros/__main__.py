"""The ROS 2 bridge as a child of the supervisor."""

import threading
import time
from contextlib import suppress
from typing import Any

from cyclonedds.core import Policy
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct
from cyclonedds.pub import DataWriter
from cyclonedds.util import duration

from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import process
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.services.bridges.ros import messages
from owcl_stream.services.settings import RosSettings
from owcl_stream.sources.ros import dds, names, vision_msgs
from owcl_stream.storage.state import State

_DISCOVERY_S = 1.0  # a node misses what is written before DDS discovery has found it
_QUEUE_DEPTH = 1000  # messages that are kept for a slow node
_FLUSH_TIMEOUT_S = 2.0


def publish(settings: RosSettings, stopping: threading.Event) -> None:
    subscriber = Subscriber(State(settings.state).address("predictions"), "ros")
    participant, topics = dds.join(), set(settings.topics.values())
    verdicts = {name: _writer(participant, name, vision_msgs.Classification) for name in topics}
    objects = {
        name: _writer(participant, names.detections(name), vision_msgs.Detection2DArray)
        for name in topics
    }
    time.sleep(_DISCOVERY_S)
    for event in subscriber.events(stopping):
        if isinstance(event, Prediction):
            topic = settings.topics[event.source]
            verdicts[topic].write(messages.classification(event))
            if objects[topic].get_matched_subscriptions():  # serialising many objects is slow
                objects[topic].write(messages.detections(event))
    writers = [*verdicts.values(), *objects.values()]
    for writer in writers:
        with suppress(AttributeError):  # cyclonedds 11 raises this on a timeout
            writer.wait_for_acks(duration(seconds=_FLUSH_TIMEOUT_S / len(writers)))


def _writer(participant: DomainParticipant, name: str, kind: type[IdlStruct]) -> "DataWriter[Any]":
    qos = dds.qos(kind, _QUEUE_DEPTH, Policy.Reliability.Reliable(duration(seconds=1)))
    return DataWriter(participant, dds.topic(participant, name, kind), qos)


if __name__ == "__main__":
    process.run_child(publish, RosSettings)
