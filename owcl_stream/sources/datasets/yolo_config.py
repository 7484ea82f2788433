"""What describes a YOLO data set: `data.yaml`, `obj.data`, or only a file of class names."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk
from owcl_stream.sources.datasets import paths, yolo_labels
from owcl_stream.sources.datasets.splits import split_named
from owcl_stream.sources.frame import printable

_YAML = (".yaml", ".yml")
_NAME_FILES = (
    *("classes.txt", "labels/classes.txt", "_darknet.labels"),
    *("train/classes.txt", "train/_darknet.labels"),
)
_MAX_CANDIDATES = 16  # a folder with more YAML files has one for each image


@dataclass(frozen=True)
class YoloConfig:
    file: Path
    names: dict[int, str]
    # The folders and lists of images of each subset. Without any, the folder is searched.
    subsets: dict[str, list[str]] = field(default_factory=dict)
    base: str = ""  # the folder that the subsets are relative to
    has_keypoints: bool = False


def from_file(file: Path) -> YoloConfig | None:
    if file.suffix.lower() in _YAML:
        return _from_yaml(file)
    return _from_darknet(file) if file.name == "obj.data" else None


def from_folder(root: Path) -> YoloConfig | None:
    entries = disk.entries(root)
    described = [entry for entry in entries if entry.name in ("data.yaml", "obj.data")]
    others = [entry for entry in entries if entry.suffix.lower() in _YAML]
    for file in described + others[:_MAX_CANDIDATES]:
        if disk.is_file(file) and (config := from_file(file)):
            return config
    listed = [root / name for name in _NAME_FILES]
    listed[1:1] = (entry for entry in entries if entry.suffix == ".names")
    for file in listed:
        if disk.is_file(file) and paths.is_inside(file, root):
            return YoloConfig(file, _label_studio_names(root) or yolo_labels.read_names(file))
    return None


def _from_yaml(file: Path) -> YoloConfig | None:
    content = disk.read_bytes(file)
    try:
        # BaseLoader keeps every value as text, so that a class may be called `no` or `007`.
        settings = yaml.load(content, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        if b"names" not in content:
            return None
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        place = f"{printable(file)}, line {mark.line + 1}" if mark else printable(file)
        raise OwclError(f"{place} is not valid YAML: {problem or reason(error)}") from None
    if not isinstance(settings, dict) or "names" not in settings:
        return None
    try:
        names = msgspec.convert(settings["names"], list[str] | dict[int, str], strict=False)
    except msgspec.ValidationError:
        cause = (
            f"{printable(file)}: `names` must be a list of names, or a map from numbers to names"
        )
        raise OwclError(cause) from None
    if isinstance(names, list):
        if (stated := str(settings.get("nc", len(names)))) != str(len(names)):
            cause = f"{printable(file)}: `nc` is {stated}, but there are {len(names)} names"
            raise OwclError(cause, "correct one of them")
        names = dict(enumerate(names))
    base = str(settings.get("path", ""))
    return YoloConfig(file, names, _subsets(settings), base, "kpt_shape" in settings)


def _from_darknet(file: Path) -> YoloConfig:
    pairs = (line.partition("=") for line in yolo_labels.lines(file).values())
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    try:
        names = paths.locate(settings.get("names", "obj.names"), file.parent, [file.parent])
    except OwclError as error:
        raise OwclError(f"{printable(file)}: {error.cause}", "add the class names") from None
    return YoloConfig(file, yolo_labels.read_names(names), _subsets(settings))


def _subsets(settings: dict[str, Any]) -> dict[str, list[str]]:
    """CVAT names its subsets freely, and gives each a text file."""
    subsets = {}
    for key, value in settings.items():
        listed = value if isinstance(value, list) else [value]
        sources = [text for text in listed if isinstance(text, str) and text not in ("", "null")]
        is_list = key != "names" and any(source.endswith(".txt") for source in sources)
        if sources and (split_named(key) or is_list):
            subsets[key] = sources
    return subsets


def _label_studio_names(root: Path) -> dict[int, str] | None:
    """`notes.json` has the class numbers, which may have gaps that `classes.txt` does not show."""
    try:
        categories = json.loads(disk.read_bytes(root / "notes.json"))["categories"]
        return {int(category["id"]): str(category["name"]) for category in categories}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
