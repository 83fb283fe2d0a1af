"""What codes stand for. Labels are for people and prompts; other models read the codes."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from triage.config import Config
from triage.data.cells import as_text
from triage.data.header import name_key
from triage.data.reader import find_column, read_batches, read_header
from triage.data.values import as_categories
from triage.errors import InputError

MAX_CODEBOOK_ROWS, MAX_CODEBOOK_BYTES = 200_000, 20 << 20
_CODEBOOK_COLUMNS = (
    ("column", "variable", "field", "field name", "name"),
    ("code", "value", "code/format"),
    ("label", "meaning", "description"),
)


def with_codebook(config: Config) -> Config:
    """The config with its codebook's labels among `data.labels`, where those already stated win."""
    data = config.data
    if data.codebook is None:
        return config
    path = Path(data.codebook).expanduser()
    spellings = {name_key(name): name for name in data.labels}
    labels: dict[str, dict[str, str]] = {}
    for column, code, label in _read_codebook(path).iter_rows():
        labels.setdefault(spellings.setdefault(name_key(column), column), {})[code] = label
    for column, stated in data.labels.items():
        labels[column] = labels.get(column, {}) | stated
    return config.model_copy(update={"data": data.model_copy(update={"labels": labels, "codebook": path.name})})


def _read_codebook(path: Path) -> pl.DataFrame:
    header = read_header(path)
    columns = [next((name for name in names if find_column(name, header)), "") for names in _CODEBOOK_COLUMNS]
    needs = f"{path.name} needs the columns column, code and label, with a row for each code."
    if not all(columns):
        raise InputError(needs)
    rows = pl.DataFrame()
    for batch in read_batches(path, columns=columns, batch_rows=5_000):
        rows = rows.vstack(batch)
        if len(rows) > MAX_CODEBOOK_ROWS or rows.estimated_size() > MAX_CODEBOOK_BYTES:
            limit = f"{MAX_CODEBOOK_ROWS:,} rows and {MAX_CODEBOOK_BYTES >> 20} MB"
            raise InputError(f"{path.name} is over the limit of {limit} for a codebook. Shorten it.")
    # Agencies' codebooks often name a column only beside its first code.
    entries = rows.with_columns(pl.nth(0).forward_fill()).drop_nulls()
    if entries.is_empty():
        raise InputError(needs)
    return entries


def by_category(labels: Mapping[str, str]) -> dict[str, str]:
    """The same labels, under each code as models read it: `01` is `1`."""
    codes = as_categories([pl.Series("code", list(labels), pl.String)])["code"]
    return {code: label for code, label in zip(codes, labels.values(), strict=True) if code is not None}


def meanings(cells: pl.Series, labels: Mapping[str, str]) -> pl.Series:
    """Each cell's label, or null."""
    codes = as_categories([as_text(cells, None)])[cells.name]
    return codes.replace_strict(by_category(labels), default=None, return_dtype=pl.String)


def with_meanings(cells: pl.Series, labels: Mapping[str, str] | None) -> pl.Series:
    """For people: `Rain (2)`. A code with no label, or one that says no more than it does, stays as it is."""
    if not labels:
        return cells
    text, meaning = as_text(cells, None), meanings(cells, labels)
    labelled = pl.when(meaning != text).then(pl.format("{} ({})", pl.lit(meaning), pl.lit(text)))
    return pl.select(labelled.otherwise(text).alias(cells.name)).to_series()
