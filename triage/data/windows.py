"""Streams several tables as records, in bounded memory, wherever in its files the rows of a crash lie.

The crash table's keys are read first. Every row of every table then goes, by way of the disk, to the window of its
crash's first row, and the windows are joined one at a time.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from triage.config.plan import RecordPlan
from triage.config.tables import Schema, Table
from triage.data import keys
from triage.data.cells import FAULT, as_text
from triage.data.details import typed_rows, with_withheld_details, withheld_rows
from triage.data.fields import source_columns
from triage.data.folders import TableFile
from triage.data.joining import CRASH, joined_texts, pieces_of_one_table
from triage.data.reader import find_column, read_batches, read_header, source_name
from triage.data.records import (
    FIELD,
    UNREADABLE,
    WITHHELD_TEXT,
    refuse_repeated_ids,
    roll_up,
    to_records,
    with_withheld_text,
)
from triage.data.stacking import Pieces, match_files, stream_stacked
from triage.data.summaries import summarise
from triage.errors import InputError

WINDOW_ROWS = 50_000
BATCH_ROWS = 150_000
_TIME = "time."


@dataclass(frozen=True)
class OpenTables:
    """The files that hold what these fields are read from."""

    schema: Schema
    plan: RecordPlan
    fields: Sequence[str]
    pieces: Mapping[str, Pieces]
    columns: Mapping[str, list[str]]
    log: "ReadLog"

    def batches(self, table: Table, columns: Sequence[str]) -> Iterator[tuple[str, int, pl.DataFrame]]:
        """Rows with their crash's id, each batch with its file's name and its first row in that file."""
        counts: Counter[TableFile] = Counter()
        wanted = list(dict.fromkeys([*table.key, *columns]))
        for file, rows in stream_stacked(self.pieces[table.name], wanted, self.plan.data.read, BATCH_ROWS):
            ids = keys.crash_ids(rows, table.key, self.schema.by_edition)
            yield file.label, counts[file] + 1, rows.with_columns(ids.alias(CRASH))
            counts[file] += len(rows)
            self.log.rows[file] = counts[file]

    def detail_fields(self, table: Table) -> list[str]:
        summaries = self.schema.summaries_of(table.name, self.fields).values()
        return list(dict.fromkeys(summary.field for summary in summaries if summary.field))

    def narrative_column(self, table: Table) -> str | None:
        return next((column for column, name in table.lifted.items() if name == self.plan.data.narrative), None)

    @property
    def details(self) -> list[Table]:
        """Those that are needed, and those with a withheld text that are among the files."""
        return [table for table in self.schema.details if self.needs(table) or self._has_withheld_text(table)]

    def needs(self, table: Table) -> bool:
        """Whether the fields or the narrative come from this detail table."""
        return bool(self.schema.summaries_of(table.name, self.fields) or self.narrative_column(table))

    def _has_withheld_text(self, table: Table) -> bool:
        return bool(table.withheld_texts) and table.name in self.pieces

    @property
    def own_fields(self) -> list[str]:
        return [name for name in self.fields if name not in self.schema.summaries]

    @property
    def own_narrative(self) -> str | None:
        return None if any(map(self.narrative_column, self.schema.details)) else self.plan.data.narrative


@dataclass
class ReadLog:
    """What is known of the files once they have been streamed."""

    rows: Counter[TableFile] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def unjoined_batches(
    files: Sequence[TableFile], plan: RecordPlan, columns: Sequence[str], *, typed: bool, log: ReadLog | None = None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """For a run whose rows are records: these columns and any id, file after file, each batch with its file's name."""
    data, log = plan.data, log or ReadLog()
    headers = {files[0]: list(columns)}
    if len(files) > 1:
        headers = pieces_of_one_table(files, plan, columns, data.read).headers
    for file, header in headers.items():
        present = [name for name in columns if name in header or find_column(name, header)]
        blanks = [pl.lit(None, pl.String).alias(name) for name in columns if name not in present]
        optional = [*filter(None, [data.id]), *plan.withheld_texts]
        for rows in read_batches(file.source, data.read, columns=present, optional=optional, lenient=True, typed=typed):
            if data.id and data.id not in rows.columns and not log.rows[file]:
                log.warnings.append(f'{file.label} has no column "{data.id}", so records are named row-1, row-2, ...')
            log.rows[file] += len(rows)
            yield source_name(file.source), rows.with_columns(blanks) if blanks else rows


def schema_of(plan: RecordPlan) -> Schema | None:
    """How a run's rows become records, if not one for one. Format version 1 rolled rows up, and made no summaries."""
    data = plan.data
    if plan.tables is None and data.roll_up and data.id:
        return Schema(crashes=Table(name="crashes", header=[data.id, *data.fields], key=[data.id]))
    return plan.tables


