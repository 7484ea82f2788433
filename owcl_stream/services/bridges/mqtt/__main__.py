"""The MQTT bridge as a child of the supervisor."""

import threading
import time

from owcl_stream.protocol import process
from owcl_stream.protocol.publishing import Subscriber
from owcl_stream.services.bridges.mqtt.class_list import ClassListReader
from owcl_stream.services.bridges.mqtt.connection import MqttConnection
from owcl_stream.services.bridges.mqtt.topics import MqttTopics
from owcl_stream.services.settings import MqttSettings
from owcl_stream.storage.state import State


def publish(settings: MqttSettings, stopping: threading.Event) -> None:
    state = State(settings.state)
    subscriber = Subscriber(state.address("predictions"), "mqtt")
    class_list = ClassListReader(state.address("learner"))
    topics = MqttTopics(settings.robot, settings.sources, settings.zones)
    connection = MqttConnection(settings.broker, topics)
    for event in subscriber.events(stopping):
        connection.publish(topics.update(event, time.monotonic()))
        if classes := class_list.poll(event.head_version if event else None):
            connection.publish(topics.set_classes(*classes))
    class_list.close()
    connection.close()


if __name__ == "__main__":
    process.run_child(publish, MqttSettings)
