"""Images and videos on disk: one file, or all those below a folder or in a zip."""

import logging
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.sources import disk, images, video
from owcl_stream.sources.disk import is_system_file
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable, require_path

__all__ = ["is_system_file"]

_MAX_WARNINGS = 10
_ARCHIVE_SUFFIXES = (".7z", ".bz2", ".gz", ".rar", ".tar", ".tgz", ".xz", ".zip", ".zst")

log = logging.getLogger(__name__)


def below(folder: Path, parents: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Every file below a folder, in natural order. A folder that cannot be listed counts as one."""
    real = os.path.realpath(folder)
    if real in parents:  # a symbolic link may form a cycle
        return
    try:
        entries = disk.entries(folder)
    except PermissionError:
        if not parents:
            raise
        yield folder
        return
    for entry in entries:
        if not disk.is_zip(entry) and disk.is_folder(entry):
            yield from below(entry, parents | {real})
        else:
            yield entry


def is_image(file: Path) -> bool:
    return file.suffix.lower() in images.SUFFIXES and not is_system_file(file.name)


def is_media(file: Path) -> bool:
    is_video = file.suffix.lower() in video.SUFFIXES and not is_system_file(file.name)
    return is_video or is_image(file)


def passed_over(others: Iterable[Path]) -> list[str]:
    """Messages about files that are not media: one for each cause and suffix."""
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in others:
        groups[_why_not_media(path), path.suffix.lower()].append(path)
    messages = [
        f"{printable(first)} {cause}; skipped"
        + (f", with {count(len(rest), 'other file')} like it" if rest else "")
        for (cause, _), (first, *rest) in groups.items()
    ]
    if len(messages) > _MAX_WARNINGS:
        messages[_MAX_WARNINGS:] = [f"{len(messages) - _MAX_WARNINGS} more kinds of file; skipped"]
    return messages


def warn_of(others: Iterable[Path]) -> None:
    for message in passed_over(others):
        log.warning("%s", message)


def _why_not_media(path: Path) -> str:
    if path.suffix.lower() == ".zip":
        return "is a zip, which is read only if it is given itself"
    if path.is_symlink() and not path.exists():
        return "is a link to nothing"
    if path.is_dir():
        return "is a folder that this user may not read"
    return "does not have the suffix of an image or video"


def from_arguments(paths: Sequence[Path]) -> list["Files"]:
    """Sources for a command line's paths. Other files that `photos/*` matches are skipped."""
    others = {
        path
        for path in paths
        if (path.is_symlink() or disk.is_file(path))
        and not (is_media(path) or disk.is_folder(path))
    }
    if others.issuperset(paths):  # then the user means them, whatever their suffix
        return [Files(path) for path in paths]
    sources = [Files(path) for path in paths if path not in others]
    warn_of(path for path in sorted(others) if not is_system_file(path.name))
    return sources


def media_of(paths: Sequence[Path]) -> list[Path]:
    """The images and videos that a command line's paths stand for."""
    sources = from_arguments(paths)
    warn_of(other for source in sources for other in source.others)
    return [file for source in sources for file in source.paths]


def require_entry(path: Path) -> None:
    """It may also be in a zip, or be a dangling link, which is reported when it is read."""
    if not (os.path.lexists(path) or disk.exists(path)):
        require_path(path)
    if _is_other_archive(path):  # FFmpeg would play the JPEGs in it, as one video
        cause = f"{printable(path)} is an archive that cannot be read in place"
        raise OwclError(cause, "unpack it, and give the folder")


def _is_other_archive(path: Path) -> bool:
    if is_media(path) or disk.is_zip(path) or not disk.is_file(path):
        return False
    return path.suffix.lower() in _ARCHIVE_SUFFIXES or zipfile.is_zipfile(path)


class Files:
    def __init__(self, path: Path) -> None:
        self.name = printable(path)
        if not os.path.lexists(path) and re.match(r"[^/]*:.*@", self.name):  # hide the password
            raise OwclError("the source has a password but no scheme", "add rtsp:// or http://")
        require_entry(path)
        self.paths, self.others = [path], list[Path]()
        if disk.is_folder(path):
            found = list(below(path))
            self.paths = [file for file in found if is_media(file)]
            self.others = [file for file in found if not is_media(file)]
        if not self.paths:
            hint = passed_over(self.others)[0] if self.others else "check the path"
            raise OwclError(f"{self.name} holds no image or video", hint, "not_found")

    def frames(self) -> Iterator[Frame | Damaged]:
        warn_of(self.others)
        seconds = 0.0  # the time continues from one file to the next
        for path in self.paths:
            start = seconds + 1 / STILLS_FPS
            for frame in read(path):
                if isinstance(frame, Frame):
                    seconds = start + (frame.seconds or 0.0)
                    frame = replace(frame, seconds=seconds, position_s=frame.seconds)
                yield frame


def read(path: Path) -> Iterable[Frame | Damaged]:
    """The frames of one file."""
    if path.suffix.lower() not in images.SUFFIXES:
        return video.read(path)
    name = printable(path)
    try:
        return [Frame(images.decode(path, name), file=name, still=True)]
    except OwclError as error:
        return [Damaged(str(error))]
