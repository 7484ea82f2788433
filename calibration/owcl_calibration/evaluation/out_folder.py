"""The folder that an evaluation writes its results and its report to."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.storage.state import create_private, create_private_folder
from owcl_stream.tools.jobs import REPORT, RESULTS


def prepare(out: Path) -> None:
    try:
        create_private_folder(out)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise OwclError(f"{out} cannot be written to: {reason(error)}", "change --out") from None


def write(out: Path, figures: Mapping[str, Any], page: str) -> None:
    """Write both files, and print the figures for the parent process."""
    text = msgspec.json.encode(figures)
    (out / RESULTS).write_bytes(msgspec.json.format(text) + b"\n")
    with create_private(out / REPORT) as file:  # it holds pictures of the mistakes
        file.write(page.encode())
    sys.stdout.buffer.write(text)
