"""A text file's bytes as UTF-8, whatever it was saved as."""

import codecs
import gzip
import logging
import re
import zlib
from collections.abc import Generator
from functools import lru_cache
from pathlib import Path
from typing import IO

from triage.errors import InputError

# What Windows and Excel write in each part of the world, and Excel's two older forms of CSV.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5", "koi8-r", "mac-roman"),
    *(f"cp{page}" for page in (850, 874, 932, 949, *range(1250, 1258))),
)
_USUAL_ENCODING = "cp1252"
# A few accents or signs give chardet less than this, and a sentence in another alphabet gives it more.
_LEAST_CONFIDENCE = 0.15
_EVIDENCE_BYTES, _EVIDENCE_LINES = 1 << 20, 500
_LINE_BYTES = 1 << 16
log = logging.getLogger(__name__)


def utf8_blocks(path: Path, encoding: str | None, place: str, block_bytes: int) -> Generator[bytes]:
    """The file, unpacked if it is gzipped. With no `encoding`, the first text that is not plain ASCII decides."""
    decoder = None
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while block := stream.read(block_bytes if stream is not file else _to_line_end(file, block_bytes)):
                if encoding is None and (not block.isascii() or b"\0" in block):
                    block += stream.read(max(_EVIDENCE_BYTES - len(block), 0)) + stream.readline(_LINE_BYTES)
                    encoding = _encoding_of(_evidence(block), place)
                # UTF-8 needs no recoding: the parsers check it.
                if decoder is None and encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
                    "".encode(encoding)  # Refuses codecs such as base64, which are not for text.
                    decoder = codecs.getincrementaldecoder(encoding)()
                yield decoder.decode(block).encode() if decoder else block
            if decoder:
                yield decoder.decode(b"", final=True).encode()
    except LookupError as error:
        raise InputError(f'data.read.encoding: "{encoding}" is not an encoding such as utf-8 or cp1252.') from error
    except UnicodeError as error:
        raise undecodable(place, encoding) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{place}: the gzip file is cut short or damaged. Copy or download it again.") from error


def undecodable(place: str, encoding: str | None) -> InputError:
    return InputError(
        f"{place}: the text is not in {encoding or 'one known encoding'} throughout. Name its encoding with "
        "data.read.encoding (or --encoding). If it is not text, save it as CSV, Parquet or Excel."
    )


def _to_line_end(file: IO[bytes], size: int) -> int:
    """A size that ends where a line does, which saves copying each block to join the halves of a row."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(_LINE_BYTES))
    file.seek(start)
    return size


def _evidence(block: bytes) -> bytes:
    """The cells that are not plain ASCII. Beside all the others, any text would pass for English."""
    if b"\0" in block:  # UTF-16 cannot be cut at single bytes.
        return block[:_EVIDENCE_BYTES]
    lines = [line for line in block.split(b"\n") if not line.isascii()][:_EVIDENCE_LINES]
    return b" ".join(cell for line in lines for cell in re.split(rb'[\r\t,;"]', line) if not cell.isascii())


@lru_cache(8)  # A command opens its file several times, and should warn once.
def _encoding_of(evidence: bytes, place: str) -> str:
    import chardet

    found = chardet.detect(evidence, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"
    if found["confidence"] >= _LEAST_CONFIDENCE:
        return encoding
    if evidence.decode(encoding, "replace") != evidence.decode(_USUAL_ENCODING, "replace"):
        log.warning(
            "Warning: %s is read as Windows-1252, but it may be %s. If its accents look wrong, give --encoding.",
            place,
            encoding,
        )
    return _USUAL_ENCODING
