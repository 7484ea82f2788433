"""The body of an HTTP reply, as a file that FFmpeg can read."""

import io
from http import HTTPStatus
from http.client import HTTPException

from owcl_stream.sources.http.client import HttpClient, Refused
from owcl_stream.sources.silence import SilenceLimit

_CHUNK_BYTES, _HEAD_BYTES = 2**16, 16
_ENDLESS_BYTES = 2**31 - 1  # some live streams claim this length or more


class Body:
    """`read` returns what has arrived. After an error it gives no more, and `check` raises it.

    FFmpeg would read again after an exception, and PyAV would print each later one.
    """

    def __init__(self, client: HttpClient, limit: SilenceLimit) -> None:
        self._client, self._limit = client, limit
        self._reply = reply = client.get(client.url)
        self.content_type = reply.headers.get_content_type()
        self._has_ranges = reply.headers["Accept-Ranges"] == "bytes"
        self._length = reply.length or 0
        self.is_finite = self._length > 0 and (self._has_ranges or self._length < _ENDLESS_BYTES)
        self._error: Exception | None = None
        self._position = 0  # of the next byte to return
        self._buffer, self._buffer_end = b"", 0
        self._start = b""  # the first bytes that were received
        while len(self._buffer) < _HEAD_BYTES and (more := self._receive()):
            self._buffer += more
        self.head = self._buffer

    def read(self, size: int = _CHUNK_BYTES) -> bytes:
        if self.is_finite and self._position >= self._length:
            return b""
        is_behind = self._position < self._buffer_end - len(self._buffer)
        if is_behind or (
            self._has_ranges and self._position > self._buffer_end + 16 * _CHUNK_BYTES
        ):
            self._request_again()
        while self._position >= self._buffer_end:
            if not (chunk := self._receive()):
                return b""
            self._buffer = chunk
        data = b"" if self._error else self._buffer[self._position - self._buffer_end :][:size]
        self._position += len(data)
        return data

    def seekable(self) -> bool:
        """Without ranges, a jump back downloads the start again. Only an MP4 needs that."""
        return self.is_finite and (self._has_ranges or self.head[4:8] == b"ftyp")

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._length}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def tell(self) -> int:
        return self._position

    def check(self) -> None:
        if self._error:
            raise self._error

    def would_repeat(self) -> bool:
        """Whether a new request starts with the same bytes, as a file does, but no camera."""
        try:
            with self._client.get(self._client.url) as reply:
                return reply.read(len(self._start)) == self._start
        except (OSError, HTTPException, Refused):
            return False

    def close(self) -> None:
        self._reply.close()

    def _request_again(self) -> None:
        self._reply.close()
        try:
            self._reply = self._client.get(self._client.url, self._position)
        except (OSError, Refused) as error:
            self._error = error
        else:
            is_range = self._reply.status == HTTPStatus.PARTIAL_CONTENT
            self._buffer, self._buffer_end = b"", self._position if is_range else 0

    def _receive(self) -> bytes:
        if self._error:
            return b""
        try:
            if self._reply.fp:  # urllib has no public way to change a timeout
                self._reply.fp.raw._sock.settimeout(self._limit.seconds)  # type: ignore[attr-defined]
            chunk = self._reply.read1(_CHUNK_BYTES)
            if not chunk and self.is_finite and self._buffer_end < self._length:
                raise HTTPException
        except HTTPException:
            self._error, chunk = OSError("the connection broke"), b""
        except OSError as error:
            self._error, chunk = error, b""
        self._buffer_end += len(chunk)
        self._start += chunk[: _CHUNK_BYTES - len(self._start)]
        return chunk
