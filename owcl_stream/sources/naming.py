"""A source's name, which is public, and its identity, which may contain a secret."""

import os
from collections.abc import Sequence
from pathlib import Path

from owcl_stream.sources.camera import Camera
from owcl_stream.sources.frame import CameraAbsent, Source, printable
from owcl_stream.sources.gstreamer import GStreamer
from owcl_stream.sources.network import NetworkSource
from owcl_stream.sources.ros import names as ros
from owcl_stream.sources.spec import SourceSpec, open_source

_UrlSource = NetworkSource | GStreamer  # their names omit the path of the URL, as it may be secret


def open_even_if_absent(spec: SourceSpec) -> Source:
    try:
        return open_source(spec)
    except CameraAbsent as absent:  # a camera that is unplugged may return
        return absent.source


def name(spec: SourceSpec, source: Source) -> str:
    return spec.name or source.name + (f" ({spec.path_digest})" if spec.path_digest else "")


def release_1_name(source: Source) -> str:
    """The name under which release 1 stored a region. It included the path of the URL."""
    return source.release_1_name if isinstance(source, _UrlSource) else source.name


def has_secret_path(source: Source) -> bool:
    return isinstance(source, _UrlSource) and source.has_path


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with ` #2` and so on after each repeat."""
    return [
        f"{name} #{repeats + 1}" if (repeats := names[:index].count(name)) else name
        for index, name in enumerate(names)
    ]


def identity(spec: SourceSpec, source: Source) -> str:
    """A key that is equal for every spelling of a source, in every run. Never show or log it."""
    if isinstance(source, _UrlSource):
        return printable(source.identity)
    if isinstance(source, Camera):
        return f"/dev/video{int(source.name)}" if source.name.isdecimal() else source.name
    if spec.is_on_disk:
        path, topic = ros.bag(spec.where) or (Path(spec.where), None)
        return printable(f"{path.resolve()}:{topic}" if topic else path.resolve())
    return source.name


def is_same(first: str, second: str) -> bool:
    """Compare two identities. Links below /dev are resolved now, as their targets can change."""
    if first.startswith("/dev/") and second.startswith("/dev/"):
        return os.path.realpath(first) == os.path.realpath(second)
    return first == second
