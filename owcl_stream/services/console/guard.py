"""Access control: the API needs the token, and requests from other web sites are refused."""

import hmac

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.replies import Refusal

_SECURITY_HEADERS = {
    # Trusted types make the browser itself refuse to turn text into markup.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def error_response(status: int, error: OwclError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(msgspec.json.encode(Refusal.of(error)), status, headers, "application/json")


class AccessGuard:
    """ASGI middleware that checks each request, and adds security headers to each response."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        app = self._refusal(Headers(scope=scope), scope["path"]) or self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers, path: str) -> Response | None:
        host = headers.get("host", "")
        # `Host` is not checked: a site that uses DNS rebinding still does not have the token.
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            cause = "another web site may not use this console"
            return error_response(403, OwclError(cause, code="unauthorized"))
        if path.startswith("/api/"):
            given = headers.get("authorization", "").encode()
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                cause, hint = "the token is missing or wrong", "`owcl status` prints it"
                return error_response(401, OwclError(cause, hint, "unauthorized"))
        return None
