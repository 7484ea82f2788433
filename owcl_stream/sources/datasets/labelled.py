"""Images and videos with one label each, as class folders and CSV files give them."""

from dataclasses import dataclass
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.sources.datasets import splits
from owcl_stream.sources.datasets.splits import Split


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    split: Split | None = None


@dataclass(frozen=True)
class LabelledDataset:
    files: list[LabelledFile]
    skipped: list[str]  # a message for each entry that cannot be used

    def to_teach(self) -> list[LabelledFile]:
        return splits.to_teach(self.files) or self.files


def by_class(files: list[LabelledFile]) -> dict[str, list[LabelledFile]]:
    """Labels that differ only in case or spacing are one class, with its first spelling."""
    spellings: dict[str, str] = {}
    classes: dict[str, list[LabelledFile]] = {}
    for file in files:
        label = spellings.setdefault(labels.key(file.label), file.label)
        classes.setdefault(label, []).append(file)
    return classes
