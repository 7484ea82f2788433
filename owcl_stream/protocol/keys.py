"""CURVE keys in ZeroMQ's certificate files.

`zmq.auth` is not used here: it writes secret files that other users can read, reads only one key
from a file, and does not check that key.
"""

import os
import re
import struct
from pathlib import Path

import msgspec
import zmq
from zmq.utils import z85

from owcl_stream.domain.errors import OwclError, reason

PUBLIC, SECRET = ".key", ".key_secret"
_MAX_BYTES = 2**20
_LINE = re.compile(r"(public|secret)-key\s*=(.*)")


class KeyPaths(msgspec.Struct, frozen=True):
    """The paths of the key files that a listening socket needs."""

    secret: str  # the server's secret key
    allowed: str  # the clients' public keys


def generate(name: Path) -> tuple[Path, Path]:
    """Write a new key pair, and return the paths of its public file and its secret file."""
    paths = Path(f"{name}{PUBLIC}"), Path(f"{name}{SECRET}")
    for path in paths:
        if os.path.lexists(path):
            raise OwclError(
                f"{path} exists already", "choose another name, or remove it", "conflict"
            )
    public, secret = (key.decode() for key in zmq.curve_keypair())
    body = f'curve\n    public-key = "{public}"\n'
    _create(paths[1], 0o600, f'# Secret: keep it to yourself.\n{body}    secret-key = "{secret}"\n')
    _create(paths[0], 0o644, f"# A public CURVE key.\n{body}")
    return paths


def read_secret(path: Path) -> bytes:
    return _single(_read(path)["secret"], path, "secret", SECRET)


def read_public(path: Path) -> bytes:
    return _single(_read_public(path), path, "public", PUBLIC)


def read_allowed(path: Path) -> set[bytes]:
    """Read the public keys of a file, or of a folder's `.key` files. None may be empty."""
    files = sorted(path.glob(f"[!.]*{PUBLIC}")) if path.is_dir() else [path]
    allowed: set[bytes] = set()
    for file in files or [path]:
        if not files or not (found := _read_public(file)):
            raise OwclError(f"{file} holds no public key", f"copy in a client's {PUBLIC} file")
        allowed |= found
    return allowed


def _single(found: set[bytes], path: Path, kind: str, suffix: str) -> bytes:
    if len(found) != 1:
        raise OwclError(f"{path} must hold one {kind} key", f"use the {suffix} of `owcl keygen`")
    return found.pop()


def _create(path: Path, mode: int, text: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)


def _read_public(path: Path) -> set[bytes]:
    found = _read(path)
    if found["secret"]:
        raise OwclError(f"{path} holds a secret key", f"use the matching {PUBLIC} file")
    return found["public"]


def _read(path: Path) -> dict[str, set[bytes]]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise OwclError(f"{path} is over the limit of 1 MiB", "check the path", "over_limit")
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise OwclError(f"{path} is not UTF-8", "save it as UTF-8") from None
    except OSError as error:
        raise OwclError(
            f"the key {path} cannot be read: {reason(error)}", "check the path"
        ) from None
    found: dict[str, set[bytes]] = {"public": set(), "secret": set()}
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line.strip()):
            if not _is_key(key := match[2].strip().strip("\"'").encode()):
                raise OwclError(
                    f"{path}, line {number}: the key is damaged", "copy it again", "damaged"
                )
            found[match[1]].add(key)
    return found


def _is_key(text: bytes) -> bool:
    try:
        return len(z85.decode(text)) == 32
    except (KeyError, ValueError, struct.error):
        return False
