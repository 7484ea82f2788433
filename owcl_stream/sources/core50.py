"""CORe50, or anything in its layout, as a folder or a zip: `sS/oN/C_SS_NN_FFF.png`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import disk, files
from owcl_stream.sources.datasets import text
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable

Take = tuple[int, int]  # (session, object): one recording of one object

_FRAME = re.compile(r"C_.*\.(?:png|jpe?g)", re.IGNORECASE)
_CATEGORIES = (  # five objects each, in this order
    "plug_adapter mobile_phone scissor light_bulb can glass ball marker cup remote_control"
)


def has_layout(path: Path) -> bool:
    return disk.is_folder(path) and any(_frames(_top(path)))


def _top(root: Path) -> Path:
    """The folder of the sessions. The published zip has one folder around them."""
    if _numbered(root, "s"):
        return root
    inner = disk.subfolders(root)
    return inner[0] if len(inner) == 1 else root


def _numbered(folder: Path, letter: str) -> list[tuple[int, Path]]:
    named = (
        entry for entry in disk.entries(folder) if re.fullmatch(f"(?i){letter}[0-9]+", entry.name)
    )
    return [(int(entry.name[1:]), entry) for entry in named if disk.is_folder(entry)]


def _frames(top: Path) -> Iterator[tuple[Take, Path]]:
    for session, session_folder in _numbered(top, "s"):
        for number, folder in _numbered(session_folder, "o"):
            for file in disk.entries(folder):
                if _FRAME.fullmatch(file.name):
                    yield (session, number), file


class Core50:
    """A source that plays the given takes without gaps. By default it plays all, in order."""

    def __init__(self, root: Path, takes: Sequence[Take] | None = None) -> None:
        self.name = printable(root)
        files.require_entry(root)
        if not has_layout(root):
            raise OwclError(f"{self.name} holds no frames in CORe50's layout, sS/oN/C_*.png")
        self._top, found = _top(root), defaultdict[Take, list[Path]](list)
        for take, file in _frames(self._top):
            found[take].append(file)
        self.files = dict(sorted(found.items()))
        self._takes = list(self.files) if takes is None else takes

    def object_names(self) -> dict[int, str]:
        """Line N of `labels.txt` names object N. Without that file, the names are CORe50's."""
        if disk.is_file(file := self._top / "labels.txt"):
            lines = text.read(file).splitlines()
        else:
            lines = [f"{category}{n}" for category in _CATEGORIES.split() for n in range(1, 6)]
        names = {number: line.strip() for number, line in enumerate(lines, 1)}
        for _, number in self.files:
            if not names.get(number):
                hint = f"put it on line {number} of labels.txt"
                raise OwclError(f"o{number} in {self.name} has no name", hint)
        return names

    def file_name(self, file: Path) -> str:
        return printable(file)

    def frames(self) -> Iterator[Frame | Damaged]:
        paths = (path for take in self._takes for path in self.files[take])
        for number, path in enumerate(paths):
            for frame in files.read(path):
                if isinstance(frame, Frame):
                    frame = replace(frame, seconds=number / STILLS_FPS, still=False)
                yield frame
