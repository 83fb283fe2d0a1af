"""The table in an Excel workbook, as text."""

import fnmatch
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import fastexcel
import polars as pl

from triage.config import ReadOptions
from triage.data.header import SAMPLE_ROWS, Header, find_header, numbered
from triage.data.zips import DAMAGE, open_zip
from triage.errors import InputError, suggestion

MAX_EXPANDED_BYTES = 1 << 30
MAX_PARTS = 20_000
MAX_CELLS = 50_000_000


def open_workbook(path: Path, options: ReadOptions, place: str) -> tuple[Header, Iterator[pl.DataFrame]]:
    """The header of the sheet that holds the table, and every row below it."""
    try:
        if zipfile.is_zipfile(path):
            _refuse_expansion(path, place)
        # Given bytes, the library goes by the contents and not by the file's suffix.
        cells = _chosen_sheet(fastexcel.read_excel(path.read_bytes()), options.sheet, place)
    except (fastexcel.FastExcelError, *DAMAGE) as error:
        raise InputError(
            f"{place} is not a readable Excel workbook. If it is a zip archive, unpack it; "
            "if it has a password or is damaged, save it again from Excel."
        ) from error
    sample = cells.head((options.header_row or 0) + SAMPLE_ROWS).fill_null("").rows()
    header = find_header(sample, options.header_row, place)
    text = pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}").str.replace(r"^1899-12-31 (\d\d:)", "${1}")
    if options.decimal == ",":  # A number cell arrives with a point, whatever Excel shows.
        text = text.str.replace(r"^(-?\d+)\.(\d*[1-9])$", "${1},${2}")
    return header, numbered(cells.slice(header.row).select(text), header.row + 1).iter_slices()


def _chosen_sheet(book: fastexcel.ExcelReader, name: str | None, place: str) -> pl.DataFrame:
    titles = book.sheet_names
    if name is not None and not (titles := [title for title in titles if title.casefold() == name.casefold()]):
        raise InputError(f'{place} has no sheet "{name}". {suggestion(name, book.sheet_names)}')
    sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in titles]
    shown = [sheet for sheet in sheets if sheet.height and (name or sheet.visible == "visible")]
    tables = [sheet for sheet in shown if sheet.width > 1 and sheet.height > 1] or shown
    if len(tables) > 1:
        listed = ", ".join(f'"{sheet.name}"' for sheet in tables)
        raise InputError(f"{place} has tables on several sheets ({listed}). Name one as data.read.sheet.")
    return tables[0].to_polars() if tables else pl.DataFrame()


def _refuse_expansion(path: Path, place: str) -> None:
    """A workbook is read whole, with room for every cell up to the furthest one used."""
    with open_zip(path, MAX_PARTS, "Save it as CSV.") as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_EXPANDED_BYTES:
            raise InputError(f"{place} unpacks to over the limit of {MAX_EXPANDED_BYTES >> 30} GB. Save it as CSV.")
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*"):
            with archive.open(name) as sheet:
                if _cells_spanned(sheet) > MAX_CELLS:
                    raise InputError(f"{place} has a sheet over the limit of {MAX_CELLS:,} cells. Save it as CSV.")


def _cells_spanned(sheet: IO[bytes]) -> int:
    """From the sheet's stated range or, since some programs state none, from its cells."""
    chunk = sheet.read(4096)
    if stated := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,10})"', chunk):
        return _column_number(stated[1]) * int(stated[2])
    columns, height = set(), 0
    while chunk:
        columns.update(re.findall(rb' r="([A-Z]{1,3})\d', chunk))
        if last := re.match(rb'(?s).* r="[A-Z]{1,3}(\d{1,10})"', chunk):
            height = max(height, int(last[1]))
        more = sheet.read(1 << 20)
        chunk = chunk[-20:] + more if more else b""  # An address may straddle two chunks.
    return max(map(_column_number, columns), default=0) * height


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
