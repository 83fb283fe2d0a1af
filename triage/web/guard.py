"""The checks that every request passes before it reaches a route, and the headers that every reply carries."""

import base64
import hashlib
import html
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NO_ENTRY = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    '<link rel="icon" href="data:,"><title>This link does not work</title>'
    "<main><h1>This link does not work</h1><p>{}</p></main></html>"
)


def security_headers(script: str, style: str) -> dict[str, str]:
    """Headers that let a page run this script and this style alone, and reach no other site."""
    return {
        "content-security-policy": f"default-src 'none'; script-src {_pinned(script)}; style-src {_pinned(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        "cache-control": "no-store",
        "referrer-policy": "strict-origin",
        "x-content-type-options": "nosniff",
        "cross-origin-resource-policy": "same-origin",
    }


def _pinned(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


@dataclass
class Guard:
    """Nothing reaches a route unless its host, origin, token and size are in order."""

    app: ASGIApp
    people: Mapping[str, object]
    """Who holds each token. A route finds them as `request.state.person`."""
    origins: Collection[str]
    headers: Mapping[str, str]
    max_body_bytes: int
    without_token: str
    """What to tell someone who has no token."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.headers)
            await send(message)

        if scope["type"] == "http":
            await (self._refusal(Request(scope)) or self.app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if headers.get("host", "").lower() not in {urlsplit(origin).netloc for origin in self.origins}:
            return error_reply("This is not the address that the server answers to.", 403)
        if "origin" in headers and headers["origin"] not in self.origins:
            return error_reply("Requests from other sites are refused.", 403)
        # A link can only carry its token in the query. There are no cookies, so no other site can borrow one.
        is_page = request.method == "GET" and request.scope["path"].endswith("/")
        linked = request.query_params.get("token", "") if is_page else ""
        token = (headers.get("authorization", "").removeprefix("Bearer ") or linked).encode(errors="replace")
        known = [person for key, person in self.people.items() if secrets.compare_digest(key.encode(), token)]
        if not known:
            if request.method == "GET" and "text/html" in headers.get("accept", ""):
                return HTMLResponse(_NO_ENTRY.format(html.escape(self.without_token)), 401)
            return error_reply(self.without_token, 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > self.max_body_bytes:
            return error_reply(f"A request must state its length, of at most {self.max_body_bytes:,} bytes.", 413)
        request.state.person = known[0]
        return None


def error_reply(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status)
