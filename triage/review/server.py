"""The reviewers' page and its three calls, behind one guard."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment
from pydantic import BaseModel, Field
from starlette.types import ASGIApp

from triage.errors import CheckFailed, InputError
from triage.review.access import Person
from triage.review.dispatcher import Dispatcher
from triage.review.explanation import holds_detail_rows
from triage.review.queue import MAX_NOTE, Submission
from triage.web.guard import Guard, error_reply, security_headers

USUAL_PORT = 8642
MAX_BODY_BYTES = 32_768
_PAGE, _STYLE, _SCRIPT = (
    files("triage.review").joinpath(f"page/review.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
)


Number = Annotated[int, Field(ge=0, lt=2**62)]


class Take(BaseModel):
    last: Number | None = None


class Undo(BaseModel):
    item: Number
    version: Number | None = None


class Reply(Undo):
    grade: str = Field(max_length=200)
    note: str = Field("", max_length=MAX_NOTE)


def application(dispatcher: Dispatcher, people: Mapping[str, Person], origins: Collection[str]) -> ASGIApp:
    # Routes run in turn on one thread: SQLite takes one writer at a time anyway.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    template = Environment(autoescape=True).from_string(_PAGE)
    fields = list(enumerate(dispatcher.queue.definition.fields))
    context = {
        "own_fields": [(index, name) for index, name in fields if not holds_detail_rows(name)],
        "detail_tables": [(index, name) for index, name in fields if holds_detail_rows(name)],
        "queue": dispatcher.queue.definition,
        "digest": dispatcher.queue.digest,
        "reviewers": sum(not person.adjudicates for person in people.values()),
        "limit": MAX_NOTE,
        "css": _STYLE,
        "js": _SCRIPT,
    }

    @app.get("/")
    async def page(request: Request) -> Response:
        return HTMLResponse(template.render(context, person=request.state.person))

    @app.post("/api/next")
    async def take(request: Request, wanted: Take | None = None) -> Response:
        return JSONResponse(dispatcher.take(request.state.person, wanted.last if wanted else None))

    @app.post("/api/answer")
    async def answer(request: Request, reply: Reply) -> Response:
        given = Submission(reply.item, reply.grade, reply.note.strip())
        return JSONResponse(dispatcher.answer(request.state.person, given, reply.version))

    @app.post("/api/undo")
    async def undo(request: Request, undone: Undo) -> Response:
        return JSONResponse(dispatcher.undo(request.state.person, undone.item, undone.version))

    @app.exception_handler(InputError)
    @app.exception_handler(CheckFailed)
    async def refused(_: Request, error: Exception) -> Response:
        return error_reply(str(error).replace(str(dispatcher.queue.path), "The queue"), 409)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: Any) -> Response:
        return error_reply(f"Send JSON with an item, a grade and a note of at most {MAX_NOTE:,} characters.", 422)

    without_token = (
        "This link is cut off, or has been replaced. Open all of your own link. Whoever runs the server has it."
    )
    return Guard(app, people, origins, security_headers(_SCRIPT, _STYLE), MAX_BODY_BYTES, without_token)
