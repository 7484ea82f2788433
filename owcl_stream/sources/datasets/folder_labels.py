"""`class-names.csv`: the labels of class folders whose own names cannot be those labels."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk
from owcl_stream.sources.frame import printable

FILE = "class-names.csv"
_COLUMNS = ["folder", "label"]
_TEXT_MARK = "'"  # without it, a spreadsheet takes `=1+1` for a formula, and `007` for a number


def encode(by_folder: Mapping[str, str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for row in by_folder.items():
        writer.writerow(cell if cell[0].isalpha() else _TEXT_MARK + cell for cell in row)
    return text.getvalue().encode("utf-8-sig")


def read(root: Path) -> dict[str, str]:
    """The label of each subfolder that the file lists, by its name. Empty if there is no file."""
    if not disk.is_file(file := root / FILE):
        return {}
    by_key = {}
    for number, row in _rows(file):
        try:
            if len(row) != len(_COLUMNS):
                raise OwclError("it needs a folder and a label", "separate them with a comma")
            folder, label = (cell.strip().removeprefix(_TEXT_MARK) for cell in row)
            by_key[labels.key(folder)] = labels.clean(label)
        except OwclError as error:
            cause = f"{printable(file)}, line {number}: {error.cause}"
            raise OwclError(cause, error.hint) from None
    keys = {entry.name: labels.key(printable(entry.name)) for entry in disk.entries(root)}
    return {name: by_key[key] for name, key in keys.items() if key in by_key}


def _rows(file: Path) -> list[tuple[int, list[str]]]:
    """The rows below the header that are not empty, each with the number of its line."""
    try:
        lines = csv.reader(
            disk.read_bytes(file).decode("utf-8-sig").splitlines(), skipinitialspace=True
        )
        rows = [(lines.line_num, row) for row in lines if "".join(row).strip()]
    except (UnicodeError, csv.Error) as error:
        cause = f"{printable(file)} cannot be read: {reason(error)}"
        raise OwclError(cause, "save it as CSV in UTF-8") from None
    if not rows or [cell.strip().lower() for cell in rows[0][1]] != _COLUMNS:
        cause = f"{printable(file)} does not begin with the line {','.join(_COLUMNS)}"
        raise OwclError(cause, "save it as CSV with commas")
    return rows[1:]
