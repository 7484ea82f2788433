"""The fleet process. It reconnects for ever, and the robot keeps working without a server."""

import asyncio
import logging
import random
import ssl
import threading
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

import nats.errors
import nats.js.errors
from nats.aio.client import Client, RawCredentials

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol import process
from owcl_stream.services.bridges.fleet.jetstream import JetStreamStore
from owcl_stream.services.bridges.fleet.replica import LocalReplica
from owcl_stream.services.bridges.fleet.synchronizer import Synchronizer
from owcl_stream.services.settings import FleetSettings

_MIN_BACKOFF_S, _MAX_BACKOFF_S = 0.5, 8  # the wait before reconnecting
_FLUSH_TIMEOUT_S = 3  # for sending the lessons that were given just before the stop

log = logging.getLogger(__name__)


def synchronize(settings: FleetSettings, stopping: threading.Event) -> None:
    # `asyncio.run` would wait at the end for any thread that is waiting for the learner.
    asyncio.new_event_loop().run_until_complete(_run(settings, stopping))


async def _run(settings: FleetSettings, stopping: threading.Event) -> None:
    robot = LocalReplica(settings)

    async def stop() -> None:
        while not stopping.is_set():
            await asyncio.sleep(0.2)
        with suppress(asyncio.TimeoutError):  # the waiting request may not have returned yet
            await asyncio.wait_for(robot.read_log(), 1)
        deadline = time.monotonic() + _FLUSH_TIMEOUT_S
        while robot.unsent and not robot.error and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    connection = _stay_connected(settings, robot)
    await _run_until_first_ends(robot.follow_log(), robot.send_reports(), connection, stop())


async def _stay_connected(settings: FleetSettings, robot: LocalReplica) -> None:
    await robot.log_is_loaded.wait()
    wait_s, logged = _MIN_BACKOFF_S, None
    while True:
        start = time.monotonic()
        try:
            await _connect(settings, robot)
        except (nats.errors.Error, OSError, asyncio.TimeoutError, OwclError) as error:
            cause = _describe(error)
            if cause != logged or not robot.error:
                log.warning("the fleet at %s: %s; trying again", settings.server, cause)
            robot.error = logged = cause
        was_stable = time.monotonic() - start > 2 * _MAX_BACKOFF_S
        wait_s = _MIN_BACKOFF_S if was_stable else min(2 * wait_s, _MAX_BACKOFF_S)
        await asyncio.sleep(random.uniform(0.5, 1) * wait_s)  # so robots do not reconnect together


async def _connect(settings: FleetSettings, robot: LocalReplica) -> None:
    """Connect and synchronize. Raise the first error, which NATS passes only to a callback."""
    connection, errors = Client(), asyncio.Queue[Exception]()

    async def closed() -> None:
        await errors.put(connection.last_error or ConnectionError("the connection was lost"))

    async def fail() -> None:
        raise await errors.get()

    async def work() -> None:
        await connection.connect(**_options(settings), error_cb=errors.put, closed_cb=closed)
        await (server := JetStreamStore(connection)).create()
        synchronizer = Synchronizer(robot, server, await robot.is_whole_frame())
        await synchronizer.check_mode()
        log.info("connected to the fleet at %s", settings.server)
        robot.error = None
        await _run_until_first_ends(*synchronizer.loops())
        raise ConnectionError("the connection was lost")

    try:
        await _run_until_first_ends(work(), fail())
    finally:
        with suppress(Exception):  # closing may fail too, but the first error is the one to report
            await asyncio.wait_for(connection.close(), 2)


def _options(settings: FleetSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"servers": settings.server, "name": "owcl", "connect_timeout": 10}
    if settings.password:
        options |= {"user": settings.user, "password": settings.password}
    elif settings.user:
        options["token"] = settings.user
    if settings.credentials:
        options["user_credentials"] = RawCredentials(settings.credentials)
    if settings.authority:
        options["tls"] = ssl.create_default_context(cafile=settings.authority)
    # A restarted server may have lost its data, so the client must not reconnect unnoticed.
    return options | {"allow_reconnect": False, "ping_interval": 10}


async def _run_until_first_ends(*work: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(job) for job in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for error in filter(None, [task.exception() for task in done]):
            raise error
    finally:
        for task in tasks:
            task.cancel()


def _describe(error: Exception) -> str:
    if isinstance(error, nats.js.errors.ServiceUnavailableError) and not error.description:
        return "it has no JetStream; start nats-server with -js"
    if isinstance(error, nats.errors.SecureConnWantedError):
        return "it offers no TLS; give it a certificate, or use nats:// with --fleet-plaintext"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate verify failed: {error.verify_message.rstrip('.')}; check --fleet-ca"
    if isinstance(error, asyncio.TimeoutError):
        return "it does not answer"
    return getattr(error, "description", None) or reason(error).removeprefix("nats: ")


if __name__ == "__main__":
    process.run_child(synchronize, FleetSettings)
