"""The frames of an RTSP stream."""

import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import av
import av.error

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import video
from owcl_stream.sources.frame import Damaged, Frame
from owcl_stream.sources.http import auth
from owcl_stream.sources.http.client import Refused, wrong_login
from owcl_stream.sources.silence import SilenceLimit
from owcl_stream.sources.tls import Trust

PORTS = {"rtsp": 554, "rtsps": 322}
# A camera that loses power does not close its connection, so this timeout delays its recovery.
SILENCE_S = 2.5
_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and can stall
    "allowed_media_types": "video",
    "probesize": "32",  # the minimum: the server names the codec, and probing takes seconds
}


class RtspStream:
    """One attempt at reading an address."""

    is_live = True

    def __init__(self, url: str, trust: Trust, fps: float | None) -> None:
        self.has_opened = False
        self._url, self._trust, self._fps = url, trust, fps

    def frames(self) -> Iterator[Frame | Damaged]:
        options = _OPTIONS | self._trust.ffmpeg_options()
        try:
            with av.open(
                self._url, container_options=options, timeout=SILENCE_S, metadata_errors="replace"
            ) as container:
                self.has_opened = True
                limit = SilenceLimit(SILENCE_S, self._fps)
                yield from video.decode(container, True, limit)
        except av.error.HTTPUnauthorizedError:
            raise self._login_error() from None
        except av.error.HTTPForbiddenError as error:
            raise Refused(reason(error)) from None
        except av.error.InvalidDataError:
            raise OSError("the server is silent, or does not speak RTSP") from None

    def _login_error(self) -> OwclError:
        """FFmpeg answers only MD5 digests, so under another even the right password fails."""
        others = [own.algorithm for own in self._challenges() if own.hash_name != "md5"]
        if not (others and urlsplit(self._url).username):
            return wrong_login()
        return Refused(
            f"it asks for a {others[0][:20]} digest, which FFmpeg cannot answer over RTSP",
            "set its RTSP digest algorithm to MD5, or use its HTTP stream",
            "unauthorized",
        )

    def _challenges(self) -> list[auth.Challenge]:
        """What the server asks of a request without a login."""
        parts = urlsplit(self._url)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        server = parts.hostname, parts.port or PORTS[parts.scheme]
        with suppress(OSError, ValueError), ExitStack() as stack:
            connection = stack.enter_context(socket.create_connection(server, SILENCE_S))
            if parts.scheme == "rtsps":
                secure = self._trust.context().wrap_socket(connection, server_hostname=server[0])
                connection = stack.enter_context(secure)
            connection.sendall(f"DESCRIBE {address} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            reply = connection.recv(2**14).decode("latin-1")
            return auth.challenges(re.findall(r"(?im)^WWW-Authenticate:\s*([^\r\n]*)", reply))
        return []
