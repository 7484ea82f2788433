"""The options of `owcl run` that send its verdicts to MQTT and to ROS 2."""

import importlib.util
import socket
from collections.abc import Sequence
from typing import Annotated

import typer

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.protocol.ports import is_loopback
from owcl_stream.services.inference.feeds import Feed, Feeds
from owcl_stream.services.settings import Broker, MqttSettings, RosSettings
from owcl_stream.sources.ros import names
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup

MqttOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="OWCL_MQTT",
        help="Publish changes of verdict to this broker: mqtt:// or mqtts://, then "
        "USER:PASSWORD@HOST.",
    ),
]
PlaintextOption = Annotated[
    bool,
    typer.Option("--mqtt-plaintext", help="Allow a password to another machine without TLS."),
]
RosOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TOPIC",
        help="Publish each verdict on this ROS 2 topic: one for all sources, or one each.",
    ),
]


def bridges(
    state: State,
    name: str | None,
    sources: Sequence[SourceSpec],
    mqtt: str | None,
    mqtt_plaintext: bool,
    ros: list[str] | None,
) -> dict[str, object]:
    """The settings of the bridges that are asked for, by name."""
    chosen: dict[str, object] = {}
    if not (mqtt or ros):
        return chosen
    feeds = Feeds(sources, size=0).all
    folder, named = str(state.folder), [feed.name for feed in feeds]
    if mqtt:
        if not importlib.util.find_spec("paho"):
            raise OwclError("MQTT needs the library paho-mqtt; install owcl-stream[mqtt]")
        broker = Broker.at(mqtt)
        if broker.password and not (broker.tls or mqtt_plaintext or is_loopback(broker.host)):
            raise OwclError(
                f"the password for {broker} would cross the network unencrypted; use mqtts://, or "
                "add --mqtt-plaintext"
            )
        chosen["mqtt"] = MqttSettings(folder, broker, _robot(state, name), named)
    if ros:
        chosen["ros"] = RosSettings(folder, _topics(ros, feeds))
    return chosen


def _robot(state: State, name: str | None) -> str:
    if name is not None:
        return labels.robot(name)
    setup = read_setup(state.store)
    return setup.robot if setup else socket.gethostname()


def _topics(ros: list[str], sources: list[Feed]) -> dict[str, str]:
    names.require("cyclonedds", "rosbags")
    names.domain()
    if len(ros) not in (1, len(sources)):
        raise OwclError(
            f"there are {len(ros)} --ros for {count(len(sources), 'source')}; give one for all, "
            "or one each"
        )
    topics = [names.topic(one) for one in ros]
    for topic in topics:
        if any(source.identity == names.SCHEME + topic for source in sources):
            raise OwclError(f"{topic} carries a source's images; give --ros a topic of its own")
    return {source.name: topics[at % len(topics)] for at, source in enumerate(sources)}
