"""Results on standard output: for people on a terminal, and JSON Lines otherwise."""

import sys
from collections.abc import Iterable, Mapping

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, ProgressColumn
from rich.table import Table
from rich.text import Text

from owcl_stream.domain.examples import Status
from owcl_stream.protocol.codec import json_line
from owcl_stream.protocol.replies import Dismissed, Learned

SOME_SKIPPED = 3  # the exit status when the work is done but for the files that were named


def is_for_people(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def print_json(value: object) -> None:
    sys.stdout.buffer.write(json_line(value))
    sys.stdout.buffer.flush()


def say(line: str) -> None:
    """One line for people. What a terminal would obey in a file's name is shown, not obeyed."""
    print(plain(line), flush=True)


def rows(values: Iterable[object], shown: Iterable[Mapping[str, object]], as_json: bool) -> None:
    """`values` for programs, or `shown` as a table with its keys for headings."""
    if not is_for_people(as_json):
        for value in values:
            print_json(value)
    elif lines := list(shown):
        _table(Table(*lines[0], box=None, pad_edge=False), (line.values() for line in lines))


def record(value: object, shown: Mapping[str, object], as_json: bool) -> None:
    """`value` for programs, or `shown` with one key and its value to a line."""
    if is_for_people(as_json):
        _table(Table(box=None, show_header=False, pad_edge=False), shown.items())
    else:
        print_json(value)


def learned(receipt: Learned | Dismissed, as_json: bool) -> None:
    if is_for_people(as_json):
        say(f"{receipt.summary} (head {receipt.head_version})")
    else:
        print_json(receipt)


def verdict(status: Status, label: str | None) -> str:
    """In brackets unless it is a name, as a class may be called "unknown"."""
    return label or f"({status})"


def progress(amount: ProgressColumn | None = None) -> Progress:
    """A bar on standard error, if that is a terminal."""
    return Progress(
        *Progress.get_default_columns(),
        amount or MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )


def finish(skipped: int) -> None:
    if skipped:
        raise typer.Exit(SOME_SKIPPED)


def _table(table: Table, lines: Iterable[Iterable[object]]) -> None:
    for line in lines:
        table.add_row(*(Text(plain("" if cell is None else str(cell))) for cell in line))
    for column in table.columns:
        column.overflow = "fold"
        column.no_wrap = column.header == "id"  # one that is broken in two cannot be copied
    Console().print(table)


def plain(text: str) -> str:
    return "".join("\ufffd" if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)
