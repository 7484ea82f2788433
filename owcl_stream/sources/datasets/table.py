"""A CSV file that lists images: its rows, and what each of its columns holds."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import files
from owcl_stream.sources.datasets import text
from owcl_stream.sources.datasets.media_index import MediaIndex
from owcl_stream.sources.datasets.splits import folder_splits
from owcl_stream.sources.frame import printable

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS, _MAX_COLUMNS = 1000, 2000
# Column names, in lower case and without punctuation.
_FILE = r"(image|img|photo|picture)?(file)?(s|names?|paths?|id|url)?"
_SPLIT = r"split|set|subset|dataset|partition|usage|phase"
_LABELS = (  # the best first
    r"(label|class|category|object)(name|text)s?",
    r"labels?|class(es)?|category|categories|choice|species|breed|tags?|target",
    r"(label|class|category)(id|index|idx)",
)
_WEAK_LABEL = r"name|object|type|kind|item|product"
_CORNERS = (r"(bbox)?(xmin|x1|left)", r"(bbox)?(ymin|y1|top)")
_CORNERS_AFTER = (r"(bbox)?(xmax|x2|right)", r"(bbox)?(ymax|y2|bottom)")
_CORNER_AND_SIZE = ("bboxx", "bboxy", "bboxw(idth)?", "bboxh(eight)?")
WIDTH, HEIGHT = r"(image|img)?width", r"(image|img)?height"
_GEOMETRY = "|".join([*_CORNERS, *_CORNERS_AFTER, *_CORNER_AND_SIZE, WIDTH, HEIGHT])
_UNCLEAR_BOX = r"b?box(es)?|[xy](min|max|center|centre|[012])|[xy]|c[xy]"

Row = Sequence[str]


@dataclass(frozen=True)
class Table:
    name: str
    header: Row  # empty cells if the file has none
    rows: dict[int, Row]  # by line number; each is as wide as the header
    file_column: int

    def column(self, pattern: str) -> int | None:
        return next(iter(self.columns(pattern)), None)

    def columns(self, pattern: str) -> list[int]:
        named = (index for index, name in enumerate(self.header) if _is_called(pattern, name))
        return [index for index in named if index != self.file_column]

    def values(self, column: int) -> list[str]:
        return [row[column] for row in self.rows.values() if row[column]]

    @property
    def names_its_label(self) -> bool:
        return any(map(self.columns, _LABELS))

    def split_column(self) -> int | None:
        for column in self._other_columns():
            values = list(set(self.values(column)))[:_SAMPLED_ROWS]
            is_label = any(column in self.columns(pattern) for pattern in _LABELS)
            splits = [value for value in values if folder_splits([value])]
            is_named = column in self.columns(_SPLIT)
            if splits and not is_label and (is_named or splits == values):
                return column
        return None

    def label_columns(self) -> list[int]:
        """One column of labels; or a column of 0 and 1 for each class, named in the header."""
        split = self.split_column()
        others = [column for column in self._other_columns() if column != split]
        flags = [column for column in others if self._has_flags(column)]
        are_classes = len(flags) > 1 and flags == others and all(self.header[c] for c in flags)
        if are_classes and (not self.names_its_label or self._is_one_hot(flags)):
            return flags
        others = [column for column in others if column not in self.columns(_GEOMETRY)]
        for pattern in (*_LABELS, _WEAK_LABEL):
            if named := [column for column in self.columns(pattern) if column in others]:
                others = [column for column in named if not self._has_numbers(column)] or named
                break
        else:
            unnamed = [column for column in others if not self.header[column]]
            others = [column for column in others if not self._counts_rows(column)] or unnamed
        if len({tuple(self.values(column)) for column in others}) == 1:
            return others[:1]
        if not others:
            raise OwclError(f"{self.name} has no column of labels", "add one called label")
        shown = ", ".join(repr(self.header[column] or column + 1) for column in others[:6])
        raise OwclError(
            f"{self.name}: the label may be in any of the columns {shown}",
            "call one of them label_name in the header; for boxes, add xmin, ymin, xmax and ymax",
        )

    def box_columns(self) -> tuple[list[int], bool] | None:
        """The four columns of a box, and whether the last two are its size and not a corner."""
        for patterns, has_size in ((_CORNERS + _CORNERS_AFTER, False), (_CORNER_AND_SIZE, True)):
            found = [column for column in map(self.column, patterns) if column is not None]
            if len(found) == 4:
                return found, has_size
        if (unclear := self.column(_UNCLEAR_BOX)) is not None:
            raise OwclError(
                f"{self.name}: the column {self.header[unclear]!r} does not say where its box is",
                "give the columns xmin, ymin, xmax and ymax, or export COCO or YOLO",
            )
        return None

    def _other_columns(self) -> list[int]:
        columns = range(len(self.header))
        return [column for column in columns if column != self.file_column and self.values(column)]

    def _has_flags(self, column: int) -> bool:
        return all(flag(value) is not None for value in self.values(column))

    def _is_one_hot(self, columns: list[int]) -> bool:
        """Unlike a `label` of 0 or 1 beside a column such as `is_valid`."""
        return all(sum(bool(flag(row[c])) for c in columns) == 1 for row in self.rows.values())

    def _has_numbers(self, column: int) -> bool:
        return all(re.fullmatch(r"[-\d.,]+", value) for value in self.values(column))

    def _counts_rows(self, column: int) -> bool:
        """Whether it is an index, such as pandas writes, or a time."""
        values = self.values(column)
        return self._has_numbers(column) and len(set(values)) == len(values)


def flag(cell: str) -> bool | None:
    """The value of a cell in a class's own column."""
    if re.fullmatch(r"1([.,]0+)?|true", cell, re.IGNORECASE):
        return True
    return False if re.fullmatch(r"0([.,]0+)?|false|", cell, re.IGNORECASE) else None


