"""The queue as a spreadsheet, and a filled-in spreadsheet as answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from triage.config import ReadOptions
from triage.data.header import name_key
from triage.data.reader import read_table, source_name
from triage.data.writer import EXCEL_CHARACTERS, EXCEL_ROWS, table_writer, user_output, workbook
from triage.errors import InputError
from triage.review.queue import MAX_NOTE, Queue, Submission
from triage.review.sheet_ids import KEY, SheetIds, key_prefix
from triage.review.verification import require_whole

_OURS = {name_key(name) for name in ("record_id", "grade", "note", "narrative", "answers", "suggestion", KEY)}
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Sheet:
    answers: list[Submission]
    blank: int
    unknown: list[str]
    """Graded ids that the queue does not hold."""


def shown(queue: Queue, items: Sequence[int], taken: set[str]) -> pl.DataFrame:
    """The narrative, then the fields, renamed where their names are `taken` (a road's "Grade", say)."""
    fields = {
        f"{name} (field)" if name_key(name) in taken else name: pl.col("fields").list.get(index)
        for index, name in enumerate(queue.definition.fields)
    }
    return queue.contents(items).select("narrative", *(values.alias(name) for name, values in fields.items()))


def export_sheet(queue: Queue, items: list[int], out: Path, *, with_answers: bool = False) -> None:
    """Write these records with an empty grade and note. The model's suggestion stays out."""
    require_whole(queue)
    rows = pl.DataFrame({"item": items}, {"item": pl.Int64}).join(queue.settled(), "item", maintain_order="left")
    blank = pl.lit(None, pl.String)
    sheet = rows.select("record_id", grade=blank, note=blank)
    if with_answers:
        line = pl.concat_str(pl.format("{}: {}", "reviewer", "grade"), "note", separator=", ", ignore_nulls=True)
        given = queue.answers().group_by("item").agg(answers=line.str.join("\n"))
        sheet = sheet.with_columns(rows.join(given, "item", "left", maintain_order="left")["answers"])
    key = rows.select(pl.format(key_prefix(queue) + "{}", "item").alias(KEY))

    def part(start: int, count: int) -> pl.DataFrame:
        content = shown(queue, items[start : start + count], _OURS)
        return sheet.slice(start, count).hstack(content).hstack(key.slice(start, count))

    if out.suffix.lower() == ".xlsx":
        if len(items) > EXCEL_ROWS:
            raise InputError(f"{out.name}: Excel holds {EXCEL_ROWS:,} records. Use --limit, or write a .csv file.")
        _write_workbook(part(0, len(items)), queue, out)
    else:
        with table_writer(out) as write:
            for start in range(0, len(items) or 1, _ROWS_AT_ONCE):
                write(part(start, _ROWS_AT_ONCE))


def _write_workbook(sheet: pl.DataFrame, queue: Queue, out: Path) -> None:
    """Laid out for grading: wrapped narratives, a list of answers, and nothing but text in any cell."""
    half = EXCEL_CHARACTERS // 2  # Excel counts some characters twice.
    columns = [
        column.str.slice(start, half).rename(f"{column.name} (from character {start + 1})" if start else column.name)
        for column in sheet
        for start in range(0, max([1, *column.str.len_chars().drop_nulls().top_k(1)]), half)
    ]

    def lay_out(page: Any, text: Any) -> None:
        text.set_text_wrap()
        text.set_align("top")
        for position, column in enumerate(columns):
            width = {"narrative": 100, "note": 24, "answers": 30}.get(column.name.partition(" (")[0], 18)
            page.set_column(position, position, width, text)
        page.freeze_panes(1, 2)
        choices = {"validate": "list", "source": queue.question.values, "input_message": queue.question.text[:255]}
        page.data_validation(1, 1, max(len(sheet), 1), 1, choices | {"error_type": "warning"})

    with user_output(out) as temporary:
        temporary.write_bytes(workbook(columns, out.name, "Review", lay_out))


def read_sheet(queue: Queue, file: Path, options: ReadOptions | None = None) -> Sheet:
    """The answers in a file with `record_id` and `grade`. Anything in doubt is refused before any is recorded."""
    place = source_name(file)
    table = read_table(file, options, columns=["record_id", "grade"], optional=["note", KEY])
    table = table.with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("note", KEY) if name not in table.columns
    )
    graded = table.select("record_id", "grade", "note", KEY).with_row_index("row", 1).drop_nulls("grade")
    grades = {written: queue.question.read(written) for written in graded["grade"].unique(maintain_order=True)[:200]}
    ids = SheetIds(queue, table["record_id"], graded.filter(pl.col(KEY).is_null())["record_id"])
    answers: dict[int, tuple[int, Submission]] = {}
    unknown = []
    for row, record_id, written, note, key in graded.iter_rows():
        try:
            if (grade := grades.get(written) or queue.question.read(written)) is None:
                raise InputError(f'the grade "{written[:20]}" is not one of {", ".join(queue.question.values)}.')
            if len(note or "") > MAX_NOTE:
                raise InputError(f"the note is over the limit of {MAX_NOTE:,} characters. Shorten it.")
            items = [ids.keyed(key, record_id)] if key else ids.named(record_id)
            for item in items:
                first, earlier = answers.setdefault(item, (row, Submission(item, grade, note)))
                if earlier.grade != grade:
                    advice = f"Keep the export's {KEY} column to tell them apart" if len(items) > 1 else "Keep one"
                    raise InputError(f'"{record_id}" is {grade} here and {earlier.grade} in row {first:,}. {advice}.')
            if not items:
                unknown.append(record_id)
        except InputError as error:
            raise InputError(f"{place}, data row {row:,}: {error} Nothing was imported.") from None
    return Sheet([given for _, given in answers.values()], len(table) - len(graded), unknown)
