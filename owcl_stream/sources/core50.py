"""CORe50, or anything in its layout, as a folder or a zip: `sS/oN/C_SS_NN_FFF.png`."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from natsort import natsorted

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import images
from owcl_stream.sources.files import is_system_file
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable, require_path

Take = tuple[int, int]  # (session, object): one recording of one object

_FRAME = re.compile(r"(.*/|)s(\d+)/o(\d+)/C_[^/]*\.(?:png|jpe?g)", re.IGNORECASE)
_CATEGORIES = (  # five objects each, in this order
    "plug_adapter mobile_phone scissor light_bulb can glass ball marker cup remote_control"
)


def has_layout(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or any(path.glob("s[0-9]*/o[0-9]*/C_*"))


class Core50:
    """A source that plays the given takes without gaps. By default it plays all, in order."""

    def __init__(self, root: Path, takes: Sequence[Take] | None = None) -> None:
        self.name = printable(root)
        self._root = root
        self._zip = None
        require_path(root)
        if root.is_dir():
            found = [*root.glob("s*/o*/*")] or [*root.glob("*/s*/o*/*")]
            members = [path.relative_to(root).as_posix() for path in found]
        else:
            try:
                self._zip = zipfile.ZipFile(root)
            except zipfile.BadZipFile:
                raise OwclError(f"{self.name} is damaged", "get it again", "damaged") from None
            members = self._zip.namelist()
        files: dict[Take, list[str]] = defaultdict(list)
        for member in members:
            match = _FRAME.fullmatch(member)
            if match and not any(map(is_system_file, member.split("/"))):
                files[int(match[2]), int(match[3])].append(member)
                self._prefix = match[1]
        if not files:
            raise OwclError(f"{self.name} holds no frames in CORe50's layout, sS/oN/C_*.png")
        self.files = {take: natsorted(files[take]) for take in sorted(files)}
        self._takes = list(self.files) if takes is None else takes

    def object_names(self) -> dict[int, str]:
        """Line N of `labels.txt` names object N. Without that file, the names are CORe50's."""
        try:
            lines = self.read(self._prefix + "labels.txt").decode("utf-8-sig").splitlines()
        except (FileNotFoundError, KeyError):
            lines = [f"{category}{n}" for category in _CATEGORIES.split() for n in range(1, 6)]
        except UnicodeDecodeError:
            raise OwclError(f"labels.txt in {self.name} is not UTF-8", "convert it") from None
        names = {number: line.strip() for number, line in enumerate(lines, 1)}
        for _, number in self.files:
            if not names.get(number):
                hint = f"put it on line {number} of labels.txt"
                raise OwclError(f"o{number} in {self.name} has no name", hint)
        return names

    def file_name(self, member: str) -> str:
        return printable(self._root / member)

    def frames(self) -> Iterator[Frame | Damaged]:
        members = (member for take in self._takes for member in self.files[take])
        for number, member in enumerate(members):
            name = self.file_name(member)
            try:
                image = images.decode(io.BytesIO(self.read(member)), name)
            except OwclError as error:
                yield Damaged(str(error))
            except (OSError, zipfile.BadZipFile, zlib.error) as error:
                yield Damaged(f"{name} cannot be read: {reason(error)}")
            else:
                yield Frame(image, number / STILLS_FPS, name)

    def read(self, member: str) -> bytes:
        return self._zip.read(member) if self._zip else (self._root / member).read_bytes()
