"""One of the pipeline's processes, kept running: started again when it dies, freezes or hangs."""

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

_LOOP = 3  # failures in a row, from which on it is a crash loop
_MOST_FAILURES = 6  # in a row, of a process that may be given up
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 30  # before a restart; it doubles with each
_CURED_S = 60  # of running, after which earlier failures are forgotten
_STARTING_S = 30  # for which a process that is not yet ready may lie idle
_LEAST_WORK_S = 0.02  # of processor time in a second, for it to count as busy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WatchdogTimeouts:
    """For how long a process may give no pulse."""

    idle_s: float
    busy_s: float


class _Watchdog:
    """Listens to one process. Time in which the supervisor itself stood still does not count."""

    def __init__(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdout
        self.first_at: float | None = None
        self.has_lasted_s = 0.0  # from the first pulse to the latest
        self._pipe, self._process = child.stdout.fileno(), psutil.Process(child.pid)
        os.set_blocking(self._pipe, False)
        self._silent_s = self._idle_s = 0
        self._counted_at, self._work_s = time.monotonic(), 0.0

    def has_stopped(self, patience: WatchdogTimeouts) -> bool:
        with suppress(BlockingIOError):
            if not (output := os.read(self._pipe, 2**16)):  # it is ending
                return False
            if process.PULSE in output:
                self._counted_at, self._silent_s, self._idle_s = time.monotonic(), 0, 0
                self.first_at = self.first_at or self._counted_at
                self.has_lasted_s = self._counted_at - self.first_at
        if time.monotonic() - self._counted_at >= 1:
            self._count_a_second()
        if not self.first_at:  # building a TensorRT engine takes any number of busy minutes
            return self._idle_s >= _STARTING_S
        return self._idle_s >= patience.idle_s or self._silent_s >= patience.busy_s

    def _count_a_second(self) -> None:
        before, self._counted_at = self._work_s, time.monotonic()
        with suppress(psutil.Error):
            self._work_s = sum(self._process.cpu_times()[:2])
        self._silent_s += 1
        self._idle_s = 0 if self._work_s - before >= _LEAST_WORK_S else self._idle_s + 1


@dataclass
class ManagedProcess:
    module: str  # below owcl_stream
    settings: object
    patience: WatchdogTimeouts | None = None  # for a process that gives a pulse
    must_start: bool = False  # whether the pipeline fails if it never gets ready
    may_restart: bool = True  # if not, the pipeline fails with it
    may_end: bool = False
    shares: Sequence[int] = ()  # file descriptors
    start_at: float = 0.0
    restarts: int = field(default=0, init=False)
    _running: "subprocess.Popen[bytes] | None" = field(default=None, init=False)
    _pulse: _Watchdog | None = field(default=None, init=False)
    _failures: int = field(default=0, init=False)  # in a row

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2]

    @property
    def is_up(self) -> bool:
        pulse = self._pulse
        return bool(pulse.first_at) if pulse else self._running is not None

    @property
    def is_in_a_crash_loop(self) -> bool:
        return self._failures >= _LOOP

    def has_ended(self) -> bool:
        """Keep it running, and tell whether it has done its work."""
        if not self._running:
            if time.monotonic() >= self.start_at:
                self._start()
            return False
        hangs = self._hangs()
        self.must_start &= not self.is_up
        if (status := self._running.poll()) == 0 and self.may_end:
            return True
        if status is not None:
            self._fail(f"died (status {status})", has_said_why=status == process.REFUSED)
        elif hangs and self.may_restart:
            self._running.kill()
            self._fail("hangs")
        elif self._has_lasted_s() > _CURED_S:
            self._failures = 0
        return False

    def stop(self) -> None:
        running, self._running, self._pulse = self._running, None, None
        if running:
            process.stop(running)

    def _start(self) -> None:
        module, stdout = (
            f"owcl_stream.services.{self.module}",
            subprocess.PIPE if self.patience else None,
        )
        self.start_at = time.monotonic()
        self._running = process.spawn(module, self.settings, stdout, self.shares)
        self._pulse = _Watchdog(self._running) if self.patience else None

    def _has_lasted_s(self) -> float:
        """Time spent starting or hanging is no sign of health."""
        return self._pulse.has_lasted_s if self._pulse else time.monotonic() - self.start_at

    def _hangs(self) -> bool:
        if not (self._pulse and self.patience):
            return False
        # On a machine so slow that honest work looks like a hang, each try gets more time.
        busy_s = self.patience.busy_s * 2 ** min(self._failures, 8)
        return self._pulse.has_stopped(WatchdogTimeouts(self.patience.idle_s, busy_s))

    def _fail(self, how: str, has_said_why: bool = False) -> None:
        self.stop()
        self._failures += 1
        cause = f"the {self.name} process {how}"
        is_hopeless = has_said_why or self._failures >= _MOST_FAILURES
        if not self.may_restart or (self.must_start and is_hopeless):
            kind = Reported if has_said_why else OwclError
            raise kind(f"{cause}; see above for why, and check the free memory")
        wait_s = min(_FIRST_WAIT_S * 2 ** min(self._failures - 1, 16), _LONGEST_WAIT_S)
        self.start_at, self.restarts = time.monotonic() + wait_s, self.restarts + 1
        if self.is_in_a_crash_loop:
            loop = "%s, and is in a crash loop: %d failures in a row; trying again in %g s"
            log.error(loop, cause, self._failures, wait_s)
        else:
            log.warning("%s; starting it again", cause)
