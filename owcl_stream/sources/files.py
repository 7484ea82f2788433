"""Images and videos on disk: one file, or all those below a folder."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from natsort import natsorted, ns

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import images, video
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable, require_path

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

log = logging.getLogger(__name__)


def is_system_file(name: str) -> bool:
    """Whether this file or folder is hidden, or was created by an operating system."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def entries(folder: Path) -> list[Path]:
    """A folder's entries in natural order: 2 before 10."""
    return natsorted(
        (path for path in sorted(folder.iterdir()) if not is_system_file(path.name)),
        key=lambda path: unicodedata.normalize("NFC", path.name),
        alg=ns.IGNORECASE | ns.PATH,
    )


def media(paths: Iterable[Path], parents: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The images and videos among these paths and below them."""
    for path in paths:
        if not path.is_dir():
            if _is_media(path):
                yield path
        elif path.resolve() not in parents:  # a symbolic link may form a cycle
            yield from media(entries(path), parents | {path.resolve()})


def from_arguments(paths: Sequence[Path]) -> list["Files"]:
    """Sources for a command line's paths. Other files that `photos/*` matches are skipped."""
    others = {path for path in paths if path.is_file() and not _is_media(path)}
    if others.issuperset(paths):  # then the user means them, whatever their suffix
        return [Files(path) for path in paths]
    sources = [Files(path) for path in paths if path not in others]
    for path in sorted(others):
        log.warning("%s does not have the suffix of an image or video; skipped", printable(path))
    return sources


def class_folders(folder: Path) -> list[tuple[str, list[Path]]]:
    """The name and the media of each subfolder that has any."""
    Files(folder)  # raises for a missing path or an empty folder
    found = {entry: list(media([entry])) for entry in (entries(folder) if folder.is_dir() else [])}
    classes = [(printable(sub.name), found[sub]) for sub in found if sub.is_dir() and found[sub]]
    for entry in found if classes else []:
        if entry.is_dir() and not found[entry]:
            log.warning("%s holds no image or video, and teaches nothing", entry)
        elif found[entry] and not entry.is_dir():
            log.warning("%s is outside the class subfolders, and teaches nothing", entry)
    return classes


def _is_media(file: Path) -> bool:
    return file.suffix.lower() in images.SUFFIXES | video.SUFFIXES and not is_system_file(file.name)


class Files:
    def __init__(self, path: Path) -> None:
        self.name = printable(path)
        if not path.exists() and re.match(r"[^/]*:.*@", self.name):  # do not show the password
            raise OwclError("the source has a password but no scheme", "add rtsp:// or http://")
        require_path(path)
        self.paths = list(media([path])) if path.is_dir() else [path]
        if not self.paths:
            raise OwclError(f"{self.name} holds no image or video", "check the path", "not_found")

    def frames(self) -> Iterator[Frame | Damaged]:
        seconds = 0.0  # the time continues from one file to the next
        for path in self.paths:
            start = seconds + 1 / STILLS_FPS
            for frame in _read(path):
                if isinstance(frame, Frame):
                    seconds = start + (frame.seconds or 0.0)
                    frame = replace(frame, seconds=seconds, position_s=frame.seconds)
                yield frame


def _read(path: Path) -> Iterable[Frame | Damaged]:
    if path.suffix.lower() not in images.SUFFIXES:
        return video.read(path)
    name = printable(path)
    try:
        return [Frame(images.decode(path, name), file=name, still=True)]
    except OwclError as error:
        return [Damaged(str(error))]
