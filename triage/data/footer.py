"""The notes below a table, such as "Source: county records office", which are no records."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from triage.data.header import NUMBER, Header

FOOTER_ROWS = 20
_NOTE = (
    r"(?i)\s*(?:(?:data )?sources?\s*:|notes?\s*:|disclaimer|copyright|©|\*+\s*\w|end of (?:report|file|data)"
    r"|(?:(?:report|data|file) )?(?:generated|exported|extracted|printed|produced|prepared|retrieved|run|as of)"
    r"(?: on| by| at| from|:| \d)|page \d|\(?[\d,]+ (?:rows?|records?|crashes)\b)"
)
_FEWEST_COLUMNS, _NOTE_WORDS = 3, 3
log = logging.getLogger(__name__)


def opens_footer(cells: Sequence[str], lines_below: Sequence[str], separator: str, width: int) -> bool:
    """Whether a row that lacks cells starts like a note, with nothing as wide as a record below it."""
    is_last = all(2 * line.strip().rstrip(separator).count(separator) < width - 1 for line in lines_below)
    return is_last and width >= _FEWEST_COLUMNS and re.match(_NOTE, cells[0]) is not None


def without_footer(blocks: Iterable[pl.DataFrame], header: Header, place: str) -> Iterator[pl.DataFrame]:
    """The rows below the header, less any last ones that hold a note and nothing else.

    A note starts as notes do, or is a sentence under a column that holds none.
    """
    if len(header.names) < _FEWEST_COLUMNS:
        yield from blocks
        return
    held, has_records, has_sentences = None, False, False
    for block in blocks:
        block = block if held is None or held.is_empty() else pl.concat([held, block])
        last = block.tail(FOOTER_ROWS).rows()
        bare = next((count for count, row in enumerate(reversed(last)) if _is_filled(row[1:-1])), len(last))
        body, held = block.head(len(block) - bare), block.tail(bare)
        has_records = has_records or not body.is_empty()
        has_sentences = has_sentences or any(map(_is_sentence, body.to_series(0).tail(200).drop_nulls()))
        yield body
    if held is None:
        return
    for index, cell in enumerate(held.to_series(0)):
        if cell and (re.match(_NOTE, cell) or (has_records and not has_sentences and _is_sentence(cell))):
            log.warning("%s, row %s: left out as a note below the table.", place, f"{held[index, NUMBER]:,}")
            held = held.head(index)
            break
    yield held


def _is_filled(cells: Sequence[str | None]) -> bool:
    return any(cell and cell.strip() for cell in cells)


def _is_sentence(cell: str) -> bool:
    return len(re.findall(r"\b[^\W\d]{2,}\b", cell)) >= _NOTE_WORDS and " " in cell.strip()
