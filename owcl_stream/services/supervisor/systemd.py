"""Reporting readiness, status and watchdog pings to systemd, with the `sd_notify` protocol."""

import os
import re
import socket
import time
from contextlib import suppress

from owcl_stream.services.supervisor.supervisor import Supervisor

_EVERY_S = 1.0


class Notifier:
    """Call this from the supervisor's loop, so that the watchdog pings stop if that loop hangs."""

    def __init__(self, pipeline: Supervisor) -> None:
        self._pipeline, self._due = pipeline, 0.0
        self._address = re.sub("^@", "\0", os.getenv("NOTIFY_SOCKET", ""))

    def __call__(self) -> None:
        if not self._address or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _EVERY_S
        status = " ".join("; ".join(self._pipeline.problems()).split()) or "frames flow"
        # Readiness does not depend on a camera, because restarting owcl would not repair one.
        ready = ["READY=1", "WATCHDOG=1"] if self._pipeline.heartbeats else []
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            message = "\n".join([*ready, f"STATUS={status[:1000]}"]).encode()
            sender.sendto(message, socket.MSG_DONTWAIT, self._address)
