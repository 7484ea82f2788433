"""The text files of a data set."""

import json
from pathlib import Path

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import disk
from owcl_stream.sources.frame import printable


def read(file: Path) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32."""
    try:
        content = disk.read_bytes(file)
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise OwclError(f"{printable(file)} is not UTF-8 text", "save it as UTF-8") from None
    except OSError as error:
        raise OwclError(f"{printable(file)} cannot be read: {reason(error)}") from None
