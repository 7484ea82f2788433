"""Writing predictions to a file or a pipe from a thread, because a disk or reader may be slow."""

import errno
import logging
import os
import select
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.domain.words import count
from owcl_stream.protocol.codec import json_line

MAX_UNWRITTEN = 10_000  # lines for each source; a recording pauses long before this limit

log = logging.getLogger(__name__)


class PredictionWriter:
    """Writes each line completely or not at all. On a full disk it skips lines, and goes on."""

    def __init__(
        self,
        descriptor: int,
        name: str,
        format_line: Callable[[Prediction], bytes] = json_line,
    ) -> None:
        self.unwritten = Counter[str]()  # by source
        self.dropped = Counter[str]()
        self._descriptor, self._name, self._format_line = descriptor, name, format_line
        self._lines: deque[tuple[str, bytes]] = deque()
        self._changed = threading.Condition()
        self._error: OSError | None = None
        self._lost, self._is_full = 0, False
        self._line_break = b"\n" if _has_partial_line(descriptor) else b""
        threading.Thread(target=self._write_lines, daemon=True).start()

    def write(self, prediction: Prediction) -> None:
        """Queue a prediction without blocking."""
        source = prediction.source
        with self._changed:
            if self.unwritten[source] >= MAX_UNWRITTEN:
                if not self.dropped[source]:
                    log.warning("%s is too slow; dropping predictions of %s", self._name, source)
                self.dropped[source] += 1
            elif line := self._format_line(prediction):
                self._lines.append((source, line))
                self.unwritten[source] += 1
                self._changed.notify_all()

    def check(self) -> None:
        """Raise the error that stopped the writing thread, if there is one."""
        if self._error:
            raise self._error

    def close(self, timeout_s: float) -> None:
        """Wait for the queued lines. Those not written within the timeout count as dropped."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or not self.unwritten.total(), timeout_s)
            self.dropped += self.unwritten
            self._lines.clear()

    def check_complete(self) -> None:
        """Raise an error if the writing failed, or if the disk had no room for a line."""
        self.check()
        if self._lost:
            cause = f"{self._name} lacks {count(self._lost, 'prediction')}, as its disk was full"
            raise OwclError(cause, "free some space", "disk_full")

    def _write_lines(self) -> None:
        while not self._error:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                source, line = self._lines.popleft()
            try:
                self._write_line(self._line_break + line)
            except OSError as error:
                self._error = error
            with self._changed:
                self.unwritten[source] -= 1
                self._changed.notify_all()

    def _write_line(self, line: bytes) -> None:
        done = 0
        try:
            while done < len(line):
                try:
                    done += os.write(self._descriptor, line[done:])
                except BlockingIOError:  # the reader has made its pipe non-blocking
                    select.select([], [self._descriptor], [])
            self._is_full, self._line_break = False, b""
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if done:
                os.ftruncate(self._descriptor, os.lseek(self._descriptor, -done, os.SEEK_CUR))
            if not self._is_full:
                log.warning("the disk of %s is full; free some space", self._name)
            self._lost, self._is_full = self._lost + 1, True


def _has_partial_line(descriptor: int) -> bool:
    """Whether a file's last line is incomplete, as it may be after a power cut."""
    path = Path(f"/dev/fd/{descriptor}")  # opened again, because the descriptor is write-only
    with suppress(OSError):  # the file is empty or unreadable
        if path.is_file():
            with path.open("rb") as file:
                file.seek(-1, os.SEEK_END)
                return file.read(1) != b"\n"
    return False