def read(file: Path, index: MediaIndex) -> Table | None:
    """None if no column names images. The delimiter is the one that gives the best such column."""
    content, name = text.read(file), printable(file)
    samples = {
        delimiter: _rows(content, delimiter, name, _SAMPLED_ROWS) for delimiter in _DELIMITERS
    }
    scores = {
        (delimiter, column): _file_score([row[column] for row in rows.values()], index)
        for delimiter, rows in samples.items()
        for column in range(max(map(len, rows.values()), default=0))
    }
    if not any(found or with_suffix for found, with_suffix, _ in scores.values()):
        return None
    # A whole line that ends in a path also names a file, so a delimiter must divide it.
    delimiter, column = max(scores, key=lambda key: (*scores[key], _width(samples[key[0]])))
    rows = _rows(content, delimiter, name)
    header_line = _header_line(rows, column, index)
    header = rows.get(header_line) or [""] * len(next(iter(rows.values())))
    data = {
        line: row
        for line, row in rows.items()
        if line > header_line and row != header and (row[column] or _width({line: row}) > 1)
    }
    return Table(name, header, data, column)


def _rows(content: str, delimiter: str, name: str, limit: int | None = None) -> dict[int, Row]:
    """The rows that are neither empty nor comments, all of one width."""
    lines = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: dict[int, list[str]] = {}
    try:
        for row in lines:
            if any(cells := [cell.strip() for cell in row]) and not cells[0].startswith("# "):
                rows[lines.line_num] = cells
            if len(rows) == limit:
                break
    except csv.Error as error:
        if not limit:  # a sample may have the wrong delimiter
            cause = f"{name}, line {lines.line_num} is not valid CSV: {reason(error)}"
            raise OwclError(cause, "look for a quote that is not closed") from None
    width = min(max(map(len, rows.values()), default=0), _MAX_COLUMNS)
    return {line: (row + [""] * width)[:width] for line, row in rows.items()}


def _width(rows: dict[int, Row]) -> int:
    return max(sum(map(bool, row)) for row in rows.values())


def _file_score(cells: list[str], index: MediaIndex) -> tuple[int, int, bool]:
    """How many files a column names, how many cells have a file's suffix, and if its name fits."""
    found = {cell for cell in set(cells) if cell and index.candidates(cell)}
    with_suffix = sum(files.is_media(Path(cell)) for cell in set(cells))
    return len(found), with_suffix, any(_is_called(_FILE, cell) for cell in cells[:20])


def _header_line(rows: dict[int, Row], column: int, index: MediaIndex) -> int:
    """The line of the header, which may lie below a title. 0 if there is none."""
    above = []
    for line, row in rows.items():
        if index.candidates(row[column]) or files.is_media(Path(row[column])):
            break
        above.append(line)
    wide = [line for line in above if rows[line][column] and _width({line: rows[line]}) > 1]
    named = [line for line in above if _is_called(_FILE, rows[line][column])]
    return max([line for line in named if line in wide] or wide or above or [0])


def _is_called(pattern: str, name: str) -> bool:
    letters = re.sub(r"[\W_]", "", name.casefold())
    return bool(letters and re.fullmatch(pattern, letters))
