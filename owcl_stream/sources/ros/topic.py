"""A camera that publishes on a ROS 2 topic."""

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
from owcl_stream.sources.frame import Damaged, Frame, Interrupted
from owcl_stream.sources.ros import dds, names
from owcl_stream.sources.ros.pictures import Pictures

_SILENCE_S = 5.0
_LOOK_EVERY_S = 0.2
_MOST_PUBLISHERS = 10_000
_KINDS: dict[str, type[IdlStruct]] = {
    kind.__idl_typename__: kind for kind in (dds.Image, dds.CompressedImage)
}


class RosTopic:
    def __init__(self, topic: str) -> None:
        self._topic, self._domain = names.topic(topic), names.domain()
        self.name = names.SCHEME + self._topic
        self._pictures = Pictures(self.name)
        self._subscription: _Subscription | None = None  # it outlasts a silence

    def frames(self) -> Iterator[Frame | Damaged]:
        deadline = time.monotonic() + _SILENCE_S
        try:
            subscription = self._subscribe(deadline)
        except (OwclError, DDSException) as error:  # the network too may be yet to come up
            raise self._down(reason(error)) from None
        while subscription.wait(deadline):
            for frame in self._pictures.of(subscription.take):
                yield frame
                if isinstance(frame, Frame):
                    deadline = time.monotonic() + _SILENCE_S
        if subscription.is_mismatched():
            raise self._down("its publisher describes the type in another way; see docs/ros.md")
        raise self._down(f"no image that can be read has come for {_SILENCE_S:g} s")

    def _subscribe(self, deadline: float) -> "_Subscription":
        """As the type that is published: `ros2 topic echo` refuses a topic that has two."""
        while not (kind := (cameras := self._cameras()).get(self._topic)):
            if time.monotonic() > deadline:
                raise OwclError(
                    f"nothing publishes images on it in ROS domain {self._domain} "
                    f"(image topics there: {', '.join(sorted(cameras)) or 'none'})"
                )
            time.sleep(_LOOK_EVERY_S)
        if not self._subscription or self._subscription.kind is not kind:
            self._subscription = _Subscription(self._topic, kind)
        return self._subscription

    def _cameras(self) -> dict[str, type[IdlStruct]]:
        return {
            one.topic_name.removeprefix(dds.PREFIX): _KINDS[one.type_name]
            for one in self._publishers.read(_MOST_PUBLISHERS)
            if one.sample_info.instance_state == InstanceState.Alive and one.type_name in _KINDS
        }

    @cached_property
    def _publishers(self) -> Any:
        self._participant = dds.join()  # it lasts only while it is referred to
        return BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)

    def _down(self, cause: str) -> Interrupted:
        return Interrupted(f"{self.name} gives no frames: {cause}")


class _Subscription:
    """Best effort, as ROS's sensor-data QoS is, which matches a reliable camera too."""

    def __init__(self, name: str, kind: type[IdlStruct]) -> None:
        self.kind, participant = kind, dds.join()  # its own, as one has one type for a topic
        qos = dds.qos(kind, 1, Policy.Reliability.BestEffort)  # the newest image alone
        self._reader = DataReader(participant, dds.topic(participant, name, kind), qos)
        self._news = WaitSet(participant)
        alive = InstanceState.Alive | SampleState.Any | ViewState.Any  # not word of a departure
        self._images = ReadCondition(self._reader, alive)
        self._news.attach(self._images)

    def wait(self, deadline: float) -> bool:
        left_s = deadline - time.monotonic()
        return left_s > 0 and self._news.wait(duration(seconds=left_s)) > 0

    def is_mismatched(self) -> bool:
        return bool(self._reader.get_requested_incompatible_qos_status().total_count)

    def take(self) -> IdlStruct | None:
        return next(iter(self._reader.take(condition=self._images)), None)
