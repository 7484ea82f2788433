"""Dividing class folders, or the files that a CSV lists, into training and test images."""

import logging
import random

from owcl_calibration.datasets.picture import Picture
from owcl_stream.sources import files
from owcl_stream.sources.datasets.labelled import LabelledDataset, LabelledFile, by_class
from owcl_stream.sources.frame import printable

_TEST_FRACTION = 1 / 3

log = logging.getLogger(__name__)


def load(dataset: LabelledDataset, seed: int | None) -> list[Picture]:
    """Load the images. `seed` splits an unsplit set; if it is None, all are test images."""
    for file in dataset.files:
        if not files.is_image(file.path):
            log.warning("%s is a video, and only images are used; skipped", printable(file.path))
    dataset = LabelledDataset([file for file in dataset.files if files.is_image(file.path)], [])
    taught = dataset.to_teach()
    held_out = _held_out(dataset.files, taught)
    classes, test = by_class(taught + held_out), set(held_out)
    if not held_out:
        for label, own in classes.items():
            n_test = len(own) if seed is None else round(len(own) * _TEST_FRACTION)
            test.update(random.Random(f"{seed} {label}").sample(own, n_test))
    names = {file: label for label, own in classes.items() for file in own}
    return [Picture.of_file(file.path, names[file], file in test) for file in taught + held_out]


def _held_out(found: list[LabelledFile], taught: list[LabelledFile]) -> list[LabelledFile]:
    """The test split, or else the valid split, unless that is what is taught."""
    unused = {file.split for file in found} - {file.split for file in taught}
    split = next((split for split in ("test", "valid") if split in unused), None)
    return [file for file in found if split and file.split == split]