def open_tables(
    files: Sequence[TableFile], schema: Schema, plan: RecordPlan, fields: Sequence[str], log: ReadLog | None = None
) -> OpenTables:
    """Refuses files that lack a column which these fields need. No other column or table is asked for."""
    draft = OpenTables(schema, plan, fields, {}, {}, log or ReadLog())
    columns = {schema.crashes.name: [*schema.crashes.key, *source_columns(plan.data, draft.own_fields)]}
    if draft.own_narrative:
        columns[schema.crashes.name].extend(draft.plan.data.texts)
    for table in draft.details:
        read = [table.readings[name].column for name in draft.detail_fields(table)]
        columns.setdefault(table.name, []).extend([*table.key, *read, *filter(None, [draft.narrative_column(table)])])
    columns = {name: list(dict.fromkeys(names)) for name, names in columns.items()}
    pieces = match_files(files, schema, columns, plan.data.read)
    # Withheld texts are read where they are given, and are blank where they are not.
    columns[schema.crashes.name] += plan.withheld_texts
    for table in schema.details:
        if table.withheld_texts:
            with suppress(InputError):
                pieces |= match_files(files, schema, {table.name: table.key}, plan.data.read)
                columns.setdefault(table.name, []).extend(table.withheld_texts)
    return replace(draft, pieces=pieces, columns=columns)


def crash_cells(files: Sequence[TableFile], plan: RecordPlan, column: str) -> pl.DataFrame | None:
    """`record_id` and `cell` for each row of a crash-wide column, such as the target. None if no file has it."""
    data, schema = plan.data, schema_of(plan)
    if schema is None:
        if not any(find_column(column, read_header(file.source, data.read)) for file in files):
            return None
        rows = pl.concat((rows for _, rows in unjoined_batches(files, plan, [column], typed=False)), how="diagonal")
        ids = to_records(rows, data.model_copy(update={"narrative": None}), "", [])["record_id"]
        return pl.DataFrame({"record_id": ids, "cell": rows[column]})
    holders = [(table, own) for table in schema.details for own, name in table.lifted.items() if name == column]
    cells = []
    for table, own in holders or [(schema.crashes, column)]:
        with suppress(InputError):  # New records need have no severity, nor the table that would hold it.
            pieces = match_files(files, schema, {table.name: [*table.key, own]}, data.read)
            for _, _, rows in OpenTables(schema, plan, [], pieces, {}, ReadLog()).batches(table, [own]):
                cells.append(pl.DataFrame({"record_id": rows[CRASH], "cell": as_text(rows[own], data.read.decimal)}))
    return pl.concat(cells) if cells else None


def stream_records(tables: OpenTables, scratch: Path | None) -> Iterator[pl.DataFrame]:
    """One record for each crash, in order of first appearance. Without a scratch folder the rows wait in memory."""
    crashes, warnings = tables.schema.crashes, tables.log.warnings
    with ExitStack() as stack:
        router = _Router(rows for _, rows in crash_batches(tables, [])) if scratch else None
        folder = None
        if router and router.rows > WINDOW_ROWS:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rows-", dir=scratch)))
        own = _Windows(_crash_records(tables), router, folder, "crashes")
        details = [
            (table, _Windows(_detail_rows(tables, table), router, folder, str(index)))
            for index, table in enumerate(tables.details)
        ]
        joined, without = Counter[str](), Counter[str]()
        for window in own.numbers or [0]:
            records = _one_for_each_crash(own.take(window), tables)
            for table, windows in details:
                rows = windows.take(window).join(records, on="record_id", how="semi")
                joined[table.name] += len(rows)
                without[table.name] += len(records) - rows["record_id"].n_unique()
                records = _with_details(records, rows, table, tables)
            fields = (FIELD + name for name in tables.fields)
            yield records.select("record_id", "narrative", "fault", *fields, pl.col(f"^{WITHHELD_TEXT}$"))
    for table, windows in details:
        if table.name == crashes.name or not tables.needs(table):
            continue
        if orphans := windows.rows - joined[table.name]:
            warnings.append(f"{orphans:,} of the {windows.rows:,} rows of {table.name} match no crash.")
        if without[table.name]:
            warnings.append(f"{without[table.name]:,} of the crashes have no row in {table.name}.")


def crash_batches(tables: OpenTables, columns: Sequence[str]) -> Iterator[tuple[tuple[str, int], pl.DataFrame]]:
    """The crash table's batches. A row without a key is named after its position."""
    start = 1
    for place, first_row, rows in tables.batches(tables.schema.crashes, columns):
        position = pl.format("row-{}", pl.int_range(start, start + len(rows)))
        yield (place, first_row), rows.with_columns(pl.col(CRASH).fill_null(position))
        start += len(rows)


def _crash_records(tables: OpenTables) -> Iterator[pl.DataFrame]:
    schema, header = tables.schema, tables.pieces[tables.schema.crashes.name].header
    times = [name for name in schema.same_in_a_crash if find_column(name, header)]
    data = tables.plan.data.model_copy(update={"id": CRASH, "narrative": tables.own_narrative})
    for (place, first_row), rows in crash_batches(tables, [*tables.columns[schema.crashes.name], *times]):
        # Among rows that are joined, nobody can tell which record a ragged one belongs to, so only cells have faults.
        rows = rows.with_columns(pl.lit(None, pl.String).alias(FAULT))
        records = with_withheld_text(to_records(rows, data, place, tables.own_fields, first_row), rows, tables.plan)
        yield records.hstack([rows[name].cast(pl.String).alias(_TIME + name) for name in times])


