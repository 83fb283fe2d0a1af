"""Proves that a block of delimited text is regular: quotes only enclose cells, and every row has the header's width.

Each kind of character becomes a bit mask, 64 bytes to a word, as in Langdale and Lemire's simdjson.
"""

import codecs
from dataclasses import dataclass

import numpy as np

WORD_BYTES = 64
_QUOTE, _NEWLINE = b'"\n'


@dataclass(frozen=True)
class RegularRows:
    text: bytes
    """The block's complete rows."""
    first_row: int
    width: int
    ends: np.ndarray
    """The position of each row's newline."""
    cells_through_word: np.ndarray
    """How many cells have ended by the end of each word."""

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.first_row, self.first_row + len(self.ends))


def regular_rows(block: bytes, separator: str, width: int, first_row: int) -> RegularRows | None:
    """None unless the block is regular. It must start where a row does, and end with a newline."""
    if width == 1 or block.startswith(codecs.BOM_UTF8):
        return None
    data = np.frombuffer(block, np.uint8)
    quotes, newlines, separators = (bit_mask(data == mark) for mark in (_QUOTE, _NEWLINE, ord(separator)))
    quoted = _odd_so_far(quotes)
    marks = quotes | newlines | separators
    after_mark = marks << 1 | np.insert(marks[:-1] >> 63, 0, 1)
    before_mark = marks >> 1 | np.append(marks[1:] << 63, np.uint64(0))
    opening, closing = quotes & quoted, quotes & ~quoted
    if (opening & ~after_mark).any() or (closing & ~before_mark).any():
        return None

    ends, cell_ends = set_bits(newlines & ~quoted), (newlines | separators) & ~quoted
    through_word = np.cumsum(np.bitwise_count(cell_ends), dtype=np.int64)
    word, bit = np.divmod(ends, WORD_BYTES)
    cells_before_end = through_word[word] - np.bitwise_count(cell_ends[word] >> bit.astype(np.uint64))
    if not len(ends) or (np.diff(cells_before_end, prepend=-1) != width).any():
        return None
    return RegularRows(block[: ends[-1] + 1], first_row, width, ends, through_word)


def bit_mask(flags: np.ndarray) -> np.ndarray:
    packed = np.packbits(flags, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def set_bits(mask: np.ndarray) -> np.ndarray:
    """The positions that a mask marks. It is quick where they are few."""
    words = np.flatnonzero(mask != 0)
    flags = np.unpackbits(mask[words].view(np.uint8), bitorder="little").view(bool)
    index, bit = np.divmod(np.flatnonzero(flags), WORD_BYTES)
    return words[index] * WORD_BYTES + bit


def _odd_so_far(mask: np.ndarray) -> np.ndarray:
    """A bit is set if an odd number of the mask's bits are, up to and including that place."""
    odd = mask.copy()
    for distance in (1, 2, 4, 8, 16, 32):
        odd ^= odd << distance
    flips = (odd.view(np.int64) >> 63).view(np.uint64)  # All ones where a word holds an odd number.
    odd[1:] ^= np.bitwise_xor.accumulate(flips)[:-1]
    return odd
