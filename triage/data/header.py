"""Where a table sits in a file made for people: its separator, its header, and the rows that are not records."""

import csv
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, pairwise

import numpy as np
import polars as pl

from triage.errors import InputError

MAX_COLUMNS = 5_000
SAMPLE_ROWS = 300
NUMBER = "\ufdd4number"
"""Names a block's last column, which numbers its rows. Unicode reserves the mark for use inside a program."""
TOTAL_LABEL = r"(?i)^(?:(?:grand )?totals?|sum)(?: (?:of )?(?:rows|records|crashes|count))?[:\s]*[\d,.]*$"
_VALUE = re.compile(r"[-+$(]?\d[-+\d.,:/%)eET ]*")

Rows = Sequence[Sequence[str]]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    """The header's row number (from 1) and a name for each cell of a row; an unused column's name is blank."""

    row: int
    names: tuple[str, ...]


@lru_cache(2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """A column's name without its case, stray spaces, the form of its accents, or underscores for spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def every_column(headers: Iterable[Iterable[str]]) -> list[str]:
    """The columns of several headers, each as the first that has it spells it."""
    spellings: dict[str, str] = {}
    for name in chain.from_iterable(headers):
        spellings.setdefault(name_key(name), name)
    return list(spellings.values())


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{place}: {columns:,} columns is over the limit of {MAX_COLUMNS:,}. Export fewer.")


def distinct_names(names: Sequence[str], place: str) -> list[str]:
    """A second column called `Day` becomes `Day (2)`."""
    check_width(len(names), place)
    taken, seen, distinct = set(map(name_key, names)), Counter[str](), []
    for name in names:
        key = name_key(name)
        seen[key] += 1
        if name and seen[key] > 1:
            while name_key(f"{name} ({seen[key]})") in taken:
                seen[key] += 1
            name = f"{name} ({seen[key]})"
        distinct.append(name)
    return distinct


def sample_rows(text: str, separator: str, count: int) -> list[list[str]]:
    """The first rows of some text, read leniently: faults are reported when the records are read."""
    return list(islice(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), count))


def find_separator(text: str, header_row: int | None) -> str:
    """The separator under which a header is followed by the most lines in rows of its own width; else a comma."""

    def fit(separator: str) -> tuple[bool, int, int]:
        rows = sample_rows(text, separator, (header_row or 0) + SAMPLE_ROWS)
        index = header_row - 1 if header_row else _header_index(rows)
        if index >= len(rows) or (width := len(rows[index])) < 2:
            return False, 0, 0
        # Lines and not rows, because a wrong separator makes a row of each line of a quoted cell.
        fitting = [row for row in rows[index + 1 :] if _filled(row) and len(row) == width]
        lines = sum(1 + "".join(row).count("\n") for row in fitting)
        return _looks_like_names(rows[index]), lines, width

    return max(",;\t|", key=fit)


def find_header(rows: Rows, header_row: int | None, place: str) -> Header:
    """The header among a file's first rows."""
    if not any(map(_filled, rows)):
        raise InputError(f"{place} is empty. It needs a header row and at least one record.")
    index = header_row - 1 if header_row else _header_index(rows)
    if not 0 <= index < len(rows) or not _filled(rows[index]):
        raise InputError(f"{place}: row {header_row} is empty, so it cannot be the header. Check data.read.header_row.")
    names = [" ".join(cell.replace("\ufeff", "").split()) for cell in rows[index]]
    if not header_row and (2 * sum(map(_is_value, names)) >= _filled(names) or max(map(len, names)) > 250):
        raise InputError(
            f"{place}, row {index + 1}: this looks like a record, not column names. "
            "Add a header row, or give its number as data.read.header_row."
        )
    body = [row for row in rows[index + 1 :] if _filled(row)]
    width = len(names)
    # Some programs end every record, or only the header, with a separator.
    if len(widths := {len(row) for row in body}) == 1:
        shared = min(width, *widths)
        if not any(_filled(row[shared:]) for row in (names, *body)):
            width = widths.pop()
    used = {position for row in body if len(row) == width for position, cell in enumerate(row) if cell.strip()}
    names = (names + [""] * width)[:width]
    names = [name or (f"column_{position + 1}" if position in used else "") for position, name in enumerate(names)]
    return Header(index + 1, tuple(distinct_names(names, f"{place}, row {index + 1}")))


def numbered(block: pl.DataFrame, first: int) -> pl.DataFrame:
    return block.with_columns(pl.Series(NUMBER, np.arange(first, first + block.height)))


def keep_records(blocks: Iterable[pl.DataFrame], header: Header, place: str) -> Iterator[pl.DataFrame]:
    """Name the columns of the rows below the header; drop blank rows, its underline and copies, and a closing total.

    NUMBER comes in as each row's number in the file, and goes out as its number among the records.
    """
    named = {position: name for position, name in enumerate(header.names) if name}
    not_records, records_kept, total, total_row, labelled = header.row, 0, None, 0, False
    for block in blocks:
        rows = block[NUMBER]
        for position in set(range(len(header.names))) - set(named):
            if len(stray := (block.to_series(position).str.strip_chars() != "").arg_true()):
                raise InputError(
                    f"{place}, row {rows[stray[0]]:,}: column {position + 1} has a value but no name. "
                    "Name the column, or put quotes around the cell that holds a separator."
                )
        dropped, totals = _odd_rows(block, header)
        numbers = pl.Series(NUMBER, rows.to_numpy() - not_records - np.cumsum(dropped))
        not_records += int(dropped.sum())
        if dropped.all():
            continue
        if total is not None:
            yield total
        last = np.flatnonzero(~dropped)[-1].item()
        # "Total" is also a category (of damage, say): a label that a record has used marks no total.
        labelled = labelled or any(index != last for index in totals) or total is not None
        records = pl.DataFrame([*(block.to_series(position).alias(name) for position, name in named.items()), numbers])
        records, total = records.filter(~dropped) if dropped.any() else records, None
        if totals and not labelled and (records_kept or records.height > 1):
            records, total, total_row = records.head(-1), records.tail(1), rows[last]
        records_kept += records.height
        yield records
    if total is not None:
        log.warning("%s, row %s: left out as a row of totals.", place, f"{total_row:,}")


def _odd_rows(block: pl.DataFrame, header: Header) -> tuple[np.ndarray, list[int]]:
    """Which rows are no records, and the indices of those that look like totals."""
    keys, names = [name_key(name) for name in header.names], _filled(header.names)
    first = next(position for position, name in enumerate(header.names) if name)
    # Whole rows are looked at only where the first cell gives a reason to.
    lead, lead_name = block.to_series(first).str.strip_chars(), re.sub(r"\W+", ".+", keys[first])
    is_suspect = lead.str.contains(f"^$|{TOTAL_LABEL}|^\ufeff|^--|^[_\\s]*{lead_name}[_\\s]*$").fill_null(True)
    dropped, totals = np.zeros(block.height, bool), list[int]()
    if not is_suspect.any():
        return dropped, totals
    for index, (*row, number) in zip(is_suspect.arg_true(), block.filter(is_suspect).iter_rows(), strict=True):
        cells = [cell.strip("\ufeff \t\n\xa0") for cell in row if cell]
        underlines = number == header.row + 1 and _is_rule(cells)
        if not any(cells):
            dropped[index] = len(row) > 1 or row[0] is None  # In a file of one column, "" is an empty record.
        elif underlines or (len(cells) >= names - 1 and _repeats_header(row, keys)):
            dropped[index] = True
        elif is_total(cells):
            totals.append(index)
    return dropped, totals


def _is_rule(cells: Sequence[str]) -> bool:
    """Database tools underline the header with dashes in every column."""
    return len(cells) > 1 and all(re.fullmatch("-{2,}", cell) for cell in cells)


def is_total(row: Sequence[str]) -> bool:
    """Whether a row is a label such as "Total" followed by nothing but numbers."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return bool(cells and re.match(TOTAL_LABEL, cells[0])) and all(map(_is_value, cells[1:]))


def _repeats_header(row: Sequence[str | None], keys: Sequence[str]) -> bool:
    found = (name_key((cell or "").replace("\ufeff", "")) for cell in row)
    return all(
        cell in (key, re.sub(r" \(\d+\)$", "", key)) or (not cell and key.startswith("column "))
        for cell, key in zip(found, keys, strict=True)
    )


def _header_index(rows: Rows) -> int:
    """The header's index. What only looks like a table, such as commas in a column of prose, skips no rows."""
    first = next((index for index, row in enumerate(rows) if _filled(row)), 0)
    index = _below_titles(rows)
    body = [row for row in rows[index + 1 :] if _filled(row)]
    tabular = 2 * sum(len(row) > 1 for row in body) > len(body)
    return index if tabular and 2 * sum(map(_is_sentence, rows[index])) < _filled(rows[index]) else first


def _below_titles(rows: Rows) -> int:
    """The first row that is about as full as the table, passing over titles and `label, value` notes."""
    cells_by_width: Counter[int] = Counter()
    for row in rows:
        cells_by_width[len(row)] += _filled(row) if len(row) > 1 else 0
    width = max(cells_by_width, key=cells_by_width.__getitem__, default=0)
    full = max((_filled(row) for row in rows if len(row) == width), default=0)
    wide = [index for index, row in enumerate(rows) if 2 * _filled(row) > full or _beside_index(row, width)]
    for index, following in pairwise(wide):
        row, below = rows[index], rows[following]
        if _filled(row) == full and _looks_like_names(row):
            return index
        set_apart = following > index + 1 or _filled(row) < _filled(below)
        if _looks_like_names(row) and not (set_apart and _filled(below) == full and _looks_like_names(below)):
            return index
        if _filled(row) == full and not set_apart:
            break
    return wide[0] if wide else 0


def _beside_index(row: Sequence[str], width: int) -> bool:
    """pandas leaves the first name blank, which in a table of two columns is half the header."""
    return len(row) == width == 2 and not row[0] and bool(row[1])


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_sentence(cell: str) -> bool:
    return cell.strip().count(" ") > (2 if cell.endswith(".") else 20)


def _looks_like_names(row: Sequence[str]) -> bool:
    return not any(_is_value(cell) or _is_sentence(cell) for cell in row)
