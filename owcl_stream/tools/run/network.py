"""Checking the options that open `owcl run` to the network."""

from collections.abc import Sequence
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import curve, keys
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.protocol.remote import SOCKETS
from owcl_stream.sources import pushed


def check_addresses(
    sources: Sequence[str], listen: str | None, key: Path | None, allow: Path | None
) -> KeyPaths | None:
    """Check that every address is free. Return the keys if any address is on the network."""
    sockets = [address for address in sources if address.startswith(pushed.SCHEMES)]
    if len(set(sockets)) < len(sockets):
        raise OwclError("a socket is given twice as a --source", "give each source its own")
    ports = [
        curve.parse_address(address) for address in sockets if address.startswith(curve.SCHEME)
    ]
    if listen is not None:
        host, first = curve.parse_address(listen, len(SOCKETS))
        ports += [(host, first + offset) for offset in range(len(SOCKETS))]
    if len(set(ports)) < len(ports):
        cause = f"--listen {listen} takes three ports, and a --source uses one of them"
        raise OwclError(cause, "choose another port")
    if (key or allow) and not ports:
        raise OwclError("--key and --allow are for --listen or a tcp:// source", "add one of these")
    key_paths = _read_keys(key, allow) if ports else None
    for host, port in ports:
        curve.free_address(host, port)
    for address in sockets:
        pushed.PushedSource(address, key_paths).checked_address()
    return key_paths


def _read_keys(key: Path | None, allow: Path | None) -> KeyPaths:
    if not (key and allow):
        hint = "give the robot's secret key and the clients' public keys, from `owcl keygen`"
        raise OwclError("listening on the network needs --key and --allow", hint)
    keys.read_secret(key := key.expanduser())
    keys.read_allowed(allow := allow.expanduser())
    return KeyPaths(str(key), str(allow))
