"""The images of one topic in a ROS 1 bag, a ROS 2 bag or an MCAP file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import Damaged, Frame, printable, require_path
from owcl_stream.sources.ros import bag_formats
from owcl_stream.sources.ros.images import ImageDecoder


class Bag:
    def __init__(self, path: Path, topic: str | None) -> None:
        self._path, self._file = path, printable(path)
        self.name = f"{self._file}:{printable(topic)}" if topic else self._file
        require_path(path)
        with self._open() as bag:
            topics = sorted(bag.topics)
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
            with self._open() as bag:
                for message in bag.messages(self._topic):
                    yield from decoder.frames(message.decode, message.seconds)
        except OwclError as error:
            yield Damaged(str(error))

    @contextmanager
    def _open(self) -> Iterator[bag_formats.OpenBag]:
        is_ros1 = self._path.suffix == ".bag" and self._path.is_file()
        try:
            with bag_formats.opened(self._path) as bag:
                yield bag
        except Exception as error:  # readers raise all kinds of exception on damaged data
            command = "`rosbag reindex`" if is_ros1 else "`ros2 bag reindex` or `mcap recover`"
            cause = f"{self._file} cannot be read: {reason(error)}"
            raise OwclError(cause, f"if it was cut short, try {command}", "damaged") from None