def _detail_rows(tables: OpenTables, table: Table) -> Iterator[pl.DataFrame]:
    fields, narrative, data = tables.detail_fields(table), tables.narrative_column(table), tables.plan.data
    for place, first_row, rows in tables.batches(table, tables.columns[table.name]):
        typed = typed_rows(rows, table, fields, data, first_row)
        row = pl.int_range(first_row, first_row + len(rows))
        fault = pl.concat_str(pl.lit(f"{UNREADABLE} {place}, data row "), row, pl.lit(": "), FIELD + FAULT)
        text = rows[narrative].cast(pl.String) if narrative else pl.lit(None, pl.String)
        if table.withheld_texts:
            typed = typed.with_columns(withheld_rows(rows, table)[WITHHELD_TEXT])
        yield typed.with_columns(fault=fault, narrative=text).drop(FIELD + FAULT)


def _one_for_each_crash(rows: pl.DataFrame, tables: OpenTables) -> pl.DataFrame:
    ids, data = rows["record_id"], tables.plan.data
    times = rows.select(pl.selectors.starts_with(_TIME)).rename(lambda name: name.removeprefix(_TIME))
    rows = rows.drop(pl.selectors.starts_with(_TIME))
    if ids.is_unique().all():
        return rows
    place = f'{tables.schema.crashes.name}, column "{data.id}"'
    keys.refuse_merging(times, ids, times.columns, place)
    if not data.roll_up:
        advice = "Score each year by itself, or remove the repeats"
        refuse_repeated_ids(ids, place, advice)
    return roll_up(rows)


def _with_details(records: pl.DataFrame, rows: pl.DataFrame, table: Table, tables: OpenTables) -> pl.DataFrame:
    def by_crash(values: pl.DataFrame) -> pl.Series:
        return records.select("record_id").join(values, "record_id", "left", maintain_order="left").to_series(1)

    if rows["fault"].count():
        faults = by_crash(rows.group_by("record_id").agg(pl.col("fault").min()))
        records = records.with_columns(pl.col("fault").fill_null(faults))
    if tables.narrative_column(table):
        texts = joined_texts(rows.rename({"record_id": CRASH}), "narrative").rename({CRASH: "record_id"})
        records = records.with_columns(narrative=by_crash(texts).fill_null(""))
    if table.withheld_texts:
        records = with_withheld_details(records, rows)
    summaries = tables.schema.summaries_of(table.name, tables.fields)
    return records.hstack(
        summarise(records["record_id"], rows["record_id"], lambda name: rows[FIELD + name], summaries)
    )


class _Router:
    """Knows each crash's window by a hash of its id. Two crashes with one hash share a window, and stay apart in it."""

    def __init__(self, batches: Iterable[pl.DataFrame]) -> None:
        hashes = np.concatenate([rows[CRASH].hash().to_numpy() for rows in batches])
        self.rows = len(hashes)
        self._hashes, first_rows = np.unique(hashes, return_index=True)
        self._windows = (first_rows // WINDOW_ROWS).astype(np.int32)

    def windows(self, ids: pl.Series) -> pl.Series:
        """Null for an id that no crash has."""
        hashes = ids.hash().to_numpy()
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return pl.Series("window", self._windows[places]).set(pl.Series(self._hashes[places] != hashes), None)


class _Windows:
    """One table's rows by window: in files under `folder`, or in memory if there is none."""

    def __init__(self, batches: Iterable[pl.DataFrame], router: _Router | None, folder: Path | None, name: str) -> None:
        self.rows = 0
        self._parts: dict[int, list[pl.DataFrame | Path]] = defaultdict(list)
        for index, rows in enumerate(batches):
            self.rows, self._empty = self.rows + len(rows), rows.clear()
            if router is None or router.rows == 0:
                self._parts[0].append(rows)
                continue
            routed = rows.with_columns(router.windows(rows["record_id"])).drop_nulls("window")
            for (window,), part in routed.partition_by("window", as_dict=True, include_key=False).items():
                if folder is not None:
                    part.write_parquet(path := folder / f"{name}-{window}-{index}", compression="lz4", statistics=False)
                self._parts[window].append(part if folder is None else path)

    @property
    def numbers(self) -> list[int]:
        return sorted(self._parts)

    def take(self, window: int) -> pl.DataFrame:
        frames = [self._empty]
        for part in self._parts.pop(window, []):
            frames.append(pl.read_parquet(part.read_bytes()) if isinstance(part, Path) else part)
            if isinstance(part, Path):
                part.unlink()
        return pl.concat(frames, rechunk=True)
