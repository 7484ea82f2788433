"""A child process of the pipeline, which is restarted when it dies, freezes or hangs."""

import logging
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from owcl_stream.domain.errors import OwclError, Reported
from owcl_stream.protocol import process

_CRASH_LOOP_FAILURES = 3  # consecutive
_MAX_START_FAILURES = 6  # consecutive, for a process with `must_start`
_MIN_BACKOFF_S, _MAX_BACKOFF_S = 0.25, 30  # the wait before a restart doubles with each failure
_STABLE_S = 60  # after running this long, earlier failures are forgotten
_START_IDLE_TIMEOUT_S = 30  # how long a process may be idle before its first ping
_MIN_BUSY_CPU_S = 0.02  # processor time in one second for a process to count as busy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WatchdogTimeouts:
    """How long a process may send no ping, while it uses no processor time and while it does."""

    idle_s: float
    busy_s: float


class _Watchdog:
    """Detects a hang from a child's pings. Time in which the supervisor was paused is ignored."""

    def __init__(self, child: "subprocess.Popen[bytes]", timeouts: WatchdogTimeouts) -> None:
        assert child.stdout
        self._timeouts = timeouts
        self.ready_at: float | None = None
        self.uptime_s = 0.0  # from the first ping to the latest
        self._pipe, self._process = child.stdout.fileno(), psutil.Process(child.pid)
        os.set_blocking(self._pipe, False)
        self._silent_s = self._idle_s = 0
        self._counted_at, self._cpu_s = time.monotonic(), 0.0

    def has_expired(self, failures: int) -> bool:
        with suppress(BlockingIOError):
            if not (output := os.read(self._pipe, 2**16)):  # the child is shutting down
                return False
            if process.PING in output:
                self._counted_at, self._silent_s, self._idle_s = time.monotonic(), 0, 0
                self.ready_at = self.ready_at or self._counted_at
                self.uptime_s = self._counted_at - self.ready_at
        if time.monotonic() - self._counted_at >= 1:
            self._count_a_second()
        if not self.ready_at:  # a busy start has no timeout: TensorRT may take many minutes
            return self._idle_s >= _START_IDLE_TIMEOUT_S
        # On a slow machine real work can look like a hang, so each failure doubles the timeout.
        busy_s = self._timeouts.busy_s * 2 ** min(failures, 8)
        return self._idle_s >= self._timeouts.idle_s or self._silent_s >= busy_s

    def _count_a_second(self) -> None:
        before, self._counted_at = self._cpu_s, time.monotonic()
        with suppress(psutil.Error):
            self._cpu_s = sum(self._process.cpu_times()[:2])
        self._silent_s += 1
        self._idle_s = 0 if self._cpu_s - before >= _MIN_BUSY_CPU_S else self._idle_s + 1


@dataclass
class ManagedProcess:
    module: str  # in owcl_stream.services
    settings: object
    timeouts: WatchdogTimeouts | None = None  # for a process that sends watchdog pings
    must_start: bool = False  # whether the pipeline fails if the process never becomes ready
    may_restart: bool = True  # if False, the pipeline fails when the process does
    may_end: bool = False
    fds: Sequence[int] = ()  # file descriptors that the process inherits
    start_at: float = 0.0
    restarts: int = field(default=0, init=False)
    _running: "subprocess.Popen[bytes] | None" = field(default=None, init=False)
    _watchdog: _Watchdog | None = field(default=None, init=False)
    _failures: int = field(default=0, init=False)  # consecutive

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2]

    @property
    def is_up(self) -> bool:
        return bool(self._watchdog.ready_at) if self._watchdog else self._running is not None

    @property
    def is_in_a_crash_loop(self) -> bool:
        return self._failures >= _CRASH_LOOP_FAILURES

    def poll(self) -> bool:
        """Start or restart the process if that is due, and return whether it has finished."""
        if not self._running:
            if time.monotonic() >= self.start_at:
                self._start()
            return False
        hangs = self._watchdog and self._watchdog.has_expired(self._failures)
        self.must_start &= not self.is_up
        if (status := self._running.poll()) == 0 and self.may_end:
            return True
        if status is not None:
            self._fail(f"died (status {status})", is_reported=status == process.REFUSED)
        elif hangs and self.may_restart:
            self._running.kill()
            self._fail("hangs")
        elif self._uptime_s() > _STABLE_S:
            self._failures = 0
        return False

    def stop(self) -> None:
        running, self._running, self._watchdog = self._running, None, None
        if running:
            process.stop(running)

    def _start(self) -> None:
        module = f"owcl_stream.services.{self.module}"
        stdout = subprocess.PIPE if self.timeouts else None
        self.start_at = time.monotonic()
        self._running = process.spawn(module, self.settings, stdout, self.fds)
        self._watchdog = _Watchdog(self._running, self.timeouts) if self.timeouts else None

    def _uptime_s(self) -> float:
        """How long the process has worked, without the time spent starting or hanging."""
        return self._watchdog.uptime_s if self._watchdog else time.monotonic() - self.start_at

    def _fail(self, how: str, is_reported: bool = False) -> None:
        self.stop()
        self._failures += 1
        cause = f"the {self.name} process {how}"
        gives_up = is_reported or self._failures >= _MAX_START_FAILURES
        if not self.may_restart or (self.must_start and gives_up):
            kind = Reported if is_reported else OwclError
            raise kind(cause, "see the log above, and check the free memory", "failed")
        wait_s = min(_MIN_BACKOFF_S * 2 ** min(self._failures - 1, 16), _MAX_BACKOFF_S)
        self.start_at, self.restarts = time.monotonic() + wait_s, self.restarts + 1
        if self.is_in_a_crash_loop:
            message = "%s, and is in a crash loop: %d failures in a row; trying again in %g s"
            log.error(message, cause, self._failures, wait_s)
        else:
            log.warning("%s; starting it again", cause)
