"""Lets in only the user who started the server.

Every path starts with a secret token. The Host check stops DNS rebinding, and the Origin check
stops other pages. A cookie would not do, since browsers send it to every port of a host.
"""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")  # a tunnel has any port
DEFAULT_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class AccessGuard:
    """ASGI middleware that serves an app under `/TOKEN/`, and refuses every other request.

    Attributes:
        token: The secret in the printed address.
        ticket: Redirects to that address once. It is what the browser is started with, because
            other users of the machine can read a process's arguments.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        responder = self._choose(Headers(scope=scope), scope["path"])
        await responder({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _choose(self, headers: Headers, path: str) -> ASGIApp:
        host = headers.get("host", "")
        if not LOOPBACK_HOST.fullmatch(host):
            return PlainTextResponse("Expected the host 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from other pages are refused.", 403)
        first = path.removeprefix("/").partition("/")[0]
        if _matches(first, self.ticket):
            self.ticket = None
            return RedirectResponse(f"/{self.token}/")
        if not _matches(first, self.token):
            return PlainTextResponse("Open the full address that elnas label printed.", 403)
        return self._app if path != f"/{first}" else RedirectResponse(f"/{self.token}/")


def _matches(text: str, secret: str | None) -> bool:
    return secret is not None and secrets.compare_digest(
        text.encode(errors="replace"), secret.encode()
    )
