"""Detecting the layout of a data set, and loading it."""

from collections.abc import Collection
from pathlib import Path

from owcl_calibration.datasets import cifar100, core50, folders, taught
from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.core50 import has_layout
from owcl_stream.sources.datasets import boxed
from owcl_stream.sources.frame import printable
from owcl_stream.storage.state import State
from owcl_stream.tools.replay.plan import Level

# The names of the published archives, and of their unpacked folders.
_PUBLISHED = ("cifar-100-binary*", "cifar-100-python*", "core50_128x128*")


def load(
    root: Path,
    seed: int | None,
    level: Level = "object",
    teach_sessions: Collection[int] = (),
    test_sessions: Collection[int] = (),
) -> list[Picture]:
    """Load a data set. `seed` splits a state or a plain folder; the rest is for CORe50."""
    if root.is_dir() and (state := State(root)).store.exists():
        return taught.load(state, seed)
    for path in (root, *(inner for name in _PUBLISHED for inner in sorted(root.glob(name)))):
        if cifar100.has_layout(path):
            return cifar100.load(path)
        if has_layout(path):
            return core50.load(path, level, teach_sessions, test_sessions)
    if boxed.read(root):
        raise OwclError(f"{printable(root)} is a data set with boxes", "give a folder of classes")
    if not root.is_dir():
        hint = "give a folder of classes, CORe50 or CIFAR-100"
        raise OwclError(f"{printable(root)} is no data set", hint)
    return folders.load(root, seed)
