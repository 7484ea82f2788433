"""The image messages in each kind of bag: ROS 1's own, ROS 2's folder or SQLite file, and MCAP."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import zstandard
from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_MAX_MESSAGE_BYTES = 2**30


@dataclass(frozen=True)
class Message:
    seconds: float  # since the bag's start
    type: str
    is_ros1: bool
    data: bytes

    def decode(self) -> Any:
        """Every release has the same two types, so a bag need not define them."""
        data = self.data
        if data.startswith(zstandard.FRAME_HEADER):  # only `metadata.yaml` says so otherwise
            data = zstandard.ZstdDecompressor().stream_reader(data).read(_MAX_MESSAGE_BYTES)
        if self.is_ros1:
            return _typestore(Stores.ROS1_NOETIC).deserialize_ros1(data, self.type)
        return _typestore(Stores.ROS2_HUMBLE).deserialize_cdr(data, self.type)


@dataclass(frozen=True)
class OpenBag:
    topics: set[str]  # those with images
    messages: Callable[[str], Iterator[Message]]  # of one topic


_typestore = cache(get_typestore)


@contextmanager
def opened(path: Path) -> Iterator[OpenBag]:
    with ExitStack() as stack:
        if path.suffix == ".zstd" and path.is_file():
            suffix = Path(path.stem).suffix
            unpacked = stack.enter_context(tempfile.NamedTemporaryFile(suffix=suffix))
            with zstandard.open(path) as packed:
                shutil.copyfileobj(packed, unpacked)
            unpacked.flush()
            path = Path(unpacked.name)
        if path.suffix == ".mcap" and path.is_file():  # rosbags takes only ROS 2's
            yield _from_mcap(stack.enter_context(path.open("rb")))
        elif path.suffix == ".bag" and path.is_file():
            yield _from_rosbags(stack.enter_context(rosbag1.Reader(path)))
        else:
            yield _from_rosbags(stack.enter_context(rosbag2.Reader(path)))


def _from_rosbags(reader: rosbag1.Reader | rosbag2.Reader) -> OpenBag:
    connections = [own for own in reader.connections if own.msgtype in _TYPES]

    def messages(topic: str) -> Iterator[Message]:
        chosen = [own for own in connections if _full_name(own.topic) == topic]
        for connection, time_ns, data in reader.messages(chosen):
            seconds, is_ros1 = (
                (time_ns - reader.start_time) / 1e9,
                isinstance(reader, rosbag1.Reader),
            )
            yield Message(seconds, connection.msgtype, is_ros1, bytes(data))

    return OpenBag({_full_name(own.topic) for own in connections}, messages)


def _from_mcap(file: IO[bytes]) -> OpenBag:
    reader = make_reader(file, validate_crcs=True)
    summary = reader.get_summary()
    if summary and summary.statistics and summary.channels and summary.schemas:
        start_ns = summary.statistics.message_start_time
        listed = {
            (own.topic, summary.schemas[own.schema_id].name)
            for own in summary.channels.values()
            if own.schema_id
        }
    else:
        start_ns, listed = 2**64, set()
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            start_ns = min(start_ns, message.log_time)
            listed.add((channel.topic, schema.name if schema else ""))
    names = {name for name, type in listed if _ros2_type(type) in _TYPES}

    def messages(topic: str) -> Iterator[Message]:
        chosen = [name for name in names if _full_name(name) == topic]
        has_index = bool(summary and summary.chunk_indexes)  # sorting without one reads it all
        for schema, channel, message in reader.iter_messages(chosen, log_time_order=has_index):
            if schema and (type := _ros2_type(schema.name)) in _TYPES:
                is_ros1 = channel.message_encoding == "ros1"
                yield Message((message.log_time - start_ns) / 1e9, type, is_ros1, message.data)

    return OpenBag(set(map(_full_name, names)), messages)


def _ros2_type(name: str) -> str:
    return name if "/msg/" in name else name.replace("/", "/msg/")


def _full_name(topic: str) -> str:
    """ROS 1 may record a name without its first slash."""
    return "/" + topic.removeprefix("/")
