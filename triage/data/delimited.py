"""Delimited text, in blocks of rows.

Polars is fast, but pads short rows and misreads stray quotes. So it gets only blocks that are proven regular; the
standard library's strict parser reads the others, and names the row at fault.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, repeat, takewhile
from pathlib import Path

import numpy as np
import polars as pl

from triage.config import ReadOptions
from triage.data.ahead import in_order
from triage.data.cells import FAULT, MAX_ROW_BYTES, faulty
from triage.data.encoding import undecodable, utf8_blocks
from triage.data.footer import FOOTER_ROWS, opens_footer
from triage.data.header import SAMPLE_ROWS, Header, find_header, find_separator, is_total, sample_rows
from triage.errors import InputError

BLOCK_BYTES = 8 << 20
BLOCKS_AHEAD = 3
SAMPLE_BYTES = 1 << 18
_QUOTE, _NEWLINE = b'"\n'
_SHORT, _LONG = "too few cells", "too many cells"
_UNCLOSED = 'a quote opens a cell and is not closed at its end. Close it, and write a quote inside a cell as "".'


def open_delimited(
    path: Path, options: ReadOptions, place: str, lenient: bool = False
) -> tuple[Header, str, Iterator[pl.DataFrame]]:
    """A file's header, its separator, and every row below the header.

    With `lenient`, a ragged row that is plainly one record comes back with its cells marked as faulty.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_ROW_BYTES))
    chunks = _utf8_chunks(path, options.encoding, place)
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
    return header, separator, _ahead(_blocks(chain([body], chunks), header, separator, place, lenient))


def _ahead(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Prepare the next blocks while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = in_order(repeat(blocks), lambda rest: thread.submit(next, rest, None).result, 1 + BLOCKS_AHEAD)
        yield from takewhile(lambda block: block is not None, coming)


def _utf8_chunks(path: Path, encoding: str | None, place: str) -> Iterator[bytes]:
    """A file as UTF-8 with \\n for each line end, in chunks that end where a line does."""
    rest = b""
    for chunk in utf8_blocks(path, encoding, place, BLOCK_BYTES):
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield _with_newlines(b"".join((rest, memoryview(chunk)[:end])))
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


def _blocks(
    chunks: Iterator[bytes], header: Header, separator: str, place: str, lenient: bool
) -> Iterator[pl.DataFrame]:
    schema = pl.Schema({str(position): pl.String() for position in range(len(header.names))})
    row, rest = header.row + 1, b""
    ends_short = False
    for chunk in filter(None, chunks):
        block = rest + chunk
        rows, rest = _regular_rows(block, separator, schema) or _any_rows(
            block, separator, schema, place, row, header.names if lenient else None
        )
        row += rows.height
        if lenient and rows.height:
            ends_short = any(cell.startswith(FAULT + _SHORT) for cell in rows.row(-1) if cell)
        yield rows
        if len(rest) > MAX_ROW_BYTES:
            break
    if rest:
        raise InputError(f"{place}, row {row:,}: {_UNCLOSED}")
    if ends_short:
        raise InputError(f"{place}, row {row - 1:,}: the last row lacks cells. Is the file cut short? Copy it again.")


def _regular_rows(block: bytes, separator: str, schema: pl.Schema) -> tuple[pl.DataFrame, bytes] | None:
    """The complete rows and the bytes left over, if quotes only enclose cells and every row has the header's width."""
    data = np.frombuffer(block, np.uint8)
    quotes, ends = np.flatnonzero(data == _QUOTE), np.flatnonzero(data == _NEWLINE)
    quotes_before = np.searchsorted(quotes, ends)
    outside = quotes_before % 2 == 0
    ends, quotes_before = ends[outside], quotes_before[outside]
    if not len(ends):
        return None
    # A block ends with a newline, so index -1 stands for the line before it.
    neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if not ((neighbours == _QUOTE) | (neighbours == _NEWLINE) | (neighbours == ord(separator))).all():
        return None
    before = _count_before(data == ord(separator), np.concatenate([ends, quotes]))
    at_ends, at_quotes = before[: len(ends)], before[len(ends) :]
    quoted = np.concatenate([[0], np.cumsum(np.diff(at_quotes)[::2])])
    widths = np.diff(at_ends - quoted[quotes_before // 2], prepend=0) + 1
    if (widths != len(schema)).any() or len(schema) == 1 or block.startswith(codecs.BOM_UTF8):
        return None
    try:
        rows = pl.read_csv(block[: ends[-1] + 1], has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    return (rows, block[ends[-1] + 1 :]) if rows.height == len(ends) else None


def _count_before(marks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`np.cumsum(marks)` just before each position, counted 64 marks at a time."""
    bits = np.packbits(marks, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    through_word = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word = positions >> 6
    return through_word[word] - np.bitwise_count(words[word] >> (positions & 63).astype(np.uint64))


def _any_rows(
    block: bytes, separator: str, schema: pl.Schema, place: str, first_row: int, names: tuple[str, ...] | None
) -> tuple[pl.DataFrame, bytes]:
    """The complete rows and the bytes left over, or the reason that a row cannot be read."""
    lines = io.StringIO(_text(block, place, first_row)).readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width, lines_used, in_footer = len(schema), 0, False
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
    return pl.DataFrame(columns, schema=schema, orient="col"), "".join(lines[lines_used:]).encode()
