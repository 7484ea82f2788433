"""The train, valid and test splits of a data set, in their usual spellings."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

Split = Literal["train", "valid", "test"]

_SPELLINGS: dict[Split, str] = {
    "train": "train|training|trainval",
    "valid": "val|valid|validate|validation",
    "test": "test|tests|testing|holdout",
}
_WEAK_SPELLINGS = ("dev", "eval", "evaluation")  # of valid, except in a name such as `test-dev`
_FILLER = "set|sets|data|dataset|images?|imgs?|photos|files|folder|split|seg"


class _InSplit(Protocol):
    @property
    def split(self) -> Split | None: ...


Item = TypeVar("Item", bound=_InSplit)


def split_named(name: str) -> Split | None:
    """The split in a name such as `Validation`, `instances_train2017` or `TestSet`."""
    return _parse(name)[0]


def folder_splits(names: Sequence[str]) -> dict[str, Split]:
    """The splits among sibling folders, which may instead be classes such as `test tube`.

    Any other word of a split's name is a filler, or is shared: `tools_train` and `tools_test`.
    """
    parsed = {name: _parse(name) for name in names}
    splits = {}
    for name, (split, rest) in parsed.items():
        siblings = {other for other, other_rest in parsed.values() if other and other_rest == rest}
        if split and (not rest or len(siblings) > 1):
            splits[name] = split
    return splits


def to_teach(items: Sequence[Item]) -> list[Item]:
    """The train split if there is one, and otherwise all but the test split."""
    train = [item for item in items if item.split == "train"]
    return train or [item for item in items if item.split != "test"]


def _parse(name: str) -> tuple[Split | None, list[str]]:
    """The split in a name, and its other words apart from fillers."""
    name = unicodedata.normalize("NFKC", name)
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [word for word in words if not re.fullmatch(_FILLER, word)]
    for word in reversed(words):
        for split, spellings in _SPELLINGS.items():
            if re.fullmatch(f"({spellings})({_FILLER})?", word):
                return split, [other for other in words if other != word]
    rest = [word for word in words if word not in _WEAK_SPELLINGS]
    return (None if rest == words else "valid"), rest
