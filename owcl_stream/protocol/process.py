"""Child processes: starting and stopping them, and their settings, logging and watchdog pings."""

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
import weakref
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import msgspec

from owcl_stream.domain.errors import OwclError, Reported, describe

REFUSED = 65  # the exit status of a child that has logged why it cannot work
PING = b"\x06"
_PING_EVERY_S = 0.2
_STOP_TIMEOUT_S = 15
_MAX_UNWRITTEN_LOG_LINES = 1000
_SAFE_PATH = ["-P"] if sys.version_info >= (3, 11) else []  # do not import from the current folder

Settings = TypeVar("Settings")

_early: dict[str, "subprocess.Popen[bytes]"] = {}  # by module; they wait for their settings
_children: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def _release_pipes() -> None:
    """In a fork, as of `multiprocessing`: its copy of a pipe would keep that child running."""
    for child in _children:
        if child.stdin and not child.stdin.closed:
            os.dup2(null := os.open(os.devnull, os.O_WRONLY), child.stdin.fileno(), False)
            os.close(null)


os.register_at_fork(after_in_child=_release_pipes)


def start_early(module: str) -> None:
    """Start a module now, with its output piped, so that a later `spawn` finds its imports done."""
    _early[module] = _start(module, subprocess.PIPE)


def spawn(
    module: str, settings: object, stdout: int | None = None, fds: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Start `python -m module`. It stops when its standard input closes, so it is never orphaned.

    The settings are sent through that pipe, because `ps` would show a password in the arguments.
    """
    child = _early.pop(module, None) or _start(module, stdout, fds)
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):  # it has died, as its exit status will show
        child.stdin.write(msgspec.json.encode(settings) + b"\n")
        child.stdin.flush()
    return child


def _start(module: str, stdout: int | None, fds: Sequence[int] = ()) -> "subprocess.Popen[bytes]":
    child = subprocess.Popen(
        [sys.executable, *_SAFE_PATH, "-m", module],
        stdin=subprocess.PIPE,
        stdout=stdout,
        pass_fds=fds,
        start_new_session=True,  # so only the parent gets Ctrl-C, and stops the children in order
    )
    _children.add(child)
    return child


def stop(child: "subprocess.Popen[bytes]") -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        child.stdin.close()
    try:
        child.wait(_STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
    if child.stdout:
        child.stdout.close()


class WatchdogPing:
    """A child calls this from its main loop, so that the supervisor can detect a hang."""

    def __init__(self) -> None:
        self._due = 0.0
        os.set_blocking(sys.stdout.fileno(), False)

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PING_EVERY_S
            with contextlib.suppress(OSError):  # the pipe is full, or the supervisor has exited
                os.write(sys.stdout.fileno(), PING)

    def end(self) -> None:
        """Close the pipe, so that the supervisor does not take the shutdown for a hang."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def call(module: str, settings: object) -> bytes:
    """Run a child until it exits, and return its standard output."""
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
        raise kind(f"{module} exited with status {child.returncode}", "see its log", "failed")
    return output


def lower_priority() -> None:
    """Lower the priority of this thread and of those that it starts, in favour of inference."""
    if sys.platform == "linux":  # on other systems it would apply to the whole process
        os.nice(10)


class BackgroundLog(logging.Handler):
    """Writes to standard error from its own thread, so that a slow reader blocks no caller."""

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
        # A thread that blocks in sys.stderr would hold its lock, and prevent the exit.
        while line := self._lines.get():
            with contextlib.suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))
            self._lines.task_done()


def log_to_stderr(handler: logging.Handler | None = None) -> None:
    warnings.filterwarnings("ignore", module="PIL")  # it warns about harmless image metadata
    handler = handler or logging.StreamHandler()
    handler.setFormatter(logging.Formatter("owcl: %(message)s"))
    for package in ("owcl_stream", "owcl_calibration", "__main__"):
        logging.getLogger(package).handlers = [handler]
        logging.getLogger(package).propagate = False  # a library may add a root handler
        logging.getLogger(package).setLevel(logging.INFO)


def run_child(
    work: Callable[[Settings, threading.Event], None], kind: type[Settings], grace_s: float = 10
) -> NoReturn:
    """A child's entry point: call `work` with the settings and an event that asks it to stop."""
    log_to_stderr(background_log := BackgroundLog())
    stopping = threading.Event()
    if not (line := sys.stdin.buffer.readline()):  # it was started early, and is not needed
        os._exit(0)
    settings = msgspec.json.decode(line, type=kind)

    def stop_with_parent() -> None:
        os.read(0, 1)
        stopping.set()
        threading.Event().wait(grace_s)
        os._exit(1)

    threading.Thread(target=stop_with_parent, daemon=True).start()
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
    os._exit(status)  # a thread blocked in a camera's driver must not delay the exit
