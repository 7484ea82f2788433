"""An output for predictions. It has its own thread, as a reader or a disk may be slow."""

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

MAX_UNWRITTEN = 10_000  # lines of one source. A recording waits long before it has so many.

log = logging.getLogger(__name__)


class PredictionWriter:
    """A line is written whole or not at all, and one that finds no room stops nothing."""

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
        self._line_break = b"\n" if _ends_amid_a_line(descriptor) else b""
        threading.Thread(target=self._write_lines, daemon=True).start()

    def write(self, prediction: Prediction) -> None:
        """Never waits."""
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
        """Raise the error that has ended the writing, if one has."""
        if self._error:
            raise self._error

    def close(self, timeout_s: float) -> None:
        """What is still unwritten after this time counts as dropped."""
        with self._changed:
            self._changed.wait_for(lambda: self._error or not self.unwritten.total(), timeout_s)
            self.dropped += self.unwritten
            self._lines.clear()

    def check_whole(self) -> None:
        self.check()
        if self._lost:
            raise OwclError(
                f"{self._name} lacks {count(self._lost, 'prediction')}, as its disk was full"
            )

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


def _ends_amid_a_line(descriptor: int) -> bool:
    """As a file may after a power cut. It is opened again, as the descriptor only writes."""
    path = Path(f"/dev/fd/{descriptor}")
    with suppress(OSError):  # it is empty, or may not be read
        if path.is_file():
            with path.open("rb") as file:
                file.seek(-1, os.SEEK_END)
                return file.read(1) != b"\n"
    return False
