"""HLS over HTTPS. Python fetches it, as FFmpeg would not verify the servers of its segments."""

import io
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import URLError
from urllib.parse import unquote, urlsplit

import av
from av.container import InputContainer

from owcl_stream.sources.tls import Trust

_MAX_FILE_BYTES = 256 * 2**20
# These features work only with FFmpeg's own connections.
_OPTIONS = {"http_persistent": "0", "http_multiple": "0"}


def open_playlist(
    url: str, trust: Trust, options: Mapping[str, str], timeout_s: float
) -> InputContainer:
    """Raises `OSError` for a file that cannot be fetched, now or while frames are read."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username:
        user, password = unquote(parts.username), unquote(parts.password or "")
        logins.add_password(None, f"https://{host}/", user, password)
    opener = urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=trust.context()),
        urllib.request.HTTPDigestAuthHandler(logins),
        urllib.request.HTTPBasicAuthHandler(logins),
        urllib.request.HTTPCookieProcessor(),
    )

    def fetch(address: str, first: int = 0, end: int = 0) -> tuple[str, bytes]:
        """The address after any redirects, and the bytes from `first` up to `end`."""
        if not address.startswith("https://"):
            raise OSError("its playlist names a file that is encrypted, or is not served by HTTPS")
        headers = {"Range": f"bytes={first}-{end - 1}"} if end else {}
        try:
            request = urllib.request.Request(address, headers=headers)
            with opener.open(request, timeout=timeout_s) as reply:
                return reply.url, reply.read(_MAX_FILE_BYTES)
        except URLError as error:
            raise OSError(f"a file cannot be fetched: {error.reason}") from None
        except (HTTPException, ValueError) as error:  # their messages contain the secret path
            raise OSError(f"a file cannot be fetched ({type(error).__name__})") from None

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

    playlist, _ = fetch(parts._replace(netloc=host).geturl())  # segments are relative to this
    return av.open(
        playlist,
        format="hls",
        container_options={**options, **_OPTIONS},
        metadata_errors="replace",
        timeout=timeout_s,
        io_open=io_open,
    )
