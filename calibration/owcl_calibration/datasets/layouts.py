"""Detecting the layout of a data set, and loading it."""

import logging
from collections.abc import Collection
from pathlib import Path

from owcl_calibration.datasets import cifar100, core50, labelled, taught
from owcl_calibration.datasets.picture import Picture
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import disk
from owcl_stream.sources.core50 import has_layout
from owcl_stream.sources.datasets import reader
from owcl_stream.sources.datasets.annotations import BoxedDataset
from owcl_stream.sources.frame import printable
from owcl_stream.storage.state import State
from owcl_stream.tools.replay.plan import Level

# The names of the published archives, and of their unpacked folders.
_PUBLISHED = ("cifar-100-binary*", "cifar-100-python*", "core50_128x128*")

log = logging.getLogger(__name__)


def load(
    root: Path,
    seed: int | None,
    level: Level = "object",
    teach_sessions: Collection[int] = (),
    test_sessions: Collection[int] = (),
    skipped: list[str] | None = None,
) -> list[Picture]:
    """Load a data set. `seed` splits a state or a plain folder; the rest is for CORe50.

    `skipped` gets a message for each entry that cannot be used.
    """
    if root.is_dir() and (state := State(root)).store.exists():
        return taught.load(state, seed)
    for path in (root, *(inner for name in _PUBLISHED for inner in sorted(root.glob(name)))):
        if cifar100.has_layout(path):
            return cifar100.load(path)
        if has_layout(path):
            return core50.load(path, level, teach_sessions, test_sessions)
    dataset = reader.read(root)
    if isinstance(dataset, BoxedDataset):
        raise OwclError(f"{printable(root)} is a data set with boxes", "give a folder of classes")
    if not disk.is_folder(root) and not dataset:
        hint = "give a folder of classes, a CSV file, a zip of either, CORe50 or CIFAR-100"
        raise OwclError(f"{printable(root)} is no data set", hint)
    if not dataset or not (pictures := labelled.load(dataset, seed)):
        hint = "put each class's images in a folder of its name"
        raise OwclError(f"{printable(root)} has no subfolder of images", hint)
    for message in dataset.skipped:
        log.warning("%s; skipped", message)
    if skipped is not None:
        skipped += dataset.skipped
    return pictures
