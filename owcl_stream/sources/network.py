"""A camera or a video behind an RTSP or HTTP address."""

import errno
from collections.abc import Iterator
from urllib.parse import urlsplit

import av
import av.error
from av.container import InputContainer

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.sources import hls, logins, tls, video
from owcl_stream.sources.frame import Damaged, Failed, Frame, Interrupted
from owcl_stream.sources.logins import without_secrets

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
_HTTP_TIMEOUT_S = 5.0
# A camera that loses power closes no connection. This, and the wait for a key frame, is how long
# it takes to get it back.
_RTSP_TIMEOUT_S = 2.5
_RTSP_OPTIONS = {
    "rtsp_transport": "tcp",  # UDP loses packets, and can stall
    "allowed_media_types": "video",
    "probesize": "32",  # the least; the server names the codec, and probing takes seconds
}
_HTTP_OPTIONS = {"fpsprobesize": "0"}  # the rate is never used
# FFmpeg opens the addresses that these formats list without its TLS options.
_PLAYLIST_FORMATS = {"concat", "dash", "hls", "imf", "sdp"}
_MIN_LIBAVFORMAT_FOR_RTSPS = 62  # FFmpeg 8; earlier ones ignore the TLS options there


class Network:
    def __init__(self, url: str, trust: tls.Trust | None = None) -> None:
        scheme, _, rest = logins.encoded(url.strip()).partition("://")
        scheme = scheme.lower()
        self._url, self._trust = f"{scheme}://{rest}", trust or tls.Trust()
        self.name, path = logins.split(self._url)
        try:
            parts = urlsplit(self.name)
            self._server = parts.hostname or "", parts.port or _PORTS[scheme]
        except ValueError:  # what stands for the port may be a password whose @ was left out
            raise OwclError(
                f"an address that starts with {scheme}:// has a malformed host or port; write "
                f"{scheme}://USER:PASSWORD@HOST:PORT/PATH"
            ) from None
        self.identity = "{}://{}:{}".format(scheme, *self._server) + path
        self.has_path = bool(path)
        self.release_1_name = logins.without_logins(self._url)
        self._is_rtsp, self._is_tls = scheme.startswith("rtsp"), self._url.startswith(tls.SCHEMES)
        self._timeout_s = _RTSP_TIMEOUT_S if self._is_rtsp else _HTTP_TIMEOUT_S
        self._has_opened = False
        if self._trust.certificate:
            self._trust.context()  # refuses a file that cannot be used
        if scheme == "rtsps" and av.library_versions["libavformat"][0] < _MIN_LIBAVFORMAT_FOR_RTSPS:
            raise OwclError(f"PyAV {av.__version__} cannot verify {self.name}; install av>=16")

    def frames(self) -> Iterator[Frame | Damaged]:
        live = True
        try:
            with self._open() as container:
                self._has_opened = True
                live = self._is_rtsp or not container.duration  # what has a length is a recording
                yield from video.decode(container, live)
            cause = "the stream ended"
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = self._cause(error)
            if not live:
                yield Damaged(f"{self.name} cannot be read: {cause}")
            elif self._is_mistyped(error):
                raise Failed(f"{self.name} cannot be read: {cause}") from None
        if live:
            raise Interrupted(f"{self.name} gives no frames: {cause}")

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
            if not (is_https and error.errno == errno.EINVAL):  # a format that is not listed
                raise
        return hls.open_playlist(self._url, self._trust, _HTTP_OPTIONS, self._timeout_s)

    def _is_mistyped(self, error: Exception) -> bool:
        """Then it is not tried again, as cameras lock out those who repeat a wrong password."""
        # An RTSP relay answers 404 until its camera has started, so only HTTP can be sure of that.
        refusals = av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError
        mistakes = refusals if self._is_rtsp else av.error.HTTPClientError | ValueError
        return isinstance(error, mistakes) and not self._has_opened

    def _cause(self, error: Exception) -> str:
        if isinstance(error, av.error.HTTPUnauthorizedError):
            return (
                "the user or password is wrong or missing; give USER:PASSWORD@ before the host, "
                "with any % in them written as %25"
            )
        if isinstance(error, av.error.ExitError):  # FFmpeg's word for a time-out
            return "the server is silent"
        if isinstance(error, av.error.InvalidDataError) and self._is_rtsp:
            return "the server is silent, or does not speak RTSP"
        if self._is_tls and getattr(error, "errno", None) == errno.EIO:
            refusal = self._trust.refusal(*self._server, self._timeout_s)
            return refusal or "the connection broke, or a certificate is refused"
        return without_secrets(reason(error))
