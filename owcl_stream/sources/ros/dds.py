"""ROS 2's messages and topics in their DDS form."""

import os
import threading
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, types
from cyclonedds.topic import Topic
from rosbags.typesys import Stores, get_typestore

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.ros import discovery, names, receive_buffer, user_config

PREFIX = "rt"  # of a ROS topic's name

# With `max` and no `min`, Cyclone DDS accepts a smaller buffer if the system has a lower limit.
_LARGE_BUFFER = (
    f'<Internal><SocketReceiveBufferSize max="{receive_buffer.WANTED_BYTES}B"/></Internal>'
)

_joining = threading.Lock()
_typestore = cache(get_typestore)


@dataclass
class Time(IdlStruct, typename="builtin_interfaces::msg::dds_::Time_"):
    sec: types.int32
    nanosec: types.uint32


@dataclass
class Header(IdlStruct, typename="std_msgs::msg::dds_::Header_"):
    stamp: Time
    frame_id: str


def _read(kind: str, data: bytes) -> Any:
    """Deserialise with rosbags, which does not copy the pixels. cyclonedds would build a list."""
    return _typestore(Stores.ROS2_HUMBLE).deserialize_cdr(data, f"sensor_msgs/msg/{kind}")


@dataclass
class Image(IdlStruct, typename="sensor_msgs::msg::dds_::Image_"):
    header: Header
    height: types.uint32
    width: types.uint32
    encoding: str
    is_bigendian: types.uint8
    step: types.uint32
    data: types.sequence[types.uint8]  # type: ignore[type-arg]

    deserialize = staticmethod(partial(_read, "Image"))


@dataclass
class CompressedImage(IdlStruct, typename="sensor_msgs::msg::dds_::CompressedImage_"):
    header: Header
    format: str
    data: types.sequence[types.uint8]  # type: ignore[type-arg]

    deserialize = staticmethod(partial(_read, "CompressedImage"))


# Since Iron, a node warns about every peer that does not announce these type hashes.
_HASHES = {
    "Image": "d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47",
    "CompressedImage": "15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a",
    "Classification": "f74db28d0eaef3afb78f48bf2161cd709a1383a0309d3454383b25be11345143",
    "Detection2DArray": "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
}


def join() -> DomainParticipant:
    """A new participant. The process's first one reads the configuration from the environment."""
    with _joining:
        original = os.getenv(user_config.VARIABLE, "")
        parts = discovery.configuration(), _LARGE_BUFFER, user_config.without_shared_memory()
        os.environ[user_config.VARIABLE] = ",".join(parts)  # a later setting takes precedence
        try:
            return DomainParticipant(names.domain())
        except DDSException:  # Cyclone DDS has printed why
            hint = "check the network, CYCLONEDDS_URI and ROS_STATIC_PEERS"
            if "socketreceivebuffersize" in user_config.text().lower():
                hint += ", and that net.core.rmem_max allows the buffer that is asked for there"
            raise OwclError("DDS cannot start", hint, "unavailable") from None
        finally:
            os.environ[user_config.VARIABLE] = original


def topic(participant: DomainParticipant, name: str, kind: type[IdlStruct]) -> "Topic[Any]":
    return Topic(participant, PREFIX + name, kind)


def qos(kind: type[IdlStruct], depth: int, *more: Any) -> Qos:
    return Qos(
        *more,
        Policy.Durability.Volatile,
        Policy.History.KeepLast(depth),
        Policy.DataRepresentation(use_cdrv0_representation=True),  # XCDR1, which all ROS 2 supports
        Policy.Userdata(f"typehash=RIHS01_{_HASHES[kind.__name__]};".encode()),
    )
