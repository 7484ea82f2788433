"""The settings of the MQTT and ROS 2 bridges, from the options of `owcl run`."""

import importlib.util
import socket
from collections.abc import Sequence

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.protocol.ports import is_loopback
from owcl_stream.services.settings import Broker, MqttSettings, RosSettings
from owcl_stream.sources import naming
from owcl_stream.sources.ros import names as ros_names
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup


def bridges(
    state: State,
    name: str | None,
    sources: Sequence[SourceSpec],
    mqtt: str | None,
    mqtt_plaintext: bool,
    ros: list[str] | None,
) -> dict[str, object]:
    """The settings of each requested bridge, by its name."""
    settings: dict[str, object] = {}
    if not (mqtt or ros):
        return settings
    opened = [(spec, naming.open_even_if_absent(spec)) for spec in sources]
    names = naming.numbered([naming.name(*source) for source in opened])
    if mqtt:
        broker = _broker(mqtt, mqtt_plaintext)
        settings["mqtt"] = MqttSettings(str(state.folder), broker, _robot_name(state, name), names)
    if ros:
        identities = [naming.identity(*source) for source in opened]
        settings["ros"] = RosSettings(str(state.folder), _topics(ros, names, identities))
    return settings


def _broker(url: str, allow_plaintext: bool) -> Broker:
    if not importlib.util.find_spec("paho"):
        raise OwclError("--mqtt needs paho-mqtt", "install owcl-stream[mqtt]", "missing_dependency")
    broker = Broker.at(url)
    if broker.password and not (broker.tls or allow_plaintext or is_loopback(broker.host)):
        cause = f"the password for {broker} would cross the network unencrypted"
        raise OwclError(cause, "use mqtts://, or add --mqtt-plaintext")
    return broker


def _robot_name(state: State, name: str | None) -> str:
    if name is not None:
        return labels.robot(name)
    setup = read_setup(state.store)
    return setup.robot if setup else socket.gethostname()


def _topics(ros: list[str], names: list[str], identities: list[str]) -> dict[str, str]:
    """The output topic of each source, by the source's name."""
    ros_names.require_libraries("cyclonedds", "rosbags")
    ros_names.domain()
    if len(ros) not in (1, len(names)):
        cause = f"there are {len(ros)} --ros for {count(len(names), 'source')}"
        raise OwclError(cause, "give one for all, or one each")
    topics = [ros_names.topic(text) for text in ros]
    for topic in topics:
        if ros_names.SCHEME + topic in identities:
            raise OwclError(f"{topic} carries a source's images", "give --ros a topic of its own")
    return {name: topics[index % len(topics)] for index, name in enumerate(names)}
