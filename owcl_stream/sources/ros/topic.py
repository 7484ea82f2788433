"""A camera that publishes on a ROS 2 topic."""

import logging
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import (
    DDSException,
    InstanceState,
    Policy,
    ReadCondition,
    SampleState,
    ViewState,
    WaitSet,
)
from cyclonedds.idl import IdlStruct
from cyclonedds.sub import DataReader
from cyclonedds.util import duration

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import Damaged, Frame, no_frames
from owcl_stream.sources.ros import dds, names, receive_buffer
from owcl_stream.sources.ros.images import ImageDecoder
from owcl_stream.sources.silence import SilenceLimit

_SILENCE_S = 5.0
_POLL_INTERVAL_S = 0.2
_MAX_PUBLISHERS = 10_000
_MESSAGE_TYPES: dict[str, type[IdlStruct]] = {
    kind.__idl_typename__: kind for kind in (dds.Image, dds.CompressedImage)
}

log = logging.getLogger(__name__)


class RosTopic:
    def __init__(self, topic: str) -> None:
        self._topic, self._domain = names.topic(topic), names.domain()
        self.name = names.SCHEME + self._topic
        self._decoder = ImageDecoder(self.name)
        self._subscription: _ImageSubscription | None = None  # kept between calls of `frames`

    def frames(self) -> Iterator[Frame | Damaged]:
        try:
            subscription = self._subscribe(time.monotonic() + _SILENCE_S)
        except OwclError as error:  # not permanent: the network may still be starting
            raise no_frames(self.name, error.cause, error.hint) from None
        except DDSException as error:
            raise no_frames(self.name, reason(error)) from None
        silence = SilenceLimit(_SILENCE_S, initial_s=2 * _SILENCE_S)
        deadline = time.monotonic() + silence.seconds
        while subscription.wait(deadline):
            for frame in self._decoder.frames(subscription.take):
                yield frame
                if isinstance(frame, Frame):
                    silence.note_frame()
                    deadline = time.monotonic() + silence.seconds
        if subscription.is_mismatched():
            cause = "its publisher describes the type in another way"
            raise no_frames(self.name, cause, "see docs/ros.md")
        cause = f"no image that can be read has come for {silence.seconds:.0f} s"
        if subscription.may_lose_images():
            raise no_frames(
                self.name, f"{cause}, and {receive_buffer.shortage()}", receive_buffer.HINT
            )
        raise no_frames(self.name, cause)

    def _subscribe(self, deadline: float) -> "_ImageSubscription":
        """Subscribe with the publisher's type, as `ros2 topic echo` refuses a topic with two."""
        while not (kind := (cameras := self._cameras()).get(self._topic)):
            if time.monotonic() > deadline:
                raise OwclError(
                    f"nothing publishes images on it in ROS domain {self._domain} "
                    f"(image topics there: {', '.join(sorted(cameras)) or 'none'})"
                )
            time.sleep(_POLL_INTERVAL_S)
        if not self._subscription or self._subscription.kind is not kind:
            self._subscription = _ImageSubscription(self._topic, kind)
        return self._subscription

    def _cameras(self) -> dict[str, type[IdlStruct]]:
        return {
            writer.topic_name.removeprefix(dds.PREFIX): _MESSAGE_TYPES[writer.type_name]
            for writer in self._publishers.read(_MAX_PUBLISHERS)
            if writer.sample_info.instance_state == InstanceState.Alive
            and writer.type_name in _MESSAGE_TYPES
        }

    @cached_property
    def _publishers(self) -> Any:
        self._participant = dds.join()  # kept, or it would be garbage-collected
        return BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)


class _ImageSubscription:
    """A best-effort reader, as in ROS's sensor-data QoS. It also matches a reliable publisher."""

    def __init__(self, name: str, kind: type[IdlStruct]) -> None:
        self._name, self._size = name, 0  # of the largest image so far, in bytes
        self.kind, participant = kind, dds.join()  # a participant allows one type per topic
        qos = dds.qos(kind, 1, Policy.Reliability.BestEffort)  # only the newest image
        self._reader = DataReader(participant, dds.topic(participant, name, kind), qos)
        self._wait_set = WaitSet(participant)
        alive = InstanceState.Alive | SampleState.Any | ViewState.Any  # no disposal notices
        self._images = ReadCondition(self._reader, alive)
        self._wait_set.attach(self._images)

    def wait(self, deadline: float) -> bool:
        left_s = deadline - time.monotonic()
        return left_s > 0 and self._wait_set.wait(duration(seconds=left_s)) > 0

    def is_mismatched(self) -> bool:
        return bool(self._reader.get_requested_incompatible_qos_status().total_count)

    def may_lose_images(self) -> bool:
        """Whether its images are too large for the socket, or none has arrived to tell."""
        return bool(receive_buffer.shortage(self._size or receive_buffer.WANTED_BYTES))

    def take(self) -> IdlStruct | None:
        image: Any = next(iter(self._reader.take(condition=self._images)), None)
        if image is not None and (size := len(image.data)) > self._size:
            if (shortage := receive_buffer.shortage(size)) and not receive_buffer.shortage(
                self._size
            ):
                cause = f"an image of {self._name} has {size:,} bytes, and {shortage}"
                log.warning("%s; %s", cause, receive_buffer.HINT)
            self._size = size
        return image
