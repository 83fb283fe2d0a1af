"""For a search of delimited text: finds in the raw bytes the few rows that are worth parsing."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from triage.data.ahead import in_order
from triage.data.footer import FOOTER_ROWS
from triage.data.header import name_key
from triage.data.regular import WORD_BYTES, RegularRows, bit_mask, set_bits

_THREADS, _JOINED_BYTES = 2, 4 << 20
_LOWER_CASE_BIT, _LAST_ASCII = 0x20, 0x7F


@dataclass(frozen=True)
class Search:
    """A search of these columns. In a row of plain ASCII, it finds nothing unless one of the stems is there."""

    columns: Sequence[str]
    stems: Sequence[str]


@dataclass(frozen=True)
class SkimmedRows:
    """Some of a file's regular rows. Those between them are surely records, with a text that cannot match."""

    text: bytes
    numbers: np.ndarray


Block: TypeAlias = RegularRows | SkimmedRows | pl.DataFrame


def skimmed(blocks: Iterable[Block], search: Search, names: Sequence[str]) -> Iterator[Block]:
    """The same blocks, without the rows that need no parsing."""
    keys = set(map(name_key, search.columns))
    # A column without a name must be seen to be empty, and a long name would pass for prose in a repeated header.
    if not all(names) or max(map(len, keys)) > WORD_BYTES // 2:
        yield from blocks
        return
    searched = [position for position, name in enumerate(names) if name_key(name) in keys]
    skim = partial(_skim, searched, search.stems)
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from _with_neighbours_joined(
            in_order(blocks, lambda block: pool.submit(skim, block).result, 4 * _THREADS)
        )


def _with_neighbours_joined(blocks: Iterable[Block]) -> Iterator[Block]:
    """Each block has a fixed cost from here on, which a few rows are not worth."""
    waiting: list[SkimmedRows] = []
    for block in blocks:
        if isinstance(block, SkimmedRows):
            waiting.append(block)
        if waiting and (block is not waiting[-1] or sum(len(part.text) for part in waiting) > _JOINED_BYTES):
            yield _joined(waiting)
            waiting = []
        if not isinstance(block, SkimmedRows):
            yield block
    if waiting:
        yield _joined(waiting)


def _joined(parts: list[SkimmedRows]) -> SkimmedRows:
    return SkimmedRows(b"".join(part.text for part in parts), np.concatenate([part.numbers for part in parts]))


def _skim(searched: list[int], stems: Sequence[str], rows: Block) -> Block:
    if not isinstance(rows, RegularRows):
        return rows
    data, bounds = np.frombuffer(rows.text, np.uint8), np.append(0, rows.ends + 1)
    has_prose = _cells_with_prose(rows, data)[:, searched].any(axis=1)
    if has_prose.mean() < 0.5:
        return rows
    needed = ~has_prose | _rows_with_stem(data, bounds, stems)
    needed[np.searchsorted(rows.ends, set_bits(bit_mask(data > _LAST_ASCII)))] = True
    needed[-FOOTER_ROWS:] = True
    needed[np.flatnonzero(has_prose)[-1]] = True  # Its number tells how many records there were.
    spans = zip(bounds[:-1][needed].tolist(), bounds[1:][needed].tolist(), strict=True)
    text = b"".join(rows.text[start:stop] for start, stop in spans)
    try:
        text.decode()
    except UnicodeError:
        return rows  # The parser needs them all to name the row at fault.
    return SkimmedRows(text, rows.numbers[needed])


def _cells_with_prose(rows: RegularRows, data: np.ndarray) -> np.ndarray:
    """Which cells are long, and hold a letter. No blank row, total or underline has one."""
    through = rows.cells_through_word[: len(data) // WORD_BYTES]
    within_one_cell = np.flatnonzero(through[1:] == through[:-1]) + 1
    lettered = within_one_cell[data[within_one_cell * WORD_BYTES] >= ord("A")]
    has_prose = np.zeros(len(rows.ends) * rows.width, bool)
    has_prose[through[lettered]] = True
    return has_prose.reshape(-1, rows.width)


def _rows_with_stem(data: np.ndarray, bounds: np.ndarray, stems: Sequence[str]) -> np.ndarray:
    import pyarrow

    # Arrow lets Polars see each row as a text without copying it.
    lines = pyarrow.LargeStringArray.from_buffers(len(bounds) - 1, *map(pyarrow.py_buffer, (bounds, _folded(data))))
    pattern = _folded(np.frombuffer("|".join(stems).encode(), np.uint8)).tobytes().decode()
    return pl.Series(lines).str.contains(pattern).to_numpy()


def _folded(data: np.ndarray) -> np.ndarray:
    """ASCII in which letters have no case. Other characters change too, which at worst gets a row parsed."""
    folded = data | _LOWER_CASE_BIT
    folded &= _LAST_ASCII
    return folded
