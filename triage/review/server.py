"""The reviewers' page and its three calls, behind one guard."""

import base64
import hashlib
import secrets
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.resources import files
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment
from pydantic import BaseModel, Field
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from triage.errors import CheckFailed, InputError
from triage.review.access import Person
from triage.review.dispatcher import Dispatcher
from triage.review.queue import MAX_NOTE, Submission

USUAL_PORT = 8642
MAX_BODY_BYTES = 32_768
_PAGE, _STYLE, _SCRIPT = (
    files("triage.review").joinpath(f"page/review.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
)


def _pinned(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_HEADERS = {
    "content-security-policy": f"default-src 'none'; script-src {_pinned(_SCRIPT)}; style-src {_pinned(_STYLE)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "strict-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}


class Undo(BaseModel):
    item: int = Field(ge=0, lt=2**62)


class Reply(Undo):
    grade: str = Field(max_length=200)
    note: str = Field("", max_length=MAX_NOTE)


@dataclass
class Guard:
    """Nothing reaches a route unless its host, origin, token and size are in order."""

    app: ASGIApp
    people: Mapping[str, Person]
    origins: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http":
            await (self._refusal(Request(scope)) or self.app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        if headers.get("host", "").lower() not in {urlsplit(origin).netloc for origin in self.origins}:
            return _error("This is not the address that the queue is served at.", 403)
        if "origin" in headers and headers["origin"] not in self.origins:
            return _error("Requests from other sites are refused.", 403)
        # A link can only carry its token in the query. There are no cookies, so no other site can borrow one.
        linked = request.query_params.get("token", "") if request.scope["path"] == "/" else ""
        token = (headers.get("authorization", "").removeprefix("Bearer ") or linked).encode(errors="replace")
        known = [person for key, person in self.people.items() if secrets.compare_digest(key.encode(), token)]
        if not known:
            return _error("Open the queue with your own link, which `triage review serve` printed.", 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _error(f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes.", 413)
        request.state.person = known[0]
        return None


def _error(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status)


def application(dispatcher: Dispatcher, people: Mapping[str, Person], origins: Collection[str]) -> ASGIApp:
    # Routes run in turn on one thread: SQLite takes one writer at a time anyway.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    template, definition = Environment(autoescape=True).from_string(_PAGE), dispatcher.queue.definition

    @app.get("/")
    async def page(request: Request) -> Response:
        return HTMLResponse(
            template.render(queue=definition, person=request.state.person, limit=MAX_NOTE, css=_STYLE, js=_SCRIPT)
        )

    @app.post("/api/next")
    async def take(request: Request) -> Response:
        return JSONResponse(dispatcher.take(request.state.person))

    @app.post("/api/answer")
    async def answer(request: Request, reply: Reply) -> Response:
        return JSONResponse(
            dispatcher.answer(request.state.person, Submission(reply.item, reply.grade, reply.note.strip()))
        )

    @app.post("/api/undo")
    async def undo(request: Request, undone: Undo) -> Response:
        return JSONResponse(dispatcher.undo(request.state.person, undone.item))

    @app.exception_handler(InputError)
    @app.exception_handler(CheckFailed)
    async def refused(_: Request, error: Exception) -> Response:
        return _error(str(error).replace(str(dispatcher.queue.path), "The queue"), 409)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: Any) -> Response:
        return _error(f"Send JSON with an item, a grade and a note of at most {MAX_NOTE:,} characters.", 422)

    return Guard(app, people, origins)


def listen(host: str, port: int | None, public_url: str | None) -> tuple[socket.socket, list[str]]:
    """A listening socket, and the origins that it answers to. The first is the one to put in links."""
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f'--host "{host}" is not an IP address. Give one such as 127.0.0.1.') from None
    public = urlsplit((public_url or "").lower())
    if public_url and (public.scheme != "https" or not public.netloc or public.path.strip("/") or public.query):
        raise InputError("--public-url is the proxy's https address with no path, such as https://review.example.org.")
    if not address.is_loopback and not public_url:
        raise InputError(
            f"--host {host} would send narratives over the network unencrypted. "
            "Put a TLS proxy in front, and give its address as --public-url."
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0, public_url)
        raise InputError(f"Port {port} of {host} cannot be used: {error.strerror}. Choose another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    names = [f"[{address}]" if address.version == 6 else str(address), "localhost"]
    origins = [f"https://{public.netloc}".removesuffix(":443")] if public_url else []
    return listener, origins + [f"http://{name}:{listener.getsockname()[1]}".removesuffix(":80") for name in names]


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until interrupted. There is no access log, as links hold tokens."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, server_header=False, proxy_headers=False, lifespan="off", ws="none"
    )
    uvicorn.Server(config).run([listener])
