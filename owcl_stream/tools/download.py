"""Downloading a data set's archive. An interrupted download resumes, as CORe50 is 6 GB."""

import hashlib
import http.client
import logging
import urllib.error
import urllib.request
from pathlib import Path
from typing import Literal, NamedTuple

from rich.progress import DownloadColumn

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources.frame import printable
from owcl_stream.tools import output

DatasetName = Literal["core50", "cifar100"]


class DatasetArchive(NamedTuple):
    url: str
    suffix: str
    signature: bytes  # the first bytes of such a file
    algorithm: str
    checksum: str


ARCHIVES = {
    "core50": DatasetArchive(
        "http://bias.csr.unibo.it/maltoni/download/core50/core50_128x128.zip",
        "zip",
        b"PK\x03\x04",
        "md5",
        "745f3373fed08d69343f1058ee559e13",  # as listed by ContinualAI
    ),
    "cifar100": DatasetArchive(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "tar.gz",
        b"\x1f\x8b",
        "sha256",
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",  # TensorFlow Datasets'
    ),
}
_TIMEOUT_S, _BLOCK_BYTES = 30, 2**16

log = logging.getLogger(__name__)


def check_exists(root: Path) -> None:
    if not root.exists():
        hint = "check the path, or add --download"
        raise OwclError(f"{printable(root)} does not exist", hint, "not_found")


def fetch(name: DatasetName | None, root: Path, mirror: str | None = None) -> Path:
    """The data's path: `root`, or the named archive at or in `root`, downloaded if absent."""
    if not name:
        check_exists(root)
        return root
    archive = ARCHIVES[name]
    is_file = root.name.lower().endswith(f".{archive.suffix}")
    path, url = root if is_file else root / Path(archive.url).name, mirror or archive.url
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _download(url, partial := path.with_suffix(".partial"))
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else reason(error)
        hint = "run the command again to resume"
        raise OwclError(f"{url} could not be downloaded: {cause}", hint, "unavailable") from None
    with partial.open("rb") as file:
        start = file.read(len(archive.signature))
        digest = hashlib.new(archive.algorithm, start, usedforsecurity=False)
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    if start != archive.signature:
        partial.unlink()
        raise OwclError(f"{url} did not give a {archive.suffix} file", "check the address")
    if digest.hexdigest() != archive.checksum:
        if not mirror:
            partial.unlink()
            raise OwclError(f"the file from {url} has a wrong checksum", "try again", "damaged")
        log.warning("%s is not the published archive: its checksum differs", path)  # maybe a subset
    return partial.rename(path)


def _download(url: str, partial: Path) -> None:
    # The last byte is requested again, because a range that starts at the file's end is an error.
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
        while block := response.read(_BLOCK_BYTES):
            bar.advance(task, file.write(block))
    if size not in (None, partial.stat().st_size):
        raise OSError("the connection closed early")
