"""The secrets in an address: hiding them, and writing a login as libraries want it.

People paste a password as it is, so it may hold any character. The last @ ends it.
"""

import re
from urllib.parse import quote, unquote_to_bytes

from owcl_stream.domain.errors import OwclError

# In running text, a login with a password may go on over blanks, as far as the next address.
_IN_TEXT = re.compile(r"://((?:[^\s:]*:(?:(?![\s,]\w+://).)*|\S*)@)?(\S*)", re.DOTALL)
_PRIVATE_END = re.compile(r"[?&#].*|[_;]?(?:password|passwd|pwd)=.*", re.IGNORECASE)
_WITH_PASSWORD = re.compile(r"(\w+://)([^:/?\[]*):(.*)@([^@]*)", re.DOTALL)
_HOST_THEN_PATH = re.compile(r"(?:[^/?]*@)?(?:[\w.-]+|\[[\w:]+\])(?::\d+)?[/?]")
_PATH = re.compile(r"(?<!file)(?<!ipc)(://[^\s/]*)/\S*")


def without_secrets(text: str) -> str:
    """The text with only the scheme, the host and the port of any URL in it."""
    return _PATH.sub(r"\1", without_logins(text))


def without_logins(text: str) -> str:
    """The text without the user, password and query of any URL in it."""

    def hide(url: re.Match[str]) -> str:
        is_in_query = re.search(r"\?\w+=", url[1] or "")  # the @ may be, so what follows is too
        return "://…" if is_in_query else "://" + _PRIVATE_END.sub("", url[2])

    return _IN_TEXT.sub(hide, text)


def split(url: str) -> tuple[str, str]:
    """An encoded URL's scheme, host and port; and its path and query, which may be secret."""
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
            f"an address that starts with {scheme} has an @ that may or may not end its password; "
            "write / and ? in a password as %2F and %3F, and any @ but the host's as %40"
        )
    return f"{scheme}{_escaped(user)}:{_escaped(password)}@{place}"


def _escaped(text: str) -> str:
    return quote(unquote_to_bytes(text.encode(errors="surrogateescape")), safe="")
