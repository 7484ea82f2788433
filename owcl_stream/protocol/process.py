"""How a child process is started, gets its settings, reports a failure and stops."""

import contextlib
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import msgspec

from owcl_stream.domain.errors import OwclError, Reported, describe

REFUSED = 65  # the exit status of a child that has said why it cannot work: do not restart it
PULSE = b"\x06"
_PULSE_EVERY_S = 0.2
_GRACE_S = 15
_MAX_UNWRITTEN_LOG_LINES = 1000
_SAFE_PATH = ["-P"] if sys.version_info >= (3, 11) else []  # no imports from the current folder

Settings = TypeVar("Settings")

_early: dict[str, "subprocess.Popen[bytes]"] = {}  # by module; they wait for their settings


def start_early(module: str) -> None:
    """Let the next `spawn` of this module find it with its imports done, and its output piped."""
    _early[module] = _start(module, subprocess.PIPE)


def spawn(
    module: str, settings: object, stdout: int | None = None, shares: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Start `python -m module`. It stops when its standard input closes, so it is never orphaned.

    The settings go through that pipe, as the arguments would show a camera's password to `ps`.
    """
    child = _early.pop(module, None) or _start(module, stdout, shares)
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):  # it has died already, which its status will tell
        child.stdin.write(msgspec.json.encode(settings) + b"\n")
        child.stdin.flush()
    return child


def _start(
    module: str, stdout: int | None = None, shares: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, *_SAFE_PATH, "-m", module],
        stdin=subprocess.PIPE,
        stdout=stdout,
        pass_fds=shares,
        start_new_session=True,  # Ctrl-C reaches the parent alone, which stops things in order
    )


def stop(child: "subprocess.Popen[bytes]") -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        child.stdin.close()
    try:
        child.wait(_GRACE_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
    if child.stdout:
        child.stdout.close()


class WatchdogPing:
    """A child calls it from its loop, so that the supervisor can tell when that hangs."""

    def __init__(self) -> None:
        self._due = 0.0
        os.set_blocking(sys.stdout.fileno(), False)

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PULSE_EVERY_S
            with contextlib.suppress(OSError):  # the supervisor is behind, or is gone
                os.write(sys.stdout.fileno(), PULSE)

    def end(self) -> None:
        """The loop is over, and the silence that follows is no hang."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def call(module: str, settings: object) -> bytes:
    """Run a child to its end, and return its standard output."""
    child = spawn(module, settings, subprocess.PIPE)
    assert child.stdout
    try:
        with child.stdout:
            output = child.stdout.read()
        child.wait()
    finally:
        stop(child)
    if child.returncode:
        kind = Reported if child.returncode == REFUSED else OwclError
        raise kind(f"{module} failed with the exit status {child.returncode}; see standard error")
    return output


def lower_priority() -> None:
    """Leave the processor to inference: lower the priority of this thread and those it starts."""
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        os.nice(10)


class BackgroundLog(logging.Handler):
    """Writes to standard error from its own thread, so that a slow reader holds up no other."""

    def __init__(self) -> None:
        super().__init__()
        self._lines = queue.Queue[str](_MAX_UNWRITTEN_LOG_LINES)
        self._dropped = 0
        threading.Thread(target=self._write_lines, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"owcl: {self._dropped} lines of the log were dropped\n" if self._dropped else ""
        try:
            self._lines.put_nowait(f"{gap}{self.format(record)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def flush(self, timeout_s: float | None = 1.0) -> None:
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, timeout_s)

    def _write_lines(self) -> None:
        # Not through sys.stderr: a thread that is blocked in that keeps its lock at the exit.
        while line := self._lines.get():
            with contextlib.suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))
            self._lines.task_done()


def log_to_stderr(handler: logging.Handler | None = None) -> None:
    warnings.filterwarnings("ignore", module="PIL")  # about odd metadata in an image that it read
    handler = handler or logging.StreamHandler()
    handler.setFormatter(logging.Formatter("owcl: %(message)s"))
    for package in ("owcl_stream", "owcl_calibration", "__main__"):
        logging.getLogger(package).handlers = [handler]
        logging.getLogger(package).propagate = False  # a library may give the root a handler
        logging.getLogger(package).setLevel(logging.INFO)


def run_child(
    work: Callable[[Settings, threading.Event], None], kind: type[Settings], grace_s: float = 10
) -> NoReturn:
    """A child's `main`: call `work` with the settings and an event that asks it to stop."""
    log_to_stderr(background_log := BackgroundLog())
    stopping = threading.Event()
    if not (line := sys.stdin.buffer.readline()):  # it was started early, and is not needed
        os._exit(0)
    settings = msgspec.json.decode(line, type=kind)

    def follow_parent() -> None:
        os.read(0, 1)
        stopping.set()
        threading.Event().wait(grace_s)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    status = 0
    try:
        work(settings, stopping)
    except (OwclError, OSError) as error:
        logging.getLogger(__name__).error("%s", describe(error))
        status = REFUSED
    except Exception:
        traceback.print_exc()
        status = 1
    background_log.flush()
    sys.stdout.flush()
    os._exit(status)  # a thread blocked in a camera's driver must not hold up the exit
