"""A text file's bytes as UTF-8, whatever it was saved as."""

import codecs
import gzip
import zlib
from collections.abc import Generator
from functools import partial
from pathlib import Path

from triage.errors import InputError

# What Windows and Excel write. Among all encodings, one accent is too little to go by.
_ENCODINGS = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")


def utf8_blocks(path: Path, encoding: str | None, place: str, block_bytes: int) -> Generator[bytes]:
    """The file, unpacked if it is gzipped. With no `encoding`, the first block that is not plain ASCII decides."""
    decoder = None
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            for block in iter(partial(stream.read, block_bytes), b""):
                if encoding is None and (not block.isascii() or b"\0" in block):
                    block += stream.readline(1 << 16)
                    encoding = _encoding_of(block)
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
        f"{place}: the text is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} throughout. Name its encoding with "
        "data.read.encoding (or --encoding). If it is not text, save it as CSV, Parquet or Excel."
    )


def _encoding_of(block: bytes) -> str:
    import chardet

    return chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)["encoding"] or "utf-8"
