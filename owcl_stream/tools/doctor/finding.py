"""The result of a check, and the report. This must load even if NumPy or OpenCV is broken."""

import sys
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from owcl_stream.domain.errors import OwclError, as_owcl_error, reason

Part = Literal["libraries", "providers", "bundle", "cameras", "state", "disk"]
Status = Literal["ok", "warning", "fault"]

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


class Finding(msgspec.Struct, frozen=True):
    part: Part
    status: Status
    what: str
    hint: str | None = msgspec.field(default=None, name="cure")


def from_error(part: Part, error: Exception, default_hint: str) -> Finding:
    """A fault, with the error's own hint if it has one."""
    if not isinstance(error, OwclError | OSError):
        return Finding(part, "fault", reason(error), default_hint)
    known = as_owcl_error(error)
    return Finding(part, "fault", known.cause, known.hint or default_hint)


def guarded(part: Part, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Turn a check's exception into a fault, so that the other checks still run."""
    try:
        yield from findings
    except Exception as error:
        yield from_error(part, error, "check the path and its permissions, and the faults above")


def report(findings: Iterable[Finding], as_json: bool) -> int:
    """Print the findings, and return the exit status."""
    findings = printable(findings)
    if as_json or not sys.stdout.isatty():
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(findings))
    else:
        columns = Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold")
        table = Table(*columns, box=None, show_header=False, pad_edge=False)
        for finding in findings:
            hint = Text(f"\nto fix it: {finding.hint}" if finding.hint else "", "bold")
            status = Text(finding.status, _COLOURS[finding.status])
            table.add_row(finding.part, status, Text(finding.what) + hint)
        Console().print(table)
    return exit_status(findings)


def exit_status(findings: Iterable[Finding]) -> int:
    return int(any(finding.status == "fault" for finding in findings))


def printable(findings: Iterable[Finding]) -> list[Finding]:
    return [
        Finding(f.part, f.status, _sanitize(f.what), f.hint and _sanitize(f.hint)) for f in findings
    ]


def _sanitize(text: str) -> str:
    return "".join(c if c.isprintable() else "\ufffd" for c in text)
