"""Fetching a data set's archive from its authors."""

import http.client
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from rich.progress import DownloadColumn

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.tools import output

_TIMEOUT_S = 30


@dataclass(frozen=True)
class DatasetArchive:
    url: str
    suffix: str
    signature: bytes  # how such a file starts


CORE50 = DatasetArchive(
    "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip", "zip", b"PK\x03\x04"
)
CIFAR100 = DatasetArchive(
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", "tar.gz", b"\x1f\x8b"
)


def fetch(archive: DatasetArchive, root: Path, url: str | None = None) -> Path:
    """The archive, fetched unless it is there. `root` is its path, or the folder for it."""
    is_named = root.name.lower().endswith(f".{archive.suffix}")
    path, url = root if is_named else root / Path(archive.url).name, url or archive.url
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        _receive(url, partial)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else reason(error)
        raise OwclError(
            f"{url} could not be downloaded: {cause}; run the command again to go on"
        ) from None
    with partial.open("rb") as file:
        start = file.read(len(archive.signature))
    if start != archive.signature:
        partial.unlink()
        raise OwclError(f"{url} did not give a {archive.suffix} file; check the address")
    return partial.rename(path)


def _receive(url: str, partial: Path) -> None:
    """Goes on from where an earlier try stopped, if the server can."""
    # The last byte is fetched again, as a range that starts at a file's end is an error.
    start = max(partial.stat().st_size - 1, 0) if partial.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"})
    with (
        urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response,
        partial.open("ab") as file,
        output.progress(DownloadColumn()) as bar,
    ):
        start = file.truncate(start if response.status == 206 else 0)
        length = response.headers["Content-Length"]
        size = start + int(length) if length else None
        task = bar.add_task("downloading", total=size, completed=start)
        while block := response.read(1 << 16):
            bar.advance(task, file.write(block))
    if size not in (None, partial.stat().st_size):
        raise OSError("the connection closed early")
