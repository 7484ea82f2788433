"""The login in a URL: parsing it, percent-encoding it, and hiding it from logs.

People paste a password without encoding it, so it may hold any character. The last @ ends it.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_to_bytes

from owcl_stream.domain.errors import OwclError

_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.-]{1,253}|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?(?P<path>[/?#][^@]*)?"
)
# Within a text, a password may contain spaces, so a login may extend as far as the next URL.
_IN_TEXT = re.compile(r"://((?:[^\s:]*:(?:(?![\s,]\w+://).)*|\S*)@)?(\S*)", re.DOTALL)
_PRIVATE_END = re.compile(r"[?&#].*|[_;]?(?:password|passwd|pwd)=.*", re.IGNORECASE)
_WITH_PASSWORD = re.compile(r"(\w+://)([^:/?\[]*):(.*)@([^@]*)", re.DOTALL)
_HOST_THEN_PATH = re.compile(r"(?:[^/?]*@)?(?:[\w.-]+|\[[\w:]+\])(?::\d+)?[/?]")
_PATH = re.compile(r"(?<!file)(?<!ipc)(://[^\s/]*)/\S*")


@dataclass(frozen=True)
class Login:
    scheme: str  # in lower case
    host: str  # in lower case; an IPv6 address has no brackets
    port: int | None
    user: str | None = field(repr=False)  # it may be a token
    password: str | None = field(repr=False)
    path: str = field(repr=False)  # with any query; "" if the URL has none, or only "/"


def parse(url: str) -> Login:
    """The parts of a server's URL. The error quotes none of them, as any may be a secret."""
    match = _URL.fullmatch(url.strip()) if url.strip().isprintable() else None
    if not match or not 0 < int(match["port"] or 1) < 2**16:
        raise OwclError("the address is malformed", "write it as SCHEME://USER:PASSWORD@HOST:PORT")
    user, password = (part and unquote(part) for part in match.group("user", "password"))
    host, port = match["host"].strip("[]").lower(), int(match["port"] or 0) or None
    path = (match["path"] or "").removesuffix("/")
    return Login(match["scheme"].lower(), host, port, user, password, path)


def without_secrets(text: str) -> str:
    """The text with only the scheme, the host and the port of any URL in it."""
    return _PATH.sub(r"\1", without_logins(text))


def without_logins(text: str) -> str:
    """The text without the user, password and query of any URL in it."""

    def hide(url: re.Match[str]) -> str:
        is_in_query = re.search(r"\?\w+=", url[1] or "")  # then what follows the @ is secret too
        return "://…" if is_in_query else "://" + _PRIVATE_END.sub("", url[2])

    return _IN_TEXT.sub(hide, text)


def split(url: str) -> tuple[str, str]:
    """Split an encoded URL into its origin, and its path and query, which may be secret."""
    scheme, _, rest = url.partition("://")
    authority = re.split("[/?#]", rest)[0]
    path = rest.removeprefix(authority)
    return f"{scheme.lower()}://{authority.rpartition('@')[2]}", "" if path == "/" else path


def encoded(url: str) -> str:
    """The URL with its user and password percent-encoded, if they were not."""
    if not (parts := _WITH_PASSWORD.fullmatch(url)):
        return url
    scheme, user, password, place = parts.groups()
    if _HOST_THEN_PATH.match(f"{user}:{password}"):  # a guess could send it to the wrong host
        raise OwclError(
            f"an address that starts with {scheme} has an @ that may or may not end its password",
            "write / and ? in a password as %2F and %3F, and any @ but the host's as %40",
        )
    return f"{scheme}{_escaped(user)}:{_escaped(password)}@{place}"


def _escaped(text: str) -> str:
    return quote(unquote_to_bytes(text.encode(errors="surrogateescape")), safe="")
