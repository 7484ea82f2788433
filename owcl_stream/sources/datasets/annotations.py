"""Images with labelled boxes, as every format's reader returns them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.datasets import splits
from owcl_stream.sources.datasets.splits import Split


@dataclass(frozen=True)
class BoxedImage:
    """An image file, with labels and boxes in fractions of the upright image."""

    path: Path
    split: Split | None
    objects: list[tuple[str, Box]]
    crowds: list[tuple[str, Box]] = field(default_factory=list)  # many objects in one box


@dataclass(frozen=True)
class BoxedDataset:
    images: list[BoxedImage]
    skipped: list[str]  # a message for each image or box that cannot be used

    def to_teach(self) -> list[BoxedImage]:
        return splits.to_teach(self.images)


def enclosing_box(xs: Sequence[float], ys: Sequence[float]) -> Box:
    """The box around points that are given in fractions, cut to the image."""
    if not all(map(math.isfinite, (*xs, *ys))):
        raise OwclError("a coordinate is not a finite number")
    x0, y0, x1, y1 = max(min(xs), 0.0), max(min(ys), 0.0), min(max(xs), 1.0), min(max(ys), 1.0)
    if x0 >= x1 or y0 >= y1:
        raise OwclError("the box has no area inside the image")
    return x0, y0, x1, y1


def check_size(width: float, height: float) -> None:
    if width <= 0 or height <= 0:
        raise OwclError("the box's width and height must be positive")
