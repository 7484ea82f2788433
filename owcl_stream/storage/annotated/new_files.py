"""Creating private files without replacing any."""

import itertools
import os
from contextlib import suppress
from pathlib import Path


def create(path: Path) -> Path:
    """Create an empty file and return its path: `a.mp4`, or if that exists `a (2).mp4`."""
    numbers = itertools.count(2)
    candidate = path
    while True:
        with suppress(FileExistsError):
            os.close(os.open(candidate, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            return candidate
        candidate = path.with_stem(f"{path.stem} ({next(numbers)})")
