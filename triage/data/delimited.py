"""Delimited text, in blocks of rows.

Polars is fast, but pads short rows and misreads stray quotes. So it gets only blocks that are proven regular; the
standard library's strict parser reads the others, and names the row at fault.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path

import polars as pl

from triage.config import ReadOptions
from triage.data.ahead import prefetched
from triage.data.cells import FAULT, MAX_ROW_BYTES, faulty
from triage.data.encoding import undecodable, utf8_blocks
from triage.data.footer import FOOTER_ROWS, opens_footer
from triage.data.header import NUMBER, SAMPLE_ROWS, Header, find_header, find_separator, is_total, numbered, sample_rows
from triage.data.regular import regular_rows
from triage.data.skimming import Block, Search, skimmed
from triage.errors import InputError

BLOCK_BYTES = 8 << 20
BLOCKS_AHEAD = 2
SAMPLE_BYTES = 1 << 18
_SHORT, _LONG = "too few cells", "too many cells"
_UNCLOSED = 'a quote opens a cell and is not closed at its end. Close it, and write a quote inside a cell as "".'


def open_delimited(
    path: Path, options: ReadOptions, place: str, lenient: bool = False, search: Search | None = None
) -> tuple[Header, str, Iterator[pl.DataFrame]]:
    """A file's header, its separator, and every row below the header.

    With `lenient`, a ragged row that is plainly one record comes back with its cells marked as faulty.
    With a `search`, the rows that it cannot find may be left out, which shows as gaps in the rows' numbers.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_ROW_BYTES))
    # A search passes over each block many times, which is quicker while the block is in the processor's cache.
    pieces = 4 if search else 1
    chunks = _utf8_chunks(path, options.encoding, place, BLOCK_BYTES // pieces)
    head = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    sample = _text(head[: head.find(b"\n", SAMPLE_BYTES) + 1 or None], place, 1)
    if sample.count("\0") > len(sample) / 5:
        raise undecodable(place, options.encoding)
    hint = re.match(r'"?sep=(.)"?[,;]*\n', sample, re.IGNORECASE)
    sample = sample[hint.end() - 1 :] if hint else sample
    separator = options.separator or (hint[1] if hint else find_separator(sample, options.header_row))
    separator = "\t" if separator in ("\\t", "tab") else separator
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise InputError(f'{place}: "{separator}" cannot separate cells. Give one character as data.read.separator.')
    rows = sample_rows(sample, separator, (options.header_row or 0) + SAMPLE_ROWS)
    header = find_header(rows, options.header_row, place)

    lines = io.StringIO(sample)
    list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), header.row))  # Moves past the header.
    if (above := sample[: lines.tell()]).count('"') % 2 and any(name.count(separator) for name in header.names):
        raise InputError(f"{place}, row {header.row}: {_UNCLOSED}")
    body = head[len(above.encode()) + (len(hint[0].encode()) - 1 if hint else 0) :]
    blocks = prefetched(_checked(chain([body], chunks), header, separator, place, lenient), pieces * BLOCKS_AHEAD)
    if search:
        blocks = skimmed(blocks, search, header.names)
    parsed = (_parsed(block, separator, len(header.names), place) for block in blocks)
    return header, separator, prefetched(parsed, BLOCKS_AHEAD)


def _utf8_chunks(path: Path, encoding: str | None, place: str, block_bytes: int) -> Iterator[bytes]:
    """A file as UTF-8 with \\n for each line end, in chunks that end where a line does."""
    rest = b""
    for chunk in utf8_blocks(path, encoding, place, block_bytes):
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield _with_newlines(rest + chunk[:end])
            rest = b""
        if len(rest := rest + chunk[end:]) > MAX_ROW_BYTES:
            raise InputError(f"{place}: a line is over the limit of {MAX_ROW_BYTES >> 20} MB. Is this a table?")
    if rest := rest.removesuffix(b"\x1a"):
        yield _with_newlines(rest + b"\n")


