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
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable

_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

log = logging.getLogger(__name__)


def is_system_file(name: str) -> bool:
    """Whether an operating system, and no person, left this file or folder."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def entries(folder: Path) -> list[Path]:
    """A folder's entries in the order that people number them: 2 before 10."""
    return natsorted(
        (path for path in sorted(folder.iterdir()) if not is_system_file(path.name)),
        key=lambda path: unicodedata.normalize("NFC", path.name),
        alg=ns.IGNORECASE | ns.PATH,
    )


def media(paths: Iterable[Path], above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The images and videos among these paths and below them."""
    for path in paths:
        if not path.is_dir():
            if _is_media(path):
                yield path
        elif path.resolve() not in above:  # a link may lead back up
            yield from media(entries(path), above | {path.resolve()})


def named(paths: Sequence[Path]) -> list["Files"]:
    """What a command line names. `photos/*` takes in litter and notes, which are no damage."""
    strays = {path for path in paths if path.is_file() and not _is_media(path)}
    if strays.issuperset(paths):  # then they are meant, whatever their suffix
        return [Files(path) for path in paths]
    sources = [Files(path) for path in paths if path not in strays]
    for path in sorted(strays):
        log.warning("%s is no image or video by its name; passed over", printable(path))
    return sources


def class_folders(folder: Path) -> list[tuple[str, list[Path]]]:
    """The name and the media of each subfolder that has any."""
    Files(folder)  # refuses a wrong path and an empty folder
    found = {entry: list(media([entry])) for entry in (entries(folder) if folder.is_dir() else [])}
    classes = [(printable(one.name), found[one]) for one in found if one.is_dir() and found[one]]
    for entry in found if classes else []:
        if entry.is_dir() and not found[entry]:
            log.warning("%s holds no image or video, and teaches nothing", entry)
        elif found[entry] and not entry.is_dir():
            log.warning("%s is in no class's subfolder, and teaches nothing", entry)
    return classes


def _is_media(file: Path) -> bool:
    return file.suffix.lower() in images.SUFFIXES | video.SUFFIXES and not is_system_file(file.name)


class Files:
    def __init__(self, path: Path) -> None:
        self.name = printable(path)
        if not path.exists():
            if re.match(r"[^/]*:.*@", self.name):  # it must not be shown
                raise OwclError("a source with a password needs rtsp:// or http:// before it")
            raise OwclError(f"{self.name} does not exist; check the path")
        self.paths = list(media([path])) if path.is_dir() else [path]
        if not self.paths:
            raise OwclError(f"{self.name} holds no image or video; check the path")

    def frames(self) -> Iterator[Frame | Damaged]:
        seconds = 0.0  # one clock runs through all the files
        for path in self.paths:
            start = seconds + 1 / STILLS_FPS
            for frame in _read(path):
                if isinstance(frame, Frame):
                    seconds = start + (frame.seconds or 0.0)
                    frame = replace(frame, seconds=seconds)
                yield frame


def _read(path: Path) -> Iterable[Frame | Damaged]:
    if path.suffix.lower() not in images.SUFFIXES:
        return video.Video(path).frames()
    name = printable(path)
    try:
        return [Frame(images.decode(path, name), file=name, still=True)]
    except OwclError as error:
        return [Damaged(str(error))]
