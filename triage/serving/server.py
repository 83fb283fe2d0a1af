"""The routes of `triage serve`. Scoring, the analyst's page and each review queue have a guard of their own."""

import logging
import re
import threading
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from triage.audit.folder import replace_file
from triage.counting.counts import count
from triage.data.writer import atomic_output
from triage.errors import CheckFailed, InputError
from triage.history import history_page
from triage.review import server as review_server
from triage.review.access import admit, admitted
from triage.review.dispatcher import Dispatcher
from triage.serving import requests, views
from triage.serving.jobs import Jobs
from triage.serving.months import MAX_FILE_BYTES, MAX_FILES, MAX_MONTH_BYTES, List, Months
from triage.serving.scoring import ScoringService
from triage.serving.tokens import Tokens
from triage.web.guard import Guard, error_reply, security_headers

USUAL_PORT = 8643
MAX_FORM_BYTES = 32_768
_PAGE, _STYLE, _SCRIPT = (
    files("triage.serving").joinpath(f"page/month.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
)
_REVIEW = re.compile(r"/review/(\d{1,9})/(grades|suspects)(/.*)")
_UPLOAD = re.compile(r"/api/months/\d+/files/.*")
log = logging.getLogger(__name__)


class NewMonth(BaseModel):
    name: str = Field(min_length=1, max_length=60)


class Answers(BaseModel):
    lost: list[str] = []
    accept: list[str] = []


class Team(BaseModel):
    reviewers: list[str] = Field(min_length=1, max_length=100)
    adjudicators: list[str] = Field([], max_length=10)


@dataclass
class Server:
    service: ScoringService
    months: Months
    jobs: Jobs
    tokens: Tokens
    origins: list[str]
    """The first is the one to put in links."""
    _reviews: dict[tuple[int, str], tuple[Dispatcher, ASGIApp]] = field(default_factory=dict)
    _changing: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        analyst, month_routes, headers = [self.tokens.analyst], self._month_routes(), security_headers(_SCRIPT, _STYLE)
        self._score = self._guarded(self._score_route(), [*analyst, self.tokens.scoring], headers, requests.MAX_BYTES)
        self._page = self._guarded(month_routes, analyst, headers, MAX_FORM_BYTES)
        self._upload = self._guarded(month_routes, analyst, headers, MAX_FILE_BYTES)
        # The history is a page like any report, which states its own policy.
        history_headers = headers | {"content-security-policy": "frame-ancestors 'none'"}
        self._history = self._guarded(month_routes, analyst, history_headers, 0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if path == "/score":
            await self._score(scope, receive, send)
        elif path == "/history/":
            await self._history(scope, receive, send)
        elif _UPLOAD.fullmatch(path):
            await self._upload(scope, receive, send)
        elif (found := _REVIEW.fullmatch(path)) and (review := self._review(int(found[1]), found[2])):
            await review({**scope, "path": found[3]}, receive, send)
        else:
            await self._page(scope, receive, send)

    def _guarded(self, app: ASGIApp, tokens: Collection[str], headers: dict[str, str], max_bytes: int) -> Guard:
        without_token = "Use the link or the token that `triage serve` printed, or the review link that you were sent."
        return Guard(app, dict.fromkeys(tokens, "token holder"), self.origins, headers, max_bytes, without_token)

    def _review(self, number: int, which: Any) -> ASGIApp | None:
        """The review server's own application, for a queue that has links."""
        if (number, which) not in self._reviews:
            try:
                dispatcher = Dispatcher(views.open_list(self.months.get(number), which))
            except (InputError, CheckFailed):
                return None
            application = review_server.application(dispatcher, admitted(dispatcher.queue.path), self.origins)
            self._reviews[number, which] = dispatcher, application
        return self._reviews[number, which][1]

    def _score_route(self) -> ASGIApp:
        app = self._application()

        @app.post("/score")
        async def score(request: Request) -> Response:
            graded = await self.service.grade(requests.parse_request(await request.body()))
            return _json(self.service.about | {"grades": graded.grades, "warnings": graded.warnings})

        return app

    def _month_routes(self) -> ASGIApp:
        """Those that are not `async` run on other threads, so that scoring never waits for a download."""
        app, months, run = self._application(), self.months, self.service.run
        limits = {"file": MAX_FILE_BYTES, "month": MAX_MONTH_BYTES, "files": MAX_FILES}
        tables = [table.name for table in run.plan.tables.tables] if run.plan.tables else []
        html = (
            Environment(autoescape=True)
            .from_string(_PAGE)
            .render(about=self.service.about, limits=limits, tables=tables, scale=run.scale, css=_STYLE, js=_SCRIPT)
        )

        @app.get("/")
        async def page() -> Response:
            return HTMLResponse(html)

        @app.get("/history/")
        def history() -> Response:
            done = months.finished()
            return HTMLResponse(history_page([m.table("grades") for m in done], [m.status.name for m in done]).html())

        @app.get("/api/months")
        def every_month() -> Response:
            with self._changing:
                return _json([views.describe(m, self.origins[0], m.number in self.jobs.crashed) for m in months.all()])

        @app.post("/api/months")
        def add_month(new: NewMonth) -> Response:
            with self._changing:
                return _json({"number": months.add(new.name).number})

        @app.put("/api/months/{number}/files/{name}")
        async def upload(number: int, name: str, request: Request) -> Response:
            month, size = months.get(number), int(request.headers.get("content-length", 0))
            with atomic_output(month.place_for(name, size)) as temporary, temporary.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
                month.place_for(name, size)  # The month may have been started meanwhile.
            return _json({})

        @app.post("/api/months/{number}/start")
        def start(number: int, answers: Answers) -> Response:
            with self._changing:
                self._start(number, answers)
            return _json({})

        @app.delete("/api/months/{number}")
        def remove(number: int) -> Response:
            with self._changing:
                if (month := months.get(number)).status.state == "working" and number not in self.jobs.crashed:
                    raise InputError("This month is being worked on. Remove it when that has finished.")
                self._forget_reviews(number)
                month.remove()
            return _json({})

        @app.post("/api/months/{number}/{which}/team")
        async def name_team(number: int, which: List, team: Team) -> Response:
            (queue := views.open_list(months.get(number), which)).close()
            admit(queue.path, team.reviewers, team.adjudicators)
            self._forget_reviews(number)
            return _json({})

        @app.get("/api/months/{number}/{what}")
        def download(
            number: int,
            what: Literal["grades", "suspects", "corrections", "counts"],
            by: Annotated[list[str] | None, Query()] = None,
            every_month: bool = False,
        ) -> Response:
            month, columns = months.get(number), by or []
            if not set(columns) <= set(month.status.count_by):
                raise InputError("Counts cannot be given by that column. Choose one from the list.")
            if what == "counts":
                counted = months.finished() if every_month else [month]
                table = count(*(each.table("grades") for each in counted), by=columns).table
            elif what == "grades":
                table = views.final_grades(month, columns)
            else:
                table = views.suspects(month) if what == "suspects" else views.corrections(month)
            content, suffix = views.for_excel(table, what.capitalize())
            disposition = {"content-disposition": f'attachment; filename="{what}.{suffix}"'}
            return Response(content, headers=disposition, media_type="application/octet-stream")

        return app

    def _start(self, number: int, answers: Answers) -> None:
        month, service = self.months.get(number), self.service
        status = month.status
        if status.state == "done" or (status.state == "working" and number not in self.jobs.crashed):
            return
        if not month.files:
            raise InputError("This month has no files. Remove it, and add it again.")
        if not month.queue_path("grades"):  # Once there is a queue, the month belongs to the run that made it.
            replace_file(month.point, service.point.model_dump_json().encode())
            month.update(
                run=str(service.run.folder.origin.resolve()), trust=list(service.run.trust or ()), read=service.read
            )
        lost, accept = [*status.lost, *answers.lost], [*status.accept, *answers.accept]
        month.update(state="working", step="Waiting its turn", error="", lost=lost, accept=accept)
        self.jobs.start(month)

    def _forget_reviews(self, number: int) -> None:
        for key in [key for key in self._reviews if key[0] == number]:
            self._reviews.pop(key)[0].queue.close()

    def _application(self) -> Any:
        app = FastAPI(openapi_url=None, redirect_slashes=False)
        app.add_middleware(_WithoutTracebacks)

        @app.exception_handler(InputError)
        @app.exception_handler(CheckFailed)
        async def refused(_: Request, error: Exception) -> Response:
            return error_reply(str(error).replace(str(self.months.home), "months"), 422)

        @app.exception_handler(RequestValidationError)
        async def malformed(_: Request, error: Any) -> Response:
            return error_reply("Something in that request is missing or too long.", 422)

        return app


@dataclass
class _WithoutTracebacks:
    """An unexpected error may quote a record, so only its kind is logged."""

    app: Callable[[Scope, Receive, Send], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except ClientDisconnect:
            return
        except Exception as error:
            cause = f'"{error.strerror}"' if isinstance(error, OSError) and error.strerror else type(error).__name__
            log.error("A request failed with %s.", cause)
            await error_reply(f"The server failed with {cause}.", 500)(scope, receive, send)


def _json(content: Any) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
