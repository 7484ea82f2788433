"""YOLO's text files: the class names, and the boxes of one image."""

import reprlib
from collections.abc import Mapping
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.boxes import Box
from owcl_stream.domain.errors import OwclError, describe
from owcl_stream.sources.datasets import text
from owcl_stream.sources.datasets.annotations import check_size, enclosing_box
from owcl_stream.sources.frame import printable

_MAX_FRACTION = 2  # a box may reach past the image's edge, but a larger number is in pixels


def lines(file: Path) -> dict[int, str]:
    """The lines that are neither blank nor comments, by their number."""
    numbered = enumerate(map(str.strip, text.read(file).splitlines()), 1)
    return {number: line for number, line in numbered if line and not line.startswith("# ")}


def read_names(file: Path) -> dict[int, str]:
    """The names in a file such as `classes.txt`, by class number."""
    return dict(enumerate(lines(file).values()))


def read_objects(
    file: Path, names: Mapping[int, str], has_keypoints: bool, skipped: list[str]
) -> list[tuple[str, Box]]:
    objects = []
    for number, line in lines(file).items():
        try:
            objects.append(_parse(line, names, has_keypoints))
        except OwclError as error:
            skipped.append(f"{printable(file)}, line {number}: {describe(error)}")
    return objects


def _parse(line: str, names: Mapping[int, str], has_keypoints: bool) -> tuple[str, Box]:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        values = []
    if len(values) < 4:
        hint = "give a class number, x, y, width and height, with spaces and decimal points"
        raise OwclError(f"{reprlib.repr(line)} is not a box", hint)
    if not index.is_integer() or int(index) not in names:
        raise OwclError(f"the class {index:g} has no name", "classes are numbered from 0")
    # An odd number at the end is a confidence, or CVAT's track id.
    values = values[: 4 if has_keypoints else len(values) // 2 * 2]
    if max(values) > _MAX_FRACTION:
        raise OwclError(f"{max(values):g} is not a fraction", "divide pixels by the image's size")
    xs, ys = values[::2], values[1::2]
    if len(values) == 4:
        x, y, width, height = values
        check_size(width, height)
        xs, ys = [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
    return labels.clean(names[int(index)]), enclosing_box(xs, ys)
