"""Records in JSON or JSON lines, as text. Numbers keep the digits that they were written with."""

import codecs
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from triage.config import ReadOptions
from triage.data.cells import MAX_ROW_BYTES
from triage.data.encoding import undecodable, utf8_blocks
from triage.data.header import check_width
from triage.errors import InputError

MAX_DOCUMENT_BYTES = 100 << 20
MAX_DEPTH = 20
_BLOCK_BYTES, _BLOCK_CELLS = 1 << 20, 500_000
# GeoJSON and ArcGIS wrap the columns of each record.
_WRAPPERS = ("properties", "attributes")
log = logging.getLogger(__name__)


def is_json(path: Path, options: ReadOptions, place: str) -> bool:
    with closing(utf8_blocks(path, options.encoding, place, 4096)) as blocks:
        start = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    opens_as_json = re.match(rb'\s*(\[\s*[\[{\]]|\{\s*["}])', start) is not None
    # A file that is meant to be JSON is told what is wrong with it as JSON.
    is_meant = path.suffix.lower().endswith(("json", "jsonl")) and b"{" in start
    return options.separator is None and (opens_as_json or is_meant)


def json_header(path: Path, options: ReadOptions, place: str) -> list[str]:
    """Every key of any record, in the order in which they first appear."""
    status = path.stat()
    return list(_keys(path.resolve(), options, place, (status.st_ino, status.st_size, status.st_ctime_ns)))


def json_blocks(path: Path, options: ReadOptions, place: str, keys: Sequence[str]) -> Iterator[list[pl.Series]]:
    records = _records(path, options, place, set())
    while block := list(islice(records, max(_BLOCK_CELLS // max(len(keys), 1), 1))):
        try:
            yield [pl.Series([record.get(key) for record in block], dtype=pl.String) for key in keys]
        except UnicodeError as error:
            raise InputError(f"{place} holds half of a character, as a \\ud800 escape. Export it again.") from error


@lru_cache(16)
def _keys(path: Path, options: ReadOptions, place: str, _version: object) -> tuple[str, ...]:
    keys: dict[str, object] = {}
    nested: set[str] = set()
    for record in _records(path, options, place, nested):
        keys.update(record)
        check_width(len(keys), place)
    if nested:
        names = ", ".join(sorted(nested))
        log.warning(
            "%s: left out the lists of records in %s. Export each as a table with the crash's id.", place, names
        )
    if not keys:
        raise InputError(f"{place} holds no records.")
    # A key that is null in some records and an object in others is only its parts.
    parents = {key.rpartition(".")[0] for key in keys}
    return tuple(key for key in keys if key not in nested and not (key and key in parents and keys[key] is None))


def _records(path: Path, options: ReadOptions, place: str, nested: set[str]) -> Iterator[dict[str, str | None]]:
    """Flat records. `nested` is given the keys that hold lists of records."""
    for number, value in enumerate(_values(path, options, place), 1):
        if not isinstance(value, dict):
            raise InputError(f'{place}: record {number:,} is not an object. Write each as {{"column": value, ...}}.')
        for wrapper in _WRAPPERS:
            if isinstance(value.get(wrapper), dict) and value.keys() <= {wrapper, "type", "id", "geometry", "bbox"}:
                value = value[wrapper]
        yield dict(_flattened(value, "", nested, place, 0))


def _flattened(record: dict, prefix: str, nested: set[str], place: str, depth: int) -> Iterator[tuple[str, str | None]]:
    if depth > MAX_DEPTH:
        raise InputError(f"{place} is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it.")
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", nested, place, depth + 1)
        elif not isinstance(value, list):
            yield prefix + key, _text(value)
        elif any(isinstance(item, dict | list) for item in value):
            nested.add(prefix + key)
        else:
            yield prefix + key, "; ".join(filter(None, map(_text, value)))


def _text(value: str | bool | None) -> str | None:
    return json.dumps(value) if isinstance(value, bool) else value


def _values(path: Path, options: ReadOptions, place: str) -> Iterator[Any]:
    """A file is JSON lines if its first line is a whole object, and another line follows."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=lambda text: text.replace(".", options.decimal or "."), parse_constant=lambda _: None
    )

    def parse(content: bytes, line: int) -> Any:
        try:
            return decoder.decode(content.removeprefix(codecs.BOM_UTF8).decode())
        except UnicodeError:
            raise undecodable(place, options.encoding) from None
        except RecursionError:
            raise InputError(f"{place} is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it.") from None
        except json.JSONDecodeError as error:
            where = f"{place}, line {line + error.lineno - 1:,}, character {error.colno:,}"
            raise InputError(f"{where} is not valid JSON: {error.msg}. Mend it, or export the file again.") from None

    def blocks() -> Iterator[bytes]:
        return utf8_blocks(path, options.encoding, place, _BLOCK_BYTES)

    is_lines = False
    with suppress(InputError):
        first = list(islice(_lines(blocks(), place), 2))
        is_lines = len(first) == 2 and isinstance(parse(first[0][1], 1), dict)
    if is_lines:
        return (parse(content, number) for number, content in _lines(blocks(), place))
    whole = bytearray()
    for block in blocks():
        whole += block
        if len(whole) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{place} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB for JSON. Save it as JSON lines."
            )
    return iter(_rows_of(parse(bytes(whole), 1), place))


def _lines(blocks: Iterable[bytes], place: str) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, each with its number."""
    number, rest = 0, b""
    for block in chain(blocks, [b"\n"]):
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(f"{place}: a line is over the limit of {MAX_ROW_BYTES >> 20} MB. Shorten it.")
        for line in lines:
            number += 1
            if line.strip():
                yield number, line


def _rows_of(document: Any, place: str) -> list[Any]:
    """A list of records; an object that holds one such list; or pandas' `columns` and `split` layouts."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"{place} holds a single value, and no records. Export it again as a list of records.")
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    if {"columns", "data"} <= lists.keys() and all(isinstance(row, list) for row in lists["data"]):
        if any(len(row) != len(lists["columns"]) for row in lists["data"]):
            raise InputError(f"{place}: a row of its data is not as long as its columns. Export it again.")
        return [dict(zip(map(str, lists["columns"]), row, strict=True)) for row in lists["data"]]
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if "features" in tables or len(tables) == 1:
        return lists["features" if "features" in tables else tables[0]]
    if tables:
        raise InputError(f"{place} holds several tables ({', '.join(tables)}). Save each as a file of its own.")
    parts = list(document.values())
    if parts and all(isinstance(part, dict) and all(map(str.isdigit, part)) for part in parts):
        rows = dict.fromkeys(chain.from_iterable(parts))
        return [{name: column.get(row) for name, column in document.items()} for row in rows]
    if parts and all(isinstance(part, dict) for part in parts):
        return parts if all(map(str.isdigit, document)) else [{"id": key} | part for key, part in document.items()]
    if len(lists) == len(parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return [document]
