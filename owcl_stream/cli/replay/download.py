"""Fetching CORe50's zip from its authors."""

import http.client
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

from rich.progress import DownloadColumn

from owcl_stream.cli import output
from owcl_stream.errors import OwclError, reason

URL = "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip"
_TIMEOUT_S = 30


def core50(root: Path, url: str) -> Path:
    """The zip, fetched unless it is there. `root` is its path, or the folder for it."""
    path = root if root.suffix.lower() == ".zip" else root / Path(URL).name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        _fetch(url, partial)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else reason(error)
        raise OwclError(
            f"{url} could not be downloaded: {cause}; run the command again to go on"
        ) from None
    if not zipfile.is_zipfile(partial):
        partial.unlink()
        raise OwclError(f"{url} did not give a zip file; check the address")
    return partial.rename(path)


def _fetch(url: str, partial: Path) -> None:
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
        task = bar.add_task("downloading CORe50", total=size, completed=start)
        while block := response.read(1 << 16):
            bar.advance(task, file.write(block))
    if size not in (None, partial.stat().st_size):
        raise OSError("the connection closed early")
