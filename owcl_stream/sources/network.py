"""A camera or a video behind an RTSP or HTTP address."""

import errno
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

import av
import av.error

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import logins, rtsp, tls
from owcl_stream.sources.frame import Damaged, Frame, SourceFailed, no_frames
from owcl_stream.sources.http.client import Refused
from owcl_stream.sources.http.stream import HttpStream

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_PORTS = rtsp.PORTS | {"http": 80, "https": 443}
_MIN_LIBAVFORMAT_FOR_RTSPS = 62  # FFmpeg 8; earlier ones ignore the TLS options there


class NetworkSource:
    def __init__(self, url: str, trust: tls.Trust | None = None, fps: float | None = None) -> None:
        scheme, _, rest = logins.encoded(url.strip()).partition("://")
        scheme = scheme.lower()
        self._url, self._trust = f"{scheme}://{rest}", trust or tls.Trust()
        self.name, path = logins.split(self._url)
        try:
            parts = urlsplit(self.name)
            self._server = parts.hostname or "", parts.port or _PORTS[scheme]
        except ValueError:  # the port is not shown: it may be a password without its @
            hint = f"write {scheme}://USER:PASSWORD@HOST:PORT/PATH"
            raise OwclError(f"the {scheme}:// address has a malformed host or port", hint) from None
        self.identity = "{}://{}:{}".format(scheme, *self._server) + path
        self.has_path = bool(path)
        self.release_1_name = logins.without_logins(self._url)
        self._is_rtsp, self._fps = scheme.startswith("rtsp"), fps
        self._has_opened = False
        if self._trust.certificate:
            self._trust.context()  # raises if the file cannot be used
        if scheme == "rtsps" and av.library_versions["libavformat"][0] < _MIN_LIBAVFORMAT_FOR_RTSPS:
            cause = f"PyAV {av.__version__} cannot verify {self.name}"
            raise OwclError(
                cause, "install PyAV's wheel, or build it with FFmpeg 8", "missing_dependency"
            )

    def frames(self) -> Iterator[Frame | Damaged]:
        stream: rtsp.RtspStream | HttpStream
        if self._is_rtsp:
            stream = rtsp.RtspStream(self._url, self._trust, self._fps)
        else:
            stream = HttpStream(self._url, self.name, self._trust, self._fps)
        try:
            yield from stream.frames()
            problem = OwclError("the stream ended")
        except (av.FFmpegError, OSError, ValueError, Refused) as error:
            problem = self._explain(error)
            if not stream.is_live:
                yield Damaged(f"{self.name} cannot be read: {problem}")
            elif self._is_permanent(error) and not (self._has_opened or stream.has_opened):
                cause = f"{self.name} cannot be read: {problem.cause}"
                raise SourceFailed(cause, problem.hint, problem.code) from None
        finally:
            self._has_opened |= stream.has_opened
        if stream.is_live:
            raise no_frames(self.name, problem.cause, problem.hint)

    def _is_permanent(self, error: Exception) -> bool:
        """Whether not to retry. Cameras lock out a client that repeats a wrong password."""
        # An RTSP relay answers 404 until its camera has started, so a 404 is final only over HTTP.
        is_no_video = isinstance(error, ValueError) and not isinstance(error, ssl.SSLError)
        return isinstance(error, Refused) or (is_no_video and not self._is_rtsp)

    def _explain(self, error: Exception) -> OwclError:
        if isinstance(error, Refused):
            return error
        if isinstance(error, av.error.ExitError | TimeoutError):
            return OwclError("the server is silent")
        if isinstance(error, ssl.SSLCertVerificationError):
            return tls.refusal(error)
        if self._url.startswith("rtsps://") and getattr(error, "errno", None) == errno.EIO:
            refusal = self._trust.certificate_error(*self._server, rtsp.SILENCE_S)
            return refusal or OwclError("the connection broke, or a certificate is refused")
        return OwclError(logins.without_secrets(reason(error)))
