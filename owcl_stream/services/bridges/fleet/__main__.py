"""The fleet process. It connects again for ever; the robot works as well without a server."""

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

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 8  # before connecting again
_LAST_WORDS_S = 3  # for lessons that were given just before the pipeline stopped

log = logging.getLogger(__name__)


def relay(settings: FleetSettings, stopping: threading.Event) -> None:
    # Not `asyncio.run`, which would wait for a thread that waits for the learner.
    asyncio.new_event_loop().run_until_complete(_run(settings, stopping))


async def _run(settings: FleetSettings, stopping: threading.Event) -> None:
    robot = LocalReplica(settings)

    async def stop() -> None:
        while not stopping.is_set():
            await asyncio.sleep(0.2)
        await asyncio.sleep(0.2)  # for one more look at the log
        deadline = time.monotonic() + _LAST_WORDS_S
        while robot.unsent and not robot.error and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    await _until_one_ends(robot.follow_log(), _stay_connected(settings, robot), stop())


async def _stay_connected(settings: FleetSettings, robot: LocalReplica) -> None:
    await robot.has_read_its_log.wait()
    wait_s, said = _FIRST_WAIT_S, None
    while True:
        start = time.monotonic()
        try:
            await _connect(settings, robot)
        except (nats.errors.Error, OSError, asyncio.TimeoutError, OwclError) as error:
            cause = _explained(error)
            if cause != said or not robot.error:
                log.warning("the fleet at %s: %s; trying again", settings.server, cause)
            robot.error = said = cause
        has_lasted = time.monotonic() - start > 2 * _LONGEST_WAIT_S
        wait_s = _FIRST_WAIT_S if has_lasted else min(2 * wait_s, _LONGEST_WAIT_S)
        await asyncio.sleep(random.uniform(0.5, 1) * wait_s)  # a fleet must not return all at once


async def _connect(settings: FleetSettings, robot: LocalReplica) -> None:
    """Ends with the first fault, which the client would otherwise only tell a callback."""
    connection, faults = Client(), asyncio.Queue[Exception]()

    async def closed() -> None:
        await faults.put(connection.last_error or OwclError("the connection was lost"))

    async def fail() -> None:
        raise await faults.get()

    async def work() -> None:
        await connection.connect(**_options(settings), error_cb=faults.put, closed_cb=closed)
        await (server := JetStreamStore(connection)).create()
        log.info("connected to the fleet at %s", settings.server)
        robot.error = None
        await _until_one_ends(*Synchronizer(robot, server).duties())
        raise OwclError("the connection was lost")

    try:
        await _until_one_ends(work(), fail())
    finally:
        with suppress(Exception):  # it is in any state, and the fault above is the one to tell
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
    # A server may come back without what it had, so the client must not hide a new connection.
    return options | {"allow_reconnect": False, "ping_interval": 10}


async def _until_one_ends(*work: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for error in filter(None, [one.exception() for one in done]):
            raise error
    finally:
        for one in tasks:
            one.cancel()


def _explained(error: Exception) -> str:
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
    process.run_child(relay, FleetSettings)
