"""CURVE keys, in ZeroMQ's certificate files, which its bindings for other languages read too."""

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


class Keys(msgspec.Struct, frozen=True):
    """The paths that a listener needs."""

    secret: str  # its own
    allowed: str  # the clients' public keys


def generate(name: Path) -> tuple[Path, Path]:
    """Write a new pair, and give the paths of its public and its secret file."""
    paths = Path(f"{name}{PUBLIC}"), Path(f"{name}{SECRET}")
    for path in paths:
        if os.path.lexists(path):
            raise OwclError(f"{path} exists already; choose another name, or remove it")
    public, secret = (key.decode() for key in zmq.curve_keypair())
    body = f'curve\n    public-key = "{public}"\n'
    _create(paths[1], 0o600, f'# Secret: keep it to yourself.\n{body}    secret-key = "{secret}"\n')
    _create(paths[0], 0o644, f"# A public CURVE key.\n{body}")
    return paths


def read_secret(path: Path) -> bytes:
    found = _read(path)["secret"]
    if len(found) != 1:
        raise OwclError(f"{path} must hold one secret key; give the {SECRET} file of `owcl keygen`")
    return found.pop()


def read_public(path: Path) -> bytes:
    found = _read_public(path)
    if len(found) != 1:
        raise OwclError(f"{path} must hold one public key; give the {PUBLIC} file of `owcl keygen`")
    return found.pop()


def read_allowed(path: Path) -> set[bytes]:
    """The public keys in a file, or in a folder's `.key` files. There is at least one."""
    files = sorted(path.glob(f"[!.]*{PUBLIC}")) if path.is_dir() else [path]
    allowed: set[bytes] = set()
    for file in files or [path]:
        if not files or not (found := _read_public(file)):
            raise OwclError(f"{file} holds no public key; copy in a client's {PUBLIC} file")
        allowed |= found
    return allowed


def _create(path: Path, mode: int, text: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)


def _read_public(path: Path) -> set[bytes]:
    found = _read(path)
    if found["secret"]:
        raise OwclError(f"{path} holds a secret key, which stays with its owner; give its {PUBLIC}")
    return found["public"]


def _read(path: Path) -> dict[str, set[bytes]]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise OwclError(f"{path} is over the limit of 1 MiB for a key file; check the path")
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise OwclError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise OwclError(f"the key file {path} cannot be read: {reason(error)}") from None
    found: dict[str, set[bytes]] = {"public": set(), "secret": set()}
    for number, line in enumerate(lines, 1):
        if match := _LINE.fullmatch(line.strip()):
            if not _is_key(key := match[2].strip().strip("\"'").encode()):
                raise OwclError(f"{path}, line {number}: the key is damaged; copy the file again")
            found[match[1]].add(key)
    return found


def _is_key(text: bytes) -> bool:
    try:
        return len(z85.decode(text)) == 32
    except (KeyError, ValueError, struct.error):
        return False
