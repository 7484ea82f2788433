"""The address and keys with which a client reaches a pipeline on another machine."""

from dataclasses import dataclass, field

import zmq

SOCKETS = ("learner", "control", "predictions")  # on consecutive ports


@dataclass(frozen=True)
class Remote:
    host: str
    port: int
    server_key: bytes
    secret_key: bytes = field(repr=False)

    def address(self, socket: str) -> str:
        return f"tcp://{self.host}:{self.port + SOCKETS.index(socket)}"

    def secure(self, socket: "zmq.Socket[bytes]") -> None:
        socket.curve_serverkey, socket.curve_secretkey = self.server_key, self.secret_key
        socket.curve_publickey = zmq.curve_public(self.secret_key)
        socket.ipv6 = self.host.startswith("[")

    def timeout_hint(self) -> str:
        """What to check after a timeout, which is all that a refused client sees."""
        return (
            f"check that it runs with --listen on port {self.port}, that its --allow lists your "
            "key, and that server_key is its public key"
        )
