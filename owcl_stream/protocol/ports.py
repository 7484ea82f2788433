"""TCP ports on this machine."""

import errno
import ipaddress
import socket

from owcl_stream.domain.errors import Code, OwclError, reason

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, hint: str) -> socket.socket:
    """Open a listening socket. If the port is taken, the error has the code `in_use`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]*"), port), family=family)
    except (OSError, TypeError) as error:  # TypeError: the host name cannot be encoded
        cause = reason(error).partition(" (while")[0]
        code: Code = "in_use" if getattr(error, "errno", None) == errno.EADDRINUSE else "invalid"
        raise OwclError(f"cannot listen on {host!r}, port {port}: {cause}", hint, code) from None


def is_loopback(host: str) -> bool:
    """Whether a host is this machine. A name is not resolved, as its address may change later."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
