"""Readiness, status and the watchdog, as `sd_notify` speaks them."""

import os
import re
import socket
import time
from contextlib import suppress

from owcl_stream.services.supervisor import health
from owcl_stream.services.supervisor.supervisor import Supervisor

_EVERY_S = 1.0


class Notifier:
    """Call it from the supervisor's own loop, so that the watchdog hears nothing if that hangs."""

    def __init__(self, pipeline: Supervisor) -> None:
        self._pipeline, self._due = pipeline, 0.0
        self._address = re.sub("^@", "\0", os.getenv("NOTIFY_SOCKET", ""))

    def __call__(self) -> None:
        if not self._address or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _EVERY_S
        status = " ".join("; ".join(health.problems(self._pipeline)).split()) or "frames flow"
        # Ready does not wait for a camera, as starting owcl again would not bring one back.
        ready = ["READY=1", "WATCHDOG=1"] if self._pipeline.heartbeats else []
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            message = "\n".join([*ready, f"STATUS={status[:1000]}"]).encode()
            sender.sendto(message, socket.MSG_DONTWAIT, self._address)
