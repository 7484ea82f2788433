"""The settings of the bridges (MQTT, ROS 2, gateway and fleet), from the options of `owcl run`."""

import importlib.util
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.words import count
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.protocol.ports import is_loopback
from owcl_stream.services.bridges.fleet import credentials as credentials_file
from owcl_stream.services.settings import (
    Broker,
    FleetSettings,
    GatewaySettings,
    MqttSettings,
    RosSettings,
)
from owcl_stream.sources import logins, naming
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
        broker, robot = _broker(mqtt, mqtt_plaintext), _robot_name(state, name)
        zones = {source: list(spec.zones) for source, spec in zip(names, sources, strict=True)}
        settings["mqtt"] = MqttSettings(str(state.folder), broker, robot, names, zones)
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
    detections = [ros_names.detections(topic) for topic in topics]
    for topic in topics + detections:
        if topic in topics and topic in detections:
            cause = f"{topic} would carry both verdicts and detections"
            raise OwclError(cause, "give --ros another topic")
        if ros_names.SCHEME + topic in identities:
            raise OwclError(f"{topic} carries a source's images", "give --ros a topic of its own")
    return {name: topics[index % len(topics)] for index, name in enumerate(names)}


def gateway(state: State, listen: str | None, paths: KeyPaths | None) -> dict[str, GatewaySettings]:
    """The settings of the gateway bridge, if `--listen` is given."""
    if not (listen and paths):
        return {}
    return {"gateway": GatewaySettings(str(state.folder), listen, paths)}


def fleet(
    state: State, url: str | None, credentials: Path | None, authority: Path | None, plaintext: bool
) -> dict[str, FleetSettings]:
    """Check the options without contacting the server, which may be unreachable for now."""
    if not url:
        if credentials or authority or plaintext:
            cause = "--fleet-creds, --fleet-ca and --fleet-plaintext need a server"
            raise OwclError(cause, "add --fleet")
        return {}
    if not all(map(importlib.util.find_spec, ("nats", "nkeys"))):
        raise OwclError("--fleet needs nats-py", "install owcl-stream[fleet]", "missing_dependency")
    login = _parse_fleet_url(url)
    asks_for_tls = login.scheme == "tls" or authority is not None
    if plaintext and asks_for_tls:
        raise OwclError("--fleet-plaintext contradicts tls:// and --fleet-ca", "leave it out")
    # With tls://, the client sends nothing, not even the password, before the handshake.
    scheme = "tls" if asks_for_tls or not (plaintext or is_loopback(login.host)) else "nats"
    host = f"[{login.host}]" if ":" in login.host else login.host
    settings = FleetSettings(
        str(state.folder),
        f"{scheme}://{host}:{login.port or 4222}",
        login.user,
        login.password,
        credentials_file.read(credentials.expanduser()) if credentials else None,
        _check_certificates(authority.expanduser()) if authority else None,
    )
    return {"fleet": settings}


def _parse_fleet_url(url: str) -> logins.Login:
    encoded = logins.encoded(url.strip())  # refuses an ambiguous @, with its own hint
    with suppress(OwclError):
        if (login := logins.parse(encoded)).scheme in ("nats", "tls") and not login.path:
            return login
    hint = "--fleet takes nats://[USER:PASSWORD@]HOST[:PORT], or the same with tls://"
    raise OwclError("the fleet's address is malformed", hint)


def _check_certificates(path: Path) -> str:
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else reason(error)
        raise OwclError(f"--fleet-ca {path}: {cause}", "give a PEM file") from None
    return str(path.absolute())
