"""What a check finds, and how that is shown. It must load when NumPy or OpenCV does not."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from owcl_stream.domain.errors import OwclError, describe, reason

Part = Literal["libraries", "providers", "bundle", "cameras", "state", "disk"]
Status = Literal["ok", "warning", "fault"]

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


class Finding(msgspec.Struct, frozen=True):
    part: Part
    status: Status
    what: str
    cure: str | None = None


def from_error(part: Part, error: Exception, cure: str) -> Finding:
    """A fault. The error's own cure, if it names one, goes before the one that is given."""
    if isinstance(error, OwclError) and "; " in str(error):
        what, _, cure = reason(error).partition("; ")
        return Finding(part, "fault", what, cure)
    what = describe(error) if isinstance(error, OSError) else reason(error)
    return Finding(part, "fault", what, cure)


def guarded(part: Part, findings: Iterable[Finding]) -> Iterator[Finding]:
    """A check that breaks off is one more fault, and the others go on."""
    try:
        yield from findings
    except Exception as error:
        yield from_error(part, error, "check the path and its permissions, and the faults above")


def report(findings: Sequence[Finding], as_json: bool) -> int:
    """Print them, and give the exit status."""
    findings = [
        Finding(one.part, one.status, _plain(one.what), one.cure and _plain(one.cure))
        for one in findings
    ]
    if as_json or not sys.stdout.isatty():
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(findings))
    else:
        table = Table(box=None, show_header=False, pad_edge=False)
        table.add_column(no_wrap=True)
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for one in findings:
            cure = Text(f"\ncure: {one.cure}" if one.cure else "", "bold")
            table.add_row(one.part, Text(one.status, _COLOURS[one.status]), Text(one.what) + cure)
        Console().print(table)
    return int(any(one.status == "fault" for one in findings))


def _plain(text: str) -> str:
    return "".join(c if c.isprintable() else "\ufffd" for c in text)
