"""Finding the files that a data set names, without leaving its folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import disk

_MAX_DEPTH = 32


def locate(name: str, root: Path, folders: Sequence[Path]) -> Path:
    """The file or folder that `name` means, relative to one of `folders`.

    Exporters write paths of the machine that they ran on, so leading folders are dropped until
    the rest is found.
    """
    parts = name.replace("\\", "/").split("/")[-_MAX_DEPTH:]
    is_outside = False
    for start in range(len(parts)):
        for spelling in dict.fromkeys([rest := "/".join(parts[start:]), unquote(rest)]):
            for path in (folder / spelling for folder in folders if spelling):
                if disk.exists(path):
                    if not is_inside(path, root):
                        is_outside = True
                    elif not spelling.startswith("/"):  # results start with one of `folders`
                        return path
    if is_outside:
        raise outside(name)
    raise OwclError(f"{name!r} is not in the data set", "export it with its images", "not_found")


def is_inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def outside(name: str) -> OwclError:
    return OwclError(f"{name!r} leads outside the data set", "copy it into the data set's folder")
