"""`class-names.csv`: the labels of class folders whose own names cannot be those labels."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk
from owcl_stream.sources.datasets import text
from owcl_stream.sources.frame import printable

FILE = "class-names.csv"
_COLUMNS = ["folder", "label"]
_DELIMITERS = ",;\t"  # a spreadsheet saves with that of its language
_TEXT_MARK = "'"  # without it, a spreadsheet takes `=1+1` for a formula, and `007` for a number


def encode(by_folder: Mapping[str, str]) -> bytes:
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(_COLUMNS)
    for row in by_folder.items():
        writer.writerow(cell if cell[0].isalpha() else _TEXT_MARK + cell for cell in row)
    return content.getvalue().encode("utf-8-sig")


def read(root: Path) -> dict[str, str]:
    """The label of each subfolder that the file lists, by its name. Empty if there is no file."""
    if not disk.is_file(file := root / FILE):
        return {}
    by_key = {}
    for number, row in _rows(file):
        try:
            folder, label = (row.get(column, "").removeprefix(_TEXT_MARK) for column in _COLUMNS)
            by_key[labels.key(folder)] = labels.clean(label)
        except OwclError as error:
            cause = f"{printable(file)}, line {number}: {error.cause}"
            raise OwclError(cause, error.hint) from None
    keys = {entry.name: labels.key(printable(entry.name)) for entry in disk.entries(root)}
    return {name: by_key[key] for name, key in keys.items() if key in by_key}


def _rows(file: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows below the header that are not empty, each with the number of its line."""
    content = text.read(file).splitlines()
    for delimiter in _DELIMITERS:
        lines = csv.reader(content, delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in lines if "".join(row).strip())
        try:
            for row in rows:
                if set(_COLUMNS) <= set(header := [cell.lower() for cell in row]):
                    return [(lines.line_num, dict(zip(header, row, strict=False))) for row in rows]
        except csv.Error as error:
            cause = f"{printable(file)} is not valid CSV: {reason(error)}"
            raise OwclError(cause, "look for a quote that is not closed") from None
    cause = f"{printable(file)} has no header with the columns {' and '.join(_COLUMNS)}"
    raise OwclError(cause, "add it, or remove the file")
