"""A camera or a video behind an RTSP or HTTP address."""

import errno
from collections.abc import Iterator
from urllib.parse import urlsplit

import av
import av.error
from av.container import InputContainer

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import hls, logins, tls, video
from owcl_stream.sources.frame import Damaged, Frame, SourceFailed, no_frames

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_HTTP_TIMEOUT_S = 5.0
# A camera that loses power does not close its connection, so this timeout delays its recovery.
_RTSP_TIMEOUT_S = 2.5
_RTSP_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and can stall
    "allowed_media_types": "video",
    "probesize": "32",  # the minimum: the server names the codec, and probing takes seconds
}
_HTTP_OPTIONS = {"fpsprobesize": "0"}  # the rate is never used
# FFmpeg opens the addresses that these formats list without its TLS options.
_PLAYLIST_FORMATS = {"concat", "dash", "hls", "imf", "sdp"}
_MIN_LIBAVFORMAT_FOR_RTSPS = 62  # FFmpeg 8; earlier ones ignore the TLS options there


class NetworkSource:
    def __init__(self, url: str, trust: tls.Trust | None = None) -> None:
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
        self._is_rtsp, self._is_tls = scheme.startswith("rtsp"), self._url.startswith(tls.SCHEMES)
        self._timeout_s = _RTSP_TIMEOUT_S if self._is_rtsp else _HTTP_TIMEOUT_S
        self._has_opened = False
        if self._trust.certificate:
            self._trust.context()  # raises if the file cannot be used
        if scheme == "rtsps" and av.library_versions["libavformat"][0] < _MIN_LIBAVFORMAT_FOR_RTSPS:
            cause = f"PyAV {av.__version__} cannot verify {self.name}"
            raise OwclError(cause, "install av>=16", "missing_dependency")

    def frames(self) -> Iterator[Frame | Damaged]:
        live = True
        try:
            with self._open() as container:
                self._has_opened = True
                live = self._is_rtsp or not container.duration  # only a recording has a duration
                yield from video.decode(container, live)
            problem = OwclError("the stream ended")
        except (av.FFmpegError, OSError, ValueError) as error:
            problem = self._explain(error)
            if not live:
                yield Damaged(f"{self.name} cannot be read: {problem}")
            elif self._is_permanent(error):
                cause = f"{self.name} cannot be read: {problem.cause}"
                raise SourceFailed(cause, problem.hint, problem.code) from None
        if live:
            raise no_frames(self.name, problem.cause, problem.hint)

    def _open(self) -> InputContainer:
        options = _RTSP_OPTIONS if self._is_rtsp else _HTTP_OPTIONS
        options = options | self._trust.ffmpeg_options()  # a redirect may lead to TLS
        if is_https := self._is_tls and not self._is_rtsp:
            options["format_whitelist"] = ",".join(av.formats_available - _PLAYLIST_FORMATS)
        try:
            return av.open(
                self._url,
                container_options=options,
                timeout=self._timeout_s,
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            if not (is_https and error.errno == errno.EINVAL):  # EINVAL: not in the whitelist
                raise
        return hls.open_playlist(self._url, self._trust, _HTTP_OPTIONS, self._timeout_s)

    def _is_permanent(self, error: Exception) -> bool:
        """Whether not to retry. Cameras lock out a client that repeats a wrong password."""
        # An RTSP relay answers 404 until its camera has started, so a 404 is final only over HTTP.
        refusals = av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError
        mistakes = refusals if self._is_rtsp else av.error.HTTPClientError | ValueError
        return isinstance(error, mistakes) and not self._has_opened

    def _explain(self, error: Exception) -> OwclError:
        if isinstance(error, av.error.HTTPUnauthorizedError):
            hint = "give USER:PASSWORD@ before the host, with any % in them written as %25"
            return OwclError("the user or password is wrong or missing", hint, "unauthorized")
        if isinstance(error, av.error.ExitError):  # FFmpeg's error for a timeout
            return OwclError("the server is silent")
        if isinstance(error, av.error.InvalidDataError) and self._is_rtsp:
            return OwclError("the server is silent, or does not speak RTSP")
        if self._is_tls and getattr(error, "errno", None) == errno.EIO:
            refusal = self._trust.certificate_error(*self._server, self._timeout_s)
            return refusal or OwclError("the connection broke, or a certificate is refused")
        return OwclError(logins.without_secrets(reason(error)))
