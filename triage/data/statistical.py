"""SAS, Stata and SPSS files, by way of ReadStat. A column's value labels become its twin, `NAME_label`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from triage.config import ReadOptions
from triage.data.cells import from_objects
from triage.data.header import check_width, name_key
from triage.errors import InputError, import_extra

MAX_CELLS = 200_000_000
MAX_FILE_BYTES = 4 << 30
_BLOCK_CELLS = 10_000_000
_LABEL = "_label"
_SIGNATURES = {
    "read_sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "read_xport": rb"HEADER RECORD\*{7}LIB",
    "read_dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "read_sav": rb"\$FL[23]",
}


def statistical_reader(signature: bytes) -> str | None:
    """The name of pyreadstat's function for a file that starts with these bytes."""
    return next((reader for reader, start in _SIGNATURES.items() if re.match(start, signature)), None)


@dataclass(frozen=True)
class StatisticalFile:
    path: Path
    reader: str
    options: ReadOptions
    place: str

    def header(self) -> list[str]:
        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{self.place} is over the limit of {MAX_FILE_BYTES >> 30} GB. Save it as CSV or Parquet.")
        # A transport file states no number of rows, but is made of whole lines of 80 bytes.
        if self.reader == "read_xport" and self.path.stat().st_size % 80:
            raise InputError(f"{self.place} is cut short. Copy or download it again.")
        about = self._read(metadataonly=True)[1]
        names = list(map(str, about.column_names))
        check_width(len(names), self.place)
        self._check_cells((about.number_rows or 0) * len(names))
        return names + list(self._twins(about))

    def blocks(self, names: Sequence[str]) -> Iterator[list[pl.Series]]:
        about = self._read(metadataonly=True)[1]
        twins = self._twins(about)
        stored = list(dict.fromkeys(twins.get(name, name) for name in names))
        start, step = 0, _BLOCK_CELLS // max(len(stored), 1)
        while True:
            cells = self._read(usecols=stored, row_offset=start, row_limit=step)[0]
            rows = len(cells[stored[0]])
            start += rows
            self._check_cells(start * len(stored))
            if rows:
                yield [self._column(cells, name, twins, about) for name in names]
            if rows < step or start == about.number_rows:
                break
        if about.number_rows and start < about.number_rows:
            raise InputError(
                f"{self.place} is cut short: it has {start:,} of {about.number_rows:,} rows. Copy it again."
            )

    def _column(self, cells: dict[str, list[Any]], name: str, twins: dict[str, str], about: Any) -> pl.Series:
        if name in twins:
            return from_objects(map(about.variable_value_labels[twins[name]].get, cells[twins[name]]), None)
        kind = about.readstat_variable_types.get(name)
        if kind != "string" and all(isinstance(cell, int | float | None) for cell in cells[name]):
            return pl.Series(cells[name], dtype=pl.Float32 if kind == "float" else pl.Float64, strict=False)
        return from_objects(cells[name], self.options.decimal)

    def _twins(self, about: Any) -> dict[str, str]:
        taken = set(map(name_key, map(str, about.column_names)))
        return {name + _LABEL: name for name in about.variable_value_labels if name_key(name + _LABEL) not in taken}

    def _check_cells(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"{self.place} is over the limit of {MAX_CELLS:,} cells. Save it as CSV or Parquet.")

    def _read(self, **request: Any) -> tuple[dict[str, list[Any]], Any]:
        readstat = import_extra("pyreadstat", "sources")
        read = getattr(readstat, self.reader)
        try:
            with self.path.open("rb") as file:
                return read(file, encoding=self.options.encoding, output_format="dict", **request)
        except (readstat.ReadstatError, readstat.PyreadstatError, ValueError, OverflowError, KeyError) as error:
            raise InputError(
                f"{self.place} is not a readable SAS, Stata or SPSS file. If it is whole, name its text's encoding "
                "with data.read.encoding (or --encoding), or save it as CSV."
            ) from error
