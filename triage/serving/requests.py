"""The body of POST /score, as tables of text."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr, ValidationError
from pydantic_core import from_json

from triage.errors import InputError

MAX_BYTES = 10_000_000
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000, 2_000, 2_000_000
Row = dict[str, StrictStr | StrictInt | StrictFloat | StrictBool | None]
_FORMS = (
    'Send JSON: one record as {"column": value, ...}, several as {"records": [...]}, or a crash\'s tables as '
    '{"tables": {"name": [...], ...}}. A value is text, a number, true, false or null.'
)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    records: list[Row] | None = None
    tables: dict[str, list[Row]] | None = Field(None, max_length=50)
    lost: list[str] = []
    accept: list[str] = []


@dataclass(frozen=True)
class ScoreRequest:
    tables: dict[str, list[Row]]
    lost: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.tables.values() for row in rows]


def parse_request(content: bytes) -> ScoreRequest:
    try:
        body = _Body.model_validate(_in_full(from_json(content, allow_inf_nan=False)))
    except (ValueError, ValidationError):
        raise InputError(_FORMS) from None
    if (body.records is None) == (body.tables is None):
        raise InputError(_FORMS)
    request = ScoreRequest(body.tables or {"records": body.records or []}, tuple(body.lost), tuple(body.accept))
    rows = request.rows
    if not any(rows):
        raise InputError(f"The request holds no record. {_FORMS}")
    columns = len(set().union(*rows))
    if len(rows) > MAX_ROWS or columns > MAX_COLUMNS or len(rows) * columns > MAX_CELLS:
        raise InputError(
            f"A request may hold {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Send fewer."
        )
    return request


def as_frame(rows: list[Row]) -> pl.DataFrame:
    """Every value as text, so that one record's types have no say in how another's are read."""
    columns = dict.fromkeys(name for row in rows for name in row)
    cells = [[_text(row.get(name)) for name in columns] for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(columns, pl.String), orient="row")


def _in_full(content: Any) -> Any:
    if isinstance(content, list):
        return {"records": content}
    if isinstance(content, dict) and not any(
        isinstance(content.get(key), list | dict) for key in ("records", "tables")
    ):
        return {"records": [content]}
    return content


def _text(value: str | float | bool | None) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return None if value is None else str(value)
