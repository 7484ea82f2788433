"""Results on standard output: readable text on a terminal, and JSON Lines otherwise."""

import sys
from collections.abc import Iterable, Mapping

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, ProgressColumn
from rich.table import Table
from rich.text import Text

from owcl_stream.domain.events import FrameStatus
from owcl_stream.protocol.codec import json_line
from owcl_stream.protocol.replies import Dismissed, Learned

SOME_SKIPPED = 3  # the exit status when the work is done, except for some reported files
_MAX_TAKEN = 10


def prints_text(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def print_json(value: object) -> None:
    sys.stdout.buffer.write(json_line(value))
    sys.stdout.buffer.flush()


def say(line: str) -> None:
    """Print one line of text, without any control characters from names in it."""
    print(sanitize(line), flush=True)


def rows(values: Iterable[object], shown: Iterable[Mapping[str, object]], as_json: bool) -> None:
    """Print `values` as JSON, or `shown` as a table whose headings are its keys."""
    if not prints_text(as_json):
        for value in values:
            print_json(value)
    elif lines := list(shown):
        _print_table(Table(*lines[0], box=None, pad_edge=False), (line.values() for line in lines))


def record(value: object, shown: Mapping[str, object], as_json: bool) -> None:
    """Print `value` as JSON, or `shown` with one key and value on each line."""
    if prints_text(as_json):
        _print_table(Table(box=None, show_header=False, pad_edge=False), shown.items())
    else:
        print_json(value)


def learned(receipt: Learned | Dismissed, as_json: bool) -> None:
    if prints_text(as_json):
        say(f"{receipt.summary} (head {receipt.head_version})")
        taken = receipt.objects if isinstance(receipt, Learned) else []
        for each in taken[:_MAX_TAKEN]:
            say(f"  took {','.join(f'{at:.0f}' for at in each.box)} of {each.file}")
        if more := taken[_MAX_TAKEN:]:
            say(f"  and {len(more)} more, which --json lists")
    else:
        print_json(receipt)


def verdict(status: FrameStatus, label: str | None) -> str:
    """The label, or else the status in brackets, because a class may be named "unknown"."""
    return label or f"({status})"


def progress(amount: ProgressColumn | None = None) -> Progress:
    """A progress bar on standard error, shown only on a terminal."""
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


def _print_table(table: Table, lines: Iterable[Iterable[object]]) -> None:
    for line in lines:
        table.add_row(*(Text(sanitize("" if cell is None else str(cell))) for cell in line))
    for column in table.columns:
        column.overflow = "fold"
        column.no_wrap = column.header == "id"  # a wrapped id cannot be copied
    Console().print(table)


def sanitize(text: str) -> str:
    """Replace the control characters, which a terminal would execute."""
    return "".join("\ufffd" if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)
