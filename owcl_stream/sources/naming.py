"""What a source is called, which anyone may see; and its identity, which may hold a secret."""

import os
from collections.abc import Sequence
from pathlib import Path

from owcl_stream.sources.camera import Camera
from owcl_stream.sources.frame import Absent, Source, printable
from owcl_stream.sources.gstreamer import GStreamer
from owcl_stream.sources.network import Network
from owcl_stream.sources.ros import names as ros
from owcl_stream.sources.spec import SourceSpec, open_source


def open_even_if_absent(spec: SourceSpec) -> Source:
    try:
        return open_source(spec)
    except Absent as absent:  # a camera that is unplugged may return
        return absent.source


def name(spec: SourceSpec, source: Source) -> str:
    return spec.name or source.name + (f" ({spec.path_digest})" if spec.path_digest else "")


def release_1_name(source: Source) -> str:
    """Regions were stored under it. It held the address's path."""
    return source.release_1_name if isinstance(source, Network | GStreamer) else source.name


def hides_a_path(source: Source) -> bool:
    return isinstance(source, Network | GStreamer) and source.has_path


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with ` #2` and so on after each repeat."""
    return [
        f"{name} #{repeats + 1}" if (repeats := names[:index].count(name)) else name
        for index, name in enumerate(names)
    ]


def identity(spec: SourceSpec, source: Source) -> str:
    """The same for each spelling of a source, and from run to run. Never show or log it."""
    if isinstance(source, Network | GStreamer):
        return printable(source.identity)
    if isinstance(source, Camera):
        return f"/dev/video{int(source.name)}" if source.name.isdecimal() else source.name
    if spec.is_on_disk:
        path, topic = ros.bag(spec.where) or (Path(spec.where), None)
        return printable(f"{path.resolve()}:{topic}" if topic else path.resolve())
    return source.name


def is_same(first: str, second: str) -> bool:
    """Of two identities. Which device a link below /dev leads to can change at any time."""
    if first.startswith("/dev/") and second.startswith("/dev/"):
        return os.path.realpath(first) == os.path.realpath(second)
    return first == second
