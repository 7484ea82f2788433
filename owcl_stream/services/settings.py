"""What the supervisor tells each process."""

import re
from urllib.parse import unquote

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.keys import Keys
from owcl_stream.runtime.selection import Device
from owcl_stream.sources.spec import SourceSpec


class LearnerSettings(msgspec.Struct, frozen=True):
    state: str
    device: Device


class InferenceSettings(msgspec.Struct, frozen=True):
    state: str
    bundle: str
    device: Device
    sources: list[SourceSpec]
    awaited: list[str] = []  # bridges that must hear the first prediction


class ConsoleSettings(msgspec.Struct):
    state: str
    listener: int  # a listening socket, which outlasts the process, so that the address does
    token: str


class GatewaySettings(msgspec.Struct, frozen=True):
    state: str
    listen: str  # HOST:PORT
    keys: Keys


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


# The host follows the last @, so a password may hold any sign as it is.
_URL = re.compile(
    r"mqtt(?P<tls>s?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.-]{1,253}|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?/?",
    re.IGNORECASE,
)


class Broker(msgspec.Struct, frozen=True):
    host: str
    port: int
    tls: bool
    user: str | None
    password: str | None

    @classmethod
    def at(cls, url: str) -> "Broker":
        """The error repeats no part of the address, as any part of a wrong one may be secret."""
        match = _URL.fullmatch(url.strip()) if url.strip().isprintable() else None
        if not match or not 0 < int(match["port"] or 1) < 2**16:
            raise OwclError(
                "the MQTT address is malformed; write it as mqtt://HOST, or in full as "
                "mqtt[s]://USER:PASSWORD@HOST:PORT"
            )
        tls = bool(match["tls"])
        user, password = (part and unquote(part) for part in match.group("user", "password"))
        port = int(match["port"] or (8883 if tls else 1883))
        return cls(match["host"].strip("[]"), port, tls, user, password)

    def __repr__(self) -> str:
        return f"the MQTT broker at {self.host}, port {self.port}"


class MqttSettings(msgspec.Struct, frozen=True):
    state: str
    broker: Broker
    robot: str
    sources: list[str]
