"""Writing the private files of a data set."""

from pathlib import Path

from owcl_stream.storage.state import create_private, create_private_folder


def write_file(path: Path, content: bytes) -> None:
    create_private_folder(path.parent)
    with create_private(path) as file:
        file.write(content)
