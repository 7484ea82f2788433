"""The tables of `owcl eval --state`: each class, and the confusion matrix."""

from collections.abc import Iterator
from typing import Any

_MAX_MATRIX = 12  # classes; a wider one does not fit a terminal


def tables(found: dict[str, Any]) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Yield a title and rows for each table of a result's `by_class`."""
    classes, confusion = found["classes"], found["confusion"]
    names = [own["label"] for own in classes]
    rows = []
    for at, own in enumerate(classes):
        others = [(n, name) for name, n in zip(names, confusion[at], strict=False) if n]
        images, rival = max((each for each in others if each[1] != names[at]), default=(0, ""))
        rows.append(
            {
                "class": own["label"],
                "precision": _fraction(own["precision"], own["named"]),
                "recall": _fraction(own["recall"], own["images"]),
                "mistaken for": f"{rival} ({images})" if images else "",
            }
        )
    yield "each class", rows
    if len(names) <= _MAX_MATRIX:
        headings = [*map(str, range(1, len(names) + 1)), "(unknown)"]
        truths = [*(f"{number} {name}" for number, name in enumerate(names, 1)), "(not taught)"]
        matrix = [
            {"is \\ called": truth} | dict(zip(headings, map(str, row), strict=True))
            for truth, row in zip(truths, confusion, strict=True)
        ]
        yield "confusion matrix", matrix


def _fraction(value: float | None, total: int) -> str:
    return "n/a" if value is None else f"{value:.3f} of {total}"
