"""A real NATS server that can be restarted, and a proxy to it that can be disconnected."""

import asyncio
import json
import os
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import nats

from tests.programs import free_port, program, server

PASSWORD = "Secret123"
CONFIGURATION = Path(__file__).parents[2] / "deploy" / "fleet" / "nats-server.conf"


def configuration(port):
    """The shipped configuration on loopback, adapted to an older server as the manual says."""
    text = CONFIGURATION.read_text().replace("0.0.0.0:4222", f"127.0.0.1:{port}")
    release = subprocess.check_output([program("nats-server"), "--version"], text=True)
    return text.replace("sync_interval: always", "") if re.search(r"v2\.\d\.", release) else text


class NatsServer(ExitStack):
    """A NATS server with the shipped configuration, without TLS. `close` kills it."""

    def __init__(self, folder, more=""):
        super().__init__()
        self.port, self.store, self.file = free_port(), folder / "jetstream", folder / "nats.conf"
        self.file.write_text(re.sub(r"tls \{[^}]*\}", "", configuration(self.port)) + more)

    def start(self):
        variables = {"OWCL_FLEET_STORE": f'"{self.store}"', "OWCL_FLEET_PASSWORD": PASSWORD}
        words = ["nats-server", "--config", self.file]
        self.enter_context(server(*words, port=self.port, env=os.environ | variables))
        return self

    def url(self, port=None):
        return f"nats://robot:{PASSWORD}@127.0.0.1:{port or self.port}"

    def call(self, work):
        """The result of `work(jetstream)`."""

        async def connected():
            async with await nats.connect(self.url()) as connection:
                return await work(connection.jetstream(timeout=30))

        return asyncio.run(connected())

    def send(self, line):
        """Send a raw protocol line, which a client library would refuse to send."""
        with (
            socket.create_connection(("127.0.0.1", self.port)) as raw,
            raw.makefile("rb") as replies,
        ):
            login = json.dumps({"user": "robot", "pass": PASSWORD}).encode()
            raw.sendall(b"CONNECT " + login + b"\r\n" + line + b"PING\r\n")
            assert b"PONG\r\n" in replies

    def holds(self, data):
        return any(data in file.read_bytes() for file in self.store.rglob("*.blk"))


class Proxy:
    def __init__(self, port):
        self.port, self.is_cut, self._ends = port, False, []
        self.forwarded = []  # in both directions

    def cut(self):
        self.is_cut = True
        while self._ends:
            with self._ends.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def restore(self):
        self.is_cut = False

    def serve(self, listener, port):
        with suppress(OSError):
            while near := listener.accept()[0]:
                self._ends.append(near)
                with suppress(OSError):
                    self._ends.append(far := socket.create_connection(("127.0.0.1", port)))
                    if not self.is_cut:
                        for ends in ((near, far), (far, near)):
                            threading.Thread(target=self._forward, args=ends, daemon=True).start()
                        continue
                near.close()

    def _forward(self, start, end):
        with suppress(OSError):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := start.recv(2**16):
                self.forwarded.append(data)
                end.sendall(data)
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(port):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = Proxy(listener.getsockname()[1])
        threading.Thread(target=proxy.serve, args=(listener, port), daemon=True).start()
        yield proxy
        proxy.cut()
        listener.shutdown(socket.SHUT_RDWR)
