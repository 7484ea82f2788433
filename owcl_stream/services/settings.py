"""The settings that the supervisor sends to each process."""

from contextlib import suppress

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.examples import Mode
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.runtime.selection import Device
from owcl_stream.sources import logins
from owcl_stream.sources.spec import SourceSpec


class LearnerSettings(msgspec.Struct, frozen=True):
    state: str
    device: Device


class InferenceSettings(msgspec.Struct, frozen=True):
    state: str
    bundle: str
    device: Device
    sources: list[SourceSpec]
    awaited: list[str] = []  # bridges that must receive the first prediction
    mode: Mode = "centre"
    save: str | None = None  # the video file of `run --save`
    records: bool = True  # whether to report the sightings that need no label too


class ConsoleSettings(msgspec.Struct):
    state: str
    listener: int  # the supervisor's listening socket, so that a restart keeps the address
    token: str


class GatewaySettings(msgspec.Struct, frozen=True):
    state: str
    listen: str  # HOST:PORT
    keys: KeyPaths


class FleetSettings(msgspec.Struct, frozen=True):
    state: str
    server: str  # with no user or password in it
    user: str | None = None  # a token, if there is no password
    password: str | None = None
    credentials: str | None = None  # the text of a .creds file
    authority: str | None = None  # a file with the certificates to trust


class RosSettings(msgspec.Struct, frozen=True):
    state: str
    topics: dict[str, str]  # by source


class Broker(msgspec.Struct, frozen=True):
    host: str
    port: int
    tls: bool
    user: str | None
    password: str | None

    @classmethod
    def at(cls, url: str) -> "Broker":
        """Parse a URL. The error quotes no part of it, because any part may be a secret."""
        with suppress(OwclError, UnicodeError):
            login = logins.parse(url)
            login.host.encode("idna")  # paho does not catch this error, as it does others
            if login.scheme in ("mqtt", "mqtts") and not login.path:
                tls = login.scheme == "mqtts"
                port = login.port or (8883 if tls else 1883)
                return cls(login.host, port, tls, login.user, login.password)
        hint = "write it as mqtt://HOST, or in full as mqtt[s]://USER:PASSWORD@HOST:PORT"
        raise OwclError("the MQTT address is malformed", hint)

    def __repr__(self) -> str:
        return f"the MQTT broker at {self.host}, port {self.port}"


class MqttSettings(msgspec.Struct, frozen=True):
    state: str
    broker: Broker
    robot: str
    sources: list[str]
    zones: dict[str, list[str]] = {}  # by source
