"""The settings of a source, and the table that chooses its kind."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, cast

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.sources import core50, disk, logins, network, pushed, tls
from owcl_stream.sources.camera import Camera
from owcl_stream.sources.demo_camera import DemoCamera
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Source
from owcl_stream.sources.gstreamer import GStreamer
from owcl_stream.sources.network import NetworkSource
from owcl_stream.sources.ros import names as ros

_NETWORK = re.compile("|".join(network.SCHEMES), re.IGNORECASE)
_CAMERA = re.compile(r"\d+\Z|/dev/video|/dev/v4l/")
_ROS_TOPIC = re.compile(ros.SCHEME, re.IGNORECASE)
_MISTYPED_ADDRESS = re.compile(
    r".*:.*@|(rtsps?|https?)(:|//)|(\d+(\.\d+){3}|[\w.-]+:\d+)/", re.DOTALL | re.IGNORECASE
)


class SourceSpec(msgspec.Struct, frozen=True):
    where: str
    region: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    fps: float | None = None  # a camera's rate; or play a recording at this rate, as if live
    reuse: bool = True  # reuse the last embedding while a live scene is still
    takes: list[core50.Take] | None = None  # the part of a CORe50 folder to play
    demo: DemoCamera | None = None
    keys: KeyPaths | None = None  # for frames that are pushed over the network
    name: str | None = None  # chosen by the user
    trust: tls.Trust | None = None  # for an address with TLS
    path_digest: str | None = None  # replaces the path of the URL in a default name
    zones: dict[str, tuple[float, float, float, float]] = {}  # named regions
    size: tuple[int, int] | None = None  # a local camera's width and height

    @property
    def is_live(self) -> bool:
        """Whether frames arrive in real time, so that they seldom form a batch."""
        return bool(self.fps) or not self.is_on_disk

    @property
    def is_local_camera(self) -> bool:
        return bool(_CAMERA.match(self.where))

    @property
    def is_on_disk(self) -> bool:
        path, _ = ros.bag(self.where) or (Path(self.where), None)
        # Path.exists would raise for a GStreamer pipeline that is too long for a file name.
        is_present = os.path.exists(path) or disk.exists(path)  # noqa: PTH110
        return is_present and not self.where.startswith("/dev/")


def _open_ros_topic(spec: SourceSpec) -> Source:
    ros.require_libraries("cyclonedds", "rosbags")
    from owcl_stream.sources.ros.topic import RosTopic

    return RosTopic(spec.where[len(ros.SCHEME) :])


def _open_bag(spec: SourceSpec) -> Source:
    ros.require_libraries("rosbags", "mcap", "zstandard")
    from owcl_stream.sources.ros.bag import Bag

    bag = ros.bag(spec.where)
    assert bag
    return Bag(*bag)


def _refuse_address(spec: SourceSpec) -> NoReturn:
    """Raise for a mistyped address, without showing its password or its path."""
    hint = "an address starts with " + ", ".join(network.SCHEMES + pushed.SCHEMES)
    if not spec.where or "://" in spec.where:
        raise OwclError(f"{logins.without_secrets(spec.where)!r} is no source", hint)
    address, _, query = spec.where.partition("?")
    shown = re.sub(r"^.*@|^[a-zA-Z]*:?/+", "…", address).partition("/")[0]
    raise OwclError(f"{'the source' if '@' in query else shown} is not a file", hint)


# Each kind of source: a test of the spec, and a function that opens it. The first match is used.
# To add a kind, write a class like `frame.Source` in a file of its own, and add a row here.
# If its address can contain a secret, also add it to `_UrlSource` in `naming.py`.
_KINDS: list[tuple[Callable[[SourceSpec], object], Callable[[SourceSpec], Source]]] = [
    (lambda spec: spec.demo, lambda spec: cast(Source, spec.demo)),
    (
        lambda spec: _NETWORK.match(spec.where),
        lambda spec: NetworkSource(spec.where, spec.trust, spec.fps),
    ),
    (
        lambda spec: spec.where.startswith(pushed.SCHEMES),
        lambda spec: pushed.PushedSource(spec.where, spec.keys),
    ),
    (lambda spec: spec.is_local_camera, lambda spec: Camera(spec.where, spec.size, spec.fps)),
    (lambda spec: _ROS_TOPIC.match(spec.where) and not os.path.exists(spec.where), _open_ros_topic),  # noqa: PTH110
    (lambda spec: "!" in spec.where and not spec.is_on_disk, lambda spec: GStreamer(spec.where)),
    (lambda spec: not spec.where or "://" in spec.where, _refuse_address),
    (lambda spec: _MISTYPED_ADDRESS.match(spec.where) and not spec.is_on_disk, _refuse_address),
    (lambda spec: ros.bag(spec.where), _open_bag),
    (
        lambda spec: spec.takes is not None or core50.has_layout(Path(spec.where)),
        lambda spec: core50.Core50(Path(spec.where), spec.takes),
    ),
    (lambda _: True, lambda spec: Files(Path(spec.where))),
]


def open_source(spec: SourceSpec) -> Source:
    """Create the source and validate it as far as possible, without starting it."""
    if spec.trust and not spec.where.lower().startswith(tls.SCHEMES):
        raise OwclError(
            f"the source {spec.name} has a `certificate` or a `server_name`, but does not use TLS",
            "give an address that starts with https:// or rtsps://, or leave them out",
        )
    if spec.size and not spec.is_local_camera:
        cause = "only a local camera's size can be set"
        raise OwclError(cause, "set another source's size in the camera's own settings")
    return next(create(spec) for matches, create in _KINDS if matches(spec))


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([1-9][0-9]{0,4})\s*[xX×]\s*([1-9][0-9]{0,4})\s*", text)):
        raise OwclError(f"{text[:40]!r} is no size", "give the width and the height, as 1280x720")
    return int(match[1]), int(match[2])


def check_fps(fps: float | None) -> float | None:
    if fps is not None and not 0.01 <= fps <= 10_000:
        raise OwclError(f"--fps {fps:g} is out of range", "give a frame rate from 0.01 to 10000")
    return fps
