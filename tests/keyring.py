"""Keys for a robot, for a laptop that is allowed to connect, and for a stranger that is not."""

import shutil
import socket
from contextlib import ExitStack, suppress

import zmq

from owcl_stream import Client
from owcl_stream.protocol import keys
from owcl_stream.protocol.remote import Remote
from tests.programs import free_port


class Keyring:
    def __init__(self, folder):
        self.folder, self.allowed = folder, folder / "allowed"
        self.allowed.mkdir(parents=True)
        for name in ("robot", "laptop", "stranger"):
            keys.generate(folder / name)
        self.allow("laptop")
        self.paths = keys.KeyPaths(str(self.secret("robot")), str(self.allowed))

    def public(self, name):
        return self.folder / f"{name}.key"

    def secret(self, name):
        return self.folder / f"{name}.key_secret"

    def allow(self, name):
        shutil.copy(self.public(name), self.allowed / ".partial")
        (self.allowed / ".partial").rename(self.allowed / f"{name}.key")

    def client(self, name, port, server="robot", **options):
        address = f"tcp://127.0.0.1:{port}"
        return Client(address, key=self.secret(name), server_key=self.public(server), **options)

    def connect(self, kind, address, name=None):
        """Connect with the key of `name`, or without encryption if there is no name."""
        client = zmq.Context.instance().socket(kind)
        client.linger = 0
        if name:
            robot = keys.read_public(self.public("robot"))
            Remote("", 0, robot, keys.read_secret(self.secret(name))).secure(client)
        if kind == zmq.SUB:
            client.subscribe(b"")
        client.connect(address)
        return client


def free_ports(count):
    """The first of `count` consecutive free ports."""
    while True:
        first = free_port()
        with suppress(OSError, OverflowError), ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
