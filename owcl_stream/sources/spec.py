"""From what the user wrote to a source."""

import re
from pathlib import Path

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.keys import Keys
from owcl_stream.sources import core50, logins, network, photos, pushed, tls
from owcl_stream.sources.camera import Camera
from owcl_stream.sources.files import Files
from owcl_stream.sources.frame import Source
from owcl_stream.sources.gstreamer import GStreamer
from owcl_stream.sources.ros import names as ros

_MISTYPED_ADDRESS = re.compile(
    r".*:.*@|(rtsps?|https?)(:|//)|(\d+(\.\d+){3}|[\w.-]+:\d+)/", re.DOTALL | re.IGNORECASE
)


class SourceSpec(msgspec.Struct, frozen=True):
    where: str
    region: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 1.0)
    fps: float | None = None  # play a recording at this rate, as if it were live
    reuse: bool = True  # the last verdict, while a live scene is still
    takes: list[core50.Take] | None = None  # the part of a CORe50 folder to play
    is_tour: bool = False  # the demo's camera
    keys: Keys | None = None  # for frames that are pushed over the network
    name: str | None = None  # that the user chose
    trust: tls.Trust | None = None  # for an address with TLS
    path_digest: str | None = None  # in a default name, it stands for the address's path

    @property
    def is_live(self) -> bool:
        """Whether at most one of its frames is likely to wait at a time."""
        return bool(self.fps) or not self.is_on_disk

    @property
    def is_on_disk(self) -> bool:
        path, _ = ros.bag(self.where) or (Path(self.where), None)
        return not self.where.startswith("/dev/") and _exists(path)


def open_source(spec: SourceSpec) -> Source:
    """The source, not yet started. What can be checked without starting it has been."""
    where, path = spec.where, Path(spec.where)
    if spec.trust and not where.lower().startswith(tls.SCHEMES):
        raise OwclError(
            f"the source {spec.name} has a `certificate` or a `server_name`, which only an address "
            "that starts with https:// or rtsps:// can use; change the address, or leave them out"
        )
    if spec.is_tour:
        return photos.DemoCamera()
    if where.lower().startswith(network.SCHEMES):
        return network.Network(where, spec.trust)
    if where.startswith(pushed.SCHEMES):
        return pushed.Pushed(where, spec.keys)
    if where.isdecimal() or where.startswith(("/dev/video", "/dev/v4l/")):
        return Camera(where)
    if where.lower().startswith(ros.SCHEME) and not _exists(path):
        ros.require("cyclonedds", "rosbags")
        from owcl_stream.sources.ros.topic import RosTopic

        return RosTopic(where[len(ros.SCHEME) :])
    if "!" in where and not spec.is_on_disk:
        return GStreamer(where)
    if not where or "://" in where:
        raise OwclError(
            f"{logins.without_secrets(where)!r} is no source; an address starts with "
            + ", ".join(network.SCHEMES + pushed.SCHEMES)
        )
    if _MISTYPED_ADDRESS.match(where) and not spec.is_on_disk:  # its password or path is secret
        shown = re.sub(r"^.*@|^[a-zA-Z]*:?/+", "…", where.partition("?")[0]).partition("/")[0]
        shown = "the source" if "@" in where.partition("?")[2] else shown
        raise OwclError(f"{shown} is no file; an address starts with " + ", ".join(network.SCHEMES))
    if bag := ros.bag(where):
        ros.require("rosbags")
        from owcl_stream.sources.ros.bag import Bag

        return Bag(*bag)
    if spec.takes is not None or core50.has_layout(path):
        return core50.Core50(path, spec.takes)
    return Files(path)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a pipeline can be longer than a file's name may be
        return False


def check_fps(fps: float | None) -> float | None:
    if fps is not None and not 0.01 <= fps <= 10_000:
        raise OwclError(f"--fps {fps:g} is no frame rate; give one from 0.01 to 10000")
    return fps
