"""The reviewers' page and its three calls, behind one guard."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment
from pydantic import BaseModel, Field
from starlette.types import ASGIApp

from triage.errors import CheckFailed, InputError
from triage.review.access import Person
from triage.review.dispatcher import Dispatcher
from triage.review.queue import MAX_NOTE, Submission
from triage.web.guard import Guard, error_reply, security_headers

USUAL_PORT = 8642
MAX_BODY_BYTES = 32_768
_PAGE, _STYLE, _SCRIPT = (
    files("triage.review").joinpath(f"page/review.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
)


class Undo(BaseModel):
    item: int = Field(ge=0, lt=2**62)


class Reply(Undo):
    grade: str = Field(max_length=200)
    note: str = Field("", max_length=MAX_NOTE)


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
        return error_reply(str(error).replace(str(dispatcher.queue.path), "The queue"), 409)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: Any) -> Response:
        return error_reply(f"Send JSON with an item, a grade and a note of at most {MAX_NOTE:,} characters.", 422)

    without_token = "Open the queue with your own link. Whoever started the server has it."
    return Guard(app, people, origins, security_headers(_SCRIPT, _STYLE), MAX_BODY_BYTES, without_token)
