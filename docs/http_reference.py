"""Writes docs/routes.md from the two servers' routes, the schema of a request and its limits."""

import inspect
import json
import re
from pathlib import Path
from types import ModuleType

from triage.review import server as review_server
from triage.serving import requests, server

PAGE = Path(__file__).with_name("routes.md")
PURPOSES = {
    "POST /score": "Grade records",
    "GET /": "The page",
    "GET /history/": "The history of all finished months",
    "GET /api/months": "List the months, with their progress and links",
    "POST /api/months": "Add a month",
    "PUT /api/months/{number}/files/{name}": "Upload one of its files",
    "POST /api/months/{number}/start": "Grade it, with any answers to the file check",
    "DELETE /api/months/{number}": "Remove it",
    "POST /api/months/{number}/{which}/team": "Name the reviewers of one of its queues",
    "GET /api/months/{number}/{what}": "Download its grades, suspects, corrections or counts",
    "POST /api/next": "Take the next record",
    "POST /api/answer": "Answer a record",
    "POST /api/undo": "Undo an answer",
}


def routes(module: ModuleType) -> str:
    """Read from the source, since an application exists only once it has a run or a queue."""
    rows = ["| Route | Purpose |", "|---|---|"]
    for method, path in re.findall(r'@app\.(get|post|put|patch|delete)\("([^"]+)"', inspect.getsource(module)):
        route = f"{method.upper()} {path}"
        rows.append(f"| `{route}` | {PURPOSES[route]} |")
    return "\n".join(rows)


def body_schema() -> str:
    properties = requests._Body.model_json_schema()["properties"]
    lines = [f'  "{name}": {json.dumps(schema)}' for name, schema in properties.items()]
    return "```json\n{\n" + ",\n".join(lines) + "\n}\n```"


def page() -> str:
    parts = [
        "# HTTP reference",
        "Generated from the servers' code. [Scoring over HTTP](http.md) has an example, the reply and the statuses. "
        "Every request needs a token, sent as `Authorization: Bearer TOKEN`; a link to a page carries it as `?token=`. "
        "Only `POST /score` is meant for programs. The other routes serve the pages, and may change between versions.",
        "## triage serve",
        f"Its usual port is {server.USUAL_PORT}. A records system's token opens `/score` alone.",
        routes(server),
        "### The body of POST /score",
        f"It may hold {requests.MAX_BYTES:,} bytes, {requests.MAX_ROWS:,} rows, {requests.MAX_COLUMNS:,} columns and "
        f"{requests.MAX_CELLS:,} cells. Give either `records` or `tables`. A lone record, or a bare list of them, "
        "stands for `records`. This is the JSON Schema of each key:",
        body_schema(),
        "## triage review serve",
        "Each person has a token of their own. `triage serve` has the same routes for each month's queues, under "
        "`/review/{number}/grades` and `/review/{number}/suspects`.",
        routes(review_server),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
