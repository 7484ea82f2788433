"""The images of one topic in a ROS 1 bag, a ROS 2 bag or an MCAP file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_typestore

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import Damaged, Frame, printable, require_path
from owcl_stream.sources.ros.images import ImageDecoder

_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

_Reader = rosbag1.Reader | rosbag2.Reader


class Bag:
    def __init__(self, path: Path, topic: str | None) -> None:
        self._path, self._file = path, printable(path)
        self.name = f"{self._file}:{printable(topic)}" if topic else self._file
        require_path(path)
        with self._open() as reader:
            topics = sorted(_image_topics(reader))
        if not topics:
            raise OwclError(f"{self._file} holds no Image or CompressedImage", "check the path")
        if topic not in topics and (topic or topics[1:]):
            fault = f"no images on {topic!r}" if topic else "several image topics"
            hint = f"write {self._file}:TOPIC, with one of {', '.join(topics)}"
            raise OwclError(f"{self._file} has {fault}", hint)
        self._topic = topic or topics[0]

    def frames(self) -> Iterator[Frame | Damaged]:
        decoder = ImageDecoder(self.name)
        try:
            with self._open() as reader:
                # Every release has the same two types, so a bag need not define them.
                if isinstance(reader, rosbag1.Reader):
                    decode = get_typestore(Stores.ROS1_NOETIC).deserialize_ros1
                else:
                    decode = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
                connections = _image_topics(reader)[self._topic]
                for connection, time_ns, data in reader.messages(connections):
                    seconds = (time_ns - reader.start_time) / 1e9
                    yield from decoder.frames(partial(decode, data, connection.msgtype), seconds)
        except OwclError as error:
            yield Damaged(str(error))

    @contextmanager
    def _open(self) -> Iterator[_Reader]:
        is_ros1 = self._path.suffix == ".bag" and self._path.is_file()
        try:
            with (rosbag1.Reader if is_ros1 else rosbag2.Reader)(self._path) as reader:
                yield reader
        except Exception as error:  # readers raise all kinds of exception on damaged data
            command = "`rosbag reindex`" if is_ros1 else "`ros2 bag reindex` or `mcap recover`"
            cause = f"{self._file} cannot be read: {reason(error)}"
            raise OwclError(cause, f"if it was cut short, try {command}", "damaged") from None


def _image_topics(reader: _Reader) -> dict[str, list[Connection]]:
    """The image connections, by topic. ROS 1 may record a name without its first slash."""
    topics: dict[str, list[Connection]] = {}
    for connection in reader.connections:
        if connection.msgtype in _TYPES:
            topics.setdefault("/" + connection.topic.removeprefix("/"), []).append(connection)
    return topics
