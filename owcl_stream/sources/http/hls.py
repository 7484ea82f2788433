"""HLS playlists. Python fetches the files, as FFmpeg would not verify their servers."""

import io
from collections.abc import Mapping
from http.client import HTTPException

import av
from av.container import InputContainer

from owcl_stream.domain.errors import reason
from owcl_stream.sources.http.client import TIMEOUT_S, HttpClient, Refused

_MAX_FILE_BYTES = 256 * 2**20
# These features work only with FFmpeg's own connections.
_OPTIONS = {"http_persistent": "0", "http_multiple": "0"}


def open_playlist(client: HttpClient, options: Mapping[str, str]) -> InputContainer:
    """Raises `OSError` for a file that cannot be fetched, now or while frames are read."""
    schemes = ("https://", client.url.partition("/")[0] + "//")

    def fetch(address: str, first: int = 0, end: int = 0) -> tuple[str, bytes]:
        """The address after any redirects, and the bytes from `first` up to `end`."""
        if not address.startswith(schemes):
            raise OSError("its playlist names a file that is encrypted, or is not served by HTTPS")
        try:
            with client.get(address, first, end) as reply:
                return reply.url, reply.read(_MAX_FILE_BYTES)
        except (OSError, Refused, HTTPException) as error:
            raise OSError(f"a file cannot be fetched: {reason(error)}") from None

    has_failed = False

    def io_open(address: str, _: int, part: dict[str, str]) -> io.BytesIO:
        nonlocal has_failed
        if has_failed:  # PyAV raises the first error, and would print the later ones
            return io.BytesIO()
        try:
            first, end = int(part.get("offset", 0)), int(part.get("end_offset", 0))
            return io.BytesIO(fetch(address, first, end)[1])
        except OSError:
            has_failed = True
            raise

    playlist, _ = fetch(client.url)  # segments are relative to this
    return av.open(
        playlist,
        format="hls",
        container_options={**options, **_OPTIONS},
        metadata_errors="replace",
        timeout=TIMEOUT_S,
        io_open=io_open,
    )
