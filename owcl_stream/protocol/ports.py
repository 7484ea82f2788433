"""TCP ports on this machine."""

import errno
import ipaddress
import socket

from owcl_stream.domain.errors import OwclError, reason

LOOPBACK = "127.0.0.1"


def listen(host: str, port: int, hint: str) -> socket.socket:
    """A listening socket. A port that is taken raises an error with the code `in_use`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]*"), port), family=family)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        cause = reason(error).partition(" (while")[0]
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        raise OwclError(
            f"cannot listen on {host!r}, port {port}: {cause}",
            hint,
            "in_use" if is_taken else "invalid",
        ) from None


def is_loopback(host: str) -> bool:
    """No name is looked up, as it may resolve to another address later."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