def _with_newlines(chunk: bytes) -> bytes:
    return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk


def _text(block: bytes, place: str, row: int) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        row += block.count(b"\n", 0, error.start)
        raise undecodable(f"{place}, near row {row:,}", "utf-8") from None


def _checked(chunks: Iterator[bytes], header: Header, separator: str, place: str, lenient: bool) -> Iterator[Block]:
    """Regular blocks as they are, for Polars, and the others already parsed."""
    width, row, rest = len(header.names), header.row + 1, b""
    ends_short = False
    for chunk in filter(None, chunks):
        block = rest + chunk
        if regular := regular_rows(block, separator, width, row):
            yield regular
            row, rest, ends_short = row + len(regular.ends), block[len(regular.text) :], False
        else:
            rows, rest = _any_rows(block, separator, width, place, row, header.names if lenient else None)
            if lenient and rows.height:
                ends_short = any(cell.startswith(FAULT + _SHORT) for cell in rows.row(-1) if cell)
            yield numbered(rows, row)
            row += rows.height
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        raise InputError(f"{place}, row {row:,}: {_UNCLOSED}")
    if ends_short:
        raise InputError(f"{place}, row {row - 1:,}: the last row lacks cells. Is the file cut short? Copy it again.")


def _parsed(block: Block, separator: str, width: int, place: str) -> pl.DataFrame:
    if isinstance(block, pl.DataFrame):
        return block
    numbers = pl.Series(NUMBER, block.numbers)
    with suppress(pl.exceptions.PolarsError):
        rows = pl.read_csv(block.text, has_header=False, separator=separator, schema=_schema(width))
        if rows.height == len(numbers):
            return rows.with_columns(numbers)
    return _any_rows(block.text, separator, width, place, numbers[0], None)[0].with_columns(numbers)


@cache
def _schema(width: int) -> pl.Schema:
    return pl.Schema({str(position): pl.String() for position in range(width)})


def _any_rows(
    block: bytes, separator: str, width: int, place: str, first_row: int, names: tuple[str, ...] | None
) -> tuple[pl.DataFrame, bytes]:
    """The complete rows and the bytes left over, or the reason that a row cannot be read."""
    lines = io.StringIO(_text(block, place, first_row)).readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    lines_used, in_footer = 0, False
    rows: list[list[str | None]] = []
    try:
        for cells in reader:
            ragged = len(cells) != width and "".join(cells).strip() and not (len(cells) < width and is_total(cells))
            if ragged and len(cells) < width and len(lines) - reader.line_num < FOOTER_ROWS:
                in_footer = in_footer or opens_footer(cells, lines[reader.line_num :], separator, width)
                if in_footer:
                    ragged, cells = False, [" ".join(cells)]
            # Fewer cells may be a piece of a record that a line break split, and more may be two records joined.
            if ragged and names and max((width + 1) / 2, 3) < len(cells) < 2 * width - 1:
                reason = f"{_SHORT if len(cells) < width else _LONG} ({len(cells)} for {width} columns)"
                # Only the first cell cannot have moved.
                cells = [faulty(reason, "" if at else cells[0]) if name else "" for at, name in enumerate(names)]
            elif ragged:
                found = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
                raise InputError(
                    f"{place}, row {first_row + len(rows):,}: the row has {found} "
                    f"but the header has {width}. Mend or remove the row, with quotes around any cell that holds a "
                    "separator or line break; or set data.read.separator or data.read.header_row."
                )
            rows.append([*cells[:width], *[None] * (width - len(cells))])
            lines_used = reader.line_num
    except csv.Error as error:
        if "unexpected end of data" not in str(error):
            raise InputError(f"{place}, row {first_row + len(rows):,}: {_UNCLOSED}") from None
    columns = list(zip(*rows, strict=True)) or None
    return pl.DataFrame(columns, schema=_schema(width), orient="col"), "".join(lines[lines_used:]).encode()
