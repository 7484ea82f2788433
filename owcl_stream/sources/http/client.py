"""GET requests to one camera, with its login and its certificate."""

import string
import urllib.request
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

from owcl_stream.domain.errors import OwclError
from owcl_stream.sources.http import auth
from owcl_stream.sources.tls import Trust

TIMEOUT_S = 10.0  # for the headers, which a slow camera may send only with its first frame
_MAX_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Refused(OwclError):
    """The server has answered with a status from 400 to 499, and is not just busy."""


class HttpClient:
    """Its errors are `Refused` and `OSError`. None of them contains the address."""

    def __init__(self, url: str, trust: Trust) -> None:
        parts = urlsplit(url)
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._login = [
            unquote(part or "", errors="surrogateescape")
            for part in (parts.username, parts.password)
        ]
        self.challenge: auth.Challenge | None = None  # kept, so that a later request needs no retry
        self._opener = urllib.request.OpenerDirector()  # it follows no redirect, and opens no file
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPCookieProcessor())
        self._trust, self._has_tls = trust, False

    def get(self, url: str, first: int = 0, end: int = 0) -> HTTPResponse:
        """The reply after any redirects. It may ignore the range of bytes, `first` up to `end`."""
        headers = {"Accept": "*/*"}
        if first or end:
            headers["Range"] = f"bytes={first}-{end - 1 if end else ''}"
        has_answered = False
        for _ in range(_MAX_REQUESTS):
            reply = self._request(url, headers)
            if reply.status < HTTPStatus.MULTIPLE_CHOICES:
                return reply
            reply.close()
            if reply.status in _REDIRECTS and (location := reply.headers["Location"]):
                url, has_answered = urljoin(url, location), False
            elif reply.status == HTTPStatus.UNAUTHORIZED:
                if has_answered or not self._may_log_in(url):
                    raise wrong_login()
                offered = auth.challenges(reply.headers.get_all("WWW-Authenticate", []))
                try:
                    self.challenge, has_answered = auth.choose(offered), True
                except OwclError as error:
                    raise Refused(error.cause, error.hint, error.code) from None
            else:
                cause = f"the server answers {reply.status} {reply.reason[:40]}".strip()
                is_final = 400 <= reply.status < 500 and reply.status not in _BUSY
                raise Refused(cause) if is_final else OSError(cause)
        raise OSError("the server redirects in a loop")

    def _request(self, url: str, headers: dict[str, str]) -> HTTPResponse:
        if not url.lower().startswith(("http://", "https://")):
            raise OSError("the server names an address that is not HTTP")
        if url.lower().startswith("https://") and not self._has_tls:  # loading certificates is slow
            self._opener.add_handler(urllib.request.HTTPSHandler(context=self._trust.context()))
            self._has_tls = True
        try:
            parts = urlsplit(url)
            path, query = (
                quote(part.encode(errors="surrogateescape"), string.punctuation)
                for part in parts[2:4]
            )
            request = urllib.request.Request(
                parts._replace(path=path or "/", query=query).geturl(), None, headers
            )
            if self.challenge and self._may_log_in(url):
                user, password = self._login
                answer = self.challenge.answer(user, password, request.selector)
                request.add_header("Authorization", answer)
            return self._opener.open(request, timeout=TIMEOUT_S)
        except URLError as error:
            raise (
                error.reason if isinstance(error.reason, OSError) else OSError(error.reason)
            ) from None
        except (HTTPException, ValueError) as error:  # their messages may contain the secret path
            raise OSError(f"the server's answer is not valid ({type(error).__name__})") from None

    def _may_log_in(self, url: str) -> bool:
        """The login goes only to the camera's own host, and never from TLS to plain text."""
        own, other = urlsplit(self.url), urlsplit(url)
        is_upgrade = (own.scheme, other.scheme) == ("http", "https")
        is_same = (own.scheme, own.port) == (other.scheme, other.port)
        return any(self._login) and own.hostname == other.hostname and (is_same or is_upgrade)


def wrong_login() -> Refused:
    hint = "give USER:PASSWORD@ before the host, with any % in them written as %25"
    return Refused("the user or password is wrong or missing", hint, "unauthorized")
