"""Who may use the console: whoever has its token, but never another site in the same browser."""

import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from owcl_stream.domain.events import PROTOCOL

_HEADERS = {
    # Trusted types make the browser itself refuse to turn text into markup.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def refusal(status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    fields = {"type": "error", "protocol": PROTOCOL, "message": message}
    return JSONResponse(fields, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._objection(Headers(scope=scope), scope["path"]) or self._app
        await answer(scope, receive, send_with_headers)

    def _objection(self, headers: Headers, path: str) -> Response | None:
        host = headers.get("host", "")
        # Any host is served: a site that points its name at this machine still lacks the token.
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, "another web site may not use this console")
        if path.startswith("/api/"):
            given = headers.get("authorization", "").encode()
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                return refusal(401, "the token is missing or wrong; `owcl status` prints it")
        return None
