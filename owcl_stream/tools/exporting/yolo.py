"""YOLO's format, in the layout of Ultralytics."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from owcl_stream.tools.exporting.boxed_samples import LabelledImage
from owcl_stream.tools.exporting.files import write_file

_NOTE = "# `val` repeats `train`. To measure a model, point it at images that were not taught.\n"


def write(root: Path, names: Sequence[str], images: Iterable[LabelledImage]) -> None:
    for image in images:
        write_file(root / "images" / "train" / image.name, image.jpeg)
        lines = []
        for index, (x0, y0, x1, y1) in image.objects:
            x, y = (x0 + x1) / 2 / image.width, (y0 + y1) / 2 / image.height
            width, height = (x1 - x0) / image.width, (y1 - y0) / image.height
            lines.append(f"{index} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n")
        labels = (root / "labels" / "train" / image.name).with_suffix(".txt")
        write_file(labels, "".join(lines).encode())
    settings = {"train": "images/train", "val": "images/train", "names": dict(enumerate(names))}
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    write_file(root / "data.yaml", (_NOTE + text).encode())
