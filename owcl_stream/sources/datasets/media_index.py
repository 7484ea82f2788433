"""Finding the image or video that a table's cell names, however the cell spells it."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import files
from owcl_stream.sources.datasets import paths
from owcl_stream.sources.datasets.splits import Split, split_named
from owcl_stream.sources.frame import printable


class MediaIndex:
    """The media below a folder, by name with and without the suffix, ignoring case."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.media = [file for file in files.below(root) if files.is_media(file)]
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_folder_and_name: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for file in self.media:
            for name in (file.name, file.stem):
                self._by_name[_key(name)].append(file)
                self._by_folder_and_name[_key(file.parent.name), _key(name)].append(file)
        self._folders = {folder for folder, _ in self._by_folder_and_name}

    def candidates(self, cell: str) -> list[Path]:
        for spelling in (cell, unquote(cell)):
            *_, folder, name = "", *_parts(spelling)
            if folder and folder in self._folders:  # then a file in another folder is not meant
                found = self._by_folder_and_name.get((folder, name))
            else:
                found = self._by_name.get(name)
            if found:
                return found
        return []

    def locate(self, cell: str, near: Path, split: Split | None) -> Path:
        """Among files of one name, the best match of the path, the table's folder and the split."""

        def closeness(file: Path) -> tuple[int, bool, bool, bool, bool]:
            folders = zip(_parts(cell)[-2::-1], _parts(str(file))[-2::-1], strict=False)
            shared = [*(ours == theirs for ours, theirs in folders), False].index(False)
            own_split = split_named(str(file.parent.relative_to(self.root)))
            is_in_split = split is not None and own_split == split
            is_near = near != self.root and file.is_relative_to(near)
            return shared, is_near, is_in_split, file == near / cell, cell.endswith(file.name)

        found = self.candidates(cell)
        if not found:
            hint = "export it with its images"
            raise OwclError(f"{cell!r} is not in the data set", hint, "not_found")
        best, *rest = sorted(found, key=closeness, reverse=True) if found[1:] else found
        if rest and closeness(rest[0]) == closeness(best):
            cause = f"{cell!r} may be {printable(best)} or {printable(rest[0])}"
            raise OwclError(cause, "write its folder and its suffix")
        if not paths.is_inside(best, self.root):
            raise paths.outside(cell)
        return best


def _parts(path: str) -> list[str]:
    return _key(path).replace("\\", "/").split("/")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
