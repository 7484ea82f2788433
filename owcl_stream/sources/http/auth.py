"""Answering HTTP's Basic and Digest challenges (RFC 7617 and RFC 7616).

FFmpeg knows only MD5 digests. Python's own handler lacks SHA-256 before 3.14, and repeats a wrong
password five times, which makes cameras lock the account.
"""

import base64
import hashlib
import itertools
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.request import parse_http_list

from owcl_stream.domain.errors import OwclError

_HASHES = {"MD5": "md5", "SHA": "sha1", "SHA256": "sha256", "SHA512256": "sha512_256"}
_HASHES |= {"SHA1": "sha1", "SHA512": "sha512"}
_ITEM = re.compile(r"(?:([\w-]+)(?:\s+(?!=)|\Z))?(?:([\w-]+)\s*=\s*(.*))?")


@dataclass
class Challenge:
    scheme: str  # in lower case
    parameters: dict[str, str] = field(default_factory=dict)
    _counts: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    @property
    def algorithm(self) -> str:
        return self.parameters.get("algorithm", "MD5")

    @property
    def hash_name(self) -> str | None:
        """The digest's hash function in `hashlib`, if it is known."""
        return _HASHES.get(re.sub("[-_]|SESS$", "", self.algorithm.upper()))

    def answer(self, user: str, password: str, target: str) -> str:
        """The Authorization header for a GET of this path and query."""
        if self.scheme == "basic":
            return "Basic " + base64.b64encode(_bytes(f"{user}:{password}")).decode()
        given = self.parameters
        realm, nonce = given.get("realm", ""), given.get("nonce", "")
        offered = re.findall(r"[\w-]+", given.get("qop", ""))
        qop = next((qop for qop in ("auth", "auth-int") if qop in offered), None)
        own_nonce, count = secrets.token_hex(16), f"{next(self._counts):08x}"
        secret = self._hash(user, realm, password)
        if self.algorithm.lower().endswith("-sess"):
            secret = self._hash(secret, nonce, own_nonce)
        request = self._hash("GET", target, *([self._hash("")] if qop == "auth-int" else []))
        proof = self._hash(secret, nonce, *([count, own_nonce, qop] if qop else []), request)
        quoted = {
            "username": user,
            "realm": realm,
            "nonce": nonce,
            "uri": target,
            "response": proof,
        }
        plain = {"algorithm": given.get("algorithm"), "qop": qop, "nc": qop and count}
        if qop or self.algorithm.lower().endswith("-sess"):
            quoted["cnonce"] = own_nonce
        if "opaque" in given:
            quoted["opaque"] = given["opaque"]
        fields = [f'{name}="{_escaped(value)}"' for name, value in quoted.items()]
        fields += [f"{name}={value}" for name, value in plain.items() if value]
        return "Digest " + _bytes(", ".join(fields)).decode("latin-1")

    def _hash(self, *parts: str) -> str:
        return hashlib.new(self.hash_name or "md5", _bytes(":".join(parts))).hexdigest()


def challenges(headers: Iterable[str]) -> list[Challenge]:
    """The challenges in WWW-Authenticate headers, each of which may hold several."""
    found: list[Challenge] = []
    for header in headers:
        for item in parse_http_list(header.encode("latin-1").decode(errors="surrogateescape")):
            if match := _ITEM.fullmatch(item):
                scheme, name, value = match.groups()
                if scheme:
                    found.append(Challenge(scheme.lower()))
                if name and found:
                    is_quoted = len(value) > 1 and value[0] == value[-1] == '"'
                    found[-1].parameters[name.lower()] = value[1:-1] if is_quoted else value
    return found


def choose(offered: list[Challenge]) -> Challenge | None:
    """The server's first digest, as Basic reveals the password. Raises if none is known."""
    digests = [own for own in offered if own.scheme == "digest" and own.hash_name]
    usable = digests or [own for own in offered if own.scheme == "basic"]
    if offered and not usable:
        kind = offered[0].algorithm if offered[0].scheme == "digest" else offered[0].scheme
        cause = f"it wants a kind of login that is not supported, {kind[:40]!r}"
        raise OwclError(cause, "allow Digest in the camera's settings", "unauthorized")
    return usable[0] if usable else None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _escaped(text: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", text)
