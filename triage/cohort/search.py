"""Streams files past a term list, and writes the records that hold a term."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import polars as pl

from triage.audit.manifest import InputFile, describe_input
from triage.audit.outputs import FACTS, parents_of, publishing
from triage.cohort.funnel import (
    ADDED,
    FILE,
    NEGATED,
    OTHER_PERSON,
    ROW,
    Cohort,
    Funnel,
    Searched,
    TermYield,
    open_cohort,
)
from triage.cohort.mentions import describe, mentions
from triage.config import ReadOptions
from triage.data.databases import fetched
from triage.data.folders import TableFile, listed, origins, table_files
from triage.data.header import NUMBER, every_column, name_key
from triage.data.reader import Source, find_column, read_batches, read_header, read_where
from triage.data.roles import find_role
from triage.data.skimming import Search
from triage.data.terms import TermList
from triage.data.values import with_points
from triage.data.writer import check_suffix, table_writer
from triage.errors import InputError, suggestion
from triage.scoring.workers import Mapper, Progress, Work, on_threads
from triage.scoring.workspace import unchanged, workspace
from triage.threads import cores

SAMPLE_ROWS = 5_000
MOST_THREADS = 4  # One reader feeds no more.
log = logging.getLogger(__name__)


class _NoText(InputError):
    """A table lacks the columns to search."""


def find_cohort(
    files: str | Path | Sequence[str | Path],
    terms: str | Path | TermList,
    out: str | Path,
    *,
    text: str | Sequence[str] = (),
    read: ReadOptions | None = None,
    ray: str | None = None,
) -> Cohort:
    """Find the records whose narratives hold any of a list of terms, as `triage cohort` does.

    Parameters
    ----------
    files : a table of any size, a folder or zip of tables, or the address of a database; or a list of these.
    terms : a file of terms, one a line, or "dementia" for the shipped list.
    out : the file to write the matching records to. A sealed record of the search goes beside it.
    text : the columns to search. By default the narrative.
    read : a `triage.config.ReadOptions`, where it is in doubt how to read the files.
    ray : the HOST:PORT of a running Ray cluster to work on.

    Returns
    -------
    The cohort. Its `path` is the file of hits, and its `funnel` counts the records at each step.

    Examples
    --------
    >>> from triage.cohort import find_cohort
    >>> find_cohort(["2023.csv", "2024.csv"], "dementia", "hits.csv").funnel.records
    600
    """
    term_list, read = terms if isinstance(terms, TermList) else TermList.load(terms), read or ReadOptions()
    check_suffix(out := Path(out).expanduser())
    stated = [text] if isinstance(text, str) else text
    with (
        fetched(listed(files)) as sources,
        workspace(out, *origins(sources), terms) as folder,
        table_files(sources, folder) as tables,
        ThreadPoolExecutor(1) as hashing,
    ):
        searched = _tables_to_search(tables, listed(files), stated, read)
        paths = list(dict.fromkeys(Path(str(table.origin)).expanduser() for table in searched))
        with unchanged(*paths):
            hashed = [hashing.submit(describe_input, path, 0) for path in paths]
            funnel = _write_hits(searched, term_list, read, ray, hits := folder / out.name)
            rows = Counter[Path]()
            for table, counts in searched.items():
                rows[Path(str(table.origin)).expanduser()] += counts.records
            inputs = [each.result().model_copy(update={"rows": rows[p]}) for p, each in zip(paths, hashed, strict=True)]
        _refuse_copies(inputs)
        name = "a listed term" if isinstance(terms, TermList) else Path(terms).stem
        config = {"list": name, "terms": term_list.lines, "read": read.model_dump()}
        parents = [digest for path in paths for digest in parents_of(path)]
        with publishing(hits, out, "cohort", rows=funnel.hits, inputs=inputs, config=config, parents=parents) as record:
            record.write_json(FACTS, funnel)
    return open_cohort(out)


def _tables_to_search(
    tables: list[TableFile], named: list[Source], stated: Sequence[str], read: ReadOptions
) -> dict[TableFile, Searched]:
    """A folder, a zip or a database may also hold tables without text, such as its units. A named file must have it."""
    searched, lacking = {}, []
    for table in tables:
        try:
            searched[table] = Searched(name=table.label, columns=_text_columns(table, stated, read))
        except _NoText as error:
            if table.source in named:
                raise
            lacking.append((table, error))
    if not searched:
        raise lacking[0][1]
    for table, _ in lacking:
        log.warning("Warning: %s is not searched, as it has no such text. --text names the columns.", table.label)
    return searched


def _write_hits(
    searched: dict[TableFile, Searched], terms: TermList, read: ReadOptions, ray: str | None, out: Path
) -> Funnel:
    header, tally = every_column(read_header(table.source, read) for table in searched), _Tally()
    columns = [name for name in header if not find_column(name, ADDED)]  # An earlier search's own are replaced.
    with _workers(terms, ray) as mapper, table_writer(out) as write:
        for table, file in searched.items():
            search, pick = Search(file.columns, terms.stems), partial(tally.counting, mapper, file)
            for rows, records in read_where(table.source, read, search, pick):
                found = mentions(narratives(records, file.columns), terms)
                if read.decimal == ",":  # The output may be read without that option.
                    records = records.with_columns(with_points(pl.exclude(find_role("id", records) or [])))
                hits = _aligned(records, columns).with_columns(pl.lit(file.name).alias(FILE), rows.alias(ROW))
                write(hits := hits.hstack(describe(found)))
                tally.add(found, hits)
        if not any(file.hits for file in searched.values()):
            write(pl.DataFrame(schema=dict.fromkeys([*columns, *ADDED], pl.String)))
    return tally.funnel(list(searched.values()), terms)


def _refuse_copies(inputs: list[InputFile]) -> None:
    for digest, copies in Counter(source.sha256 for source in inputs).items():
        if copies > 1:
            same = " and ".join(source.name for source in inputs if source.sha256 == digest)
            raise InputError(f"{same} are the same, so their records would count twice. Name only one.")


def narratives(records: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    if len(columns) == 1:
        return records[columns[0]]
    return records[list(columns)].select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()


def _search_block(terms: TermList, block: pl.DataFrame) -> tuple[pl.Series, int, int]:
    """The batch function: the positions of the hits, the last record's number, and how many have no narrative."""
    texts = narratives(block, block.drop(NUMBER).columns)
    return terms.positions(texts), block[-1, NUMBER], len(texts) - int((texts.str.len_bytes() > 0).sum())


def _searcher(terms: TermList) -> Work:
    return partial(_search_block, terms)


def _workers(terms: TermList, ray: str | None) -> AbstractContextManager[Mapper]:
    if ray is None:
        return on_threads(_searcher(terms), min(cores(), MOST_THREADS))
    from triage.scoring.cluster import on_ray

    return on_ray(partial(_searcher, terms), ray)


class _Tally:
    def __init__(self) -> None:
        self.progress = Progress("Searched")
        self.marks: Counter[str] = Counter()
        self.records: Counter[str] = Counter()
        self.only: Counter[str] = Counter()

    def counting(self, search: Mapper, file: Searched, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.Series]:
        for positions, last_record, blanks in search(blocks):
            records, file.records = last_record - file.records, last_record
            file.with_narrative += records - blanks
            file.hits += len(positions)
            self.progress.add(records)
            yield positions

    def add(self, found: pl.DataFrame, hits: pl.DataFrame) -> None:
        pairs = found.select("record", "term").unique()
        self.records.update(dict(pairs["term"].value_counts().rows()))
        self.only.update(dict(pairs.filter(pl.col("record").is_unique())["term"].value_counts().rows()))
        self.marks.update(hits.select(NEGATED, OTHER_PERSON).sum().row(0, named=True))

    def funnel(self, files: list[Searched], terms: TermList) -> Funnel:
        yields = [TermYield(term=term, records=self.records[term], only=self.only[term]) for term in terms.terms]
        return Funnel(
            files=files,
            records=sum(file.records for file in files),
            with_narrative=sum(file.with_narrative for file in files),
            hits=sum(file.hits for file in files),
            negated=self.marks[NEGATED],
            other_person=self.marks[OTHER_PERSON],
            terms=sorted(yields, key=lambda found: -found.records),
        )


def _text_columns(table: TableFile, stated: Sequence[str], read: ReadOptions) -> list[str]:
    if stated:
        header = read_header(table.source, read)
        for name in stated:
            if not find_column(name, header):
                raise _NoText(f'{table.label} has no column "{name}". {suggestion(name, header)}')
        return list(dict.fromkeys(str(find_column(name, header)) for name in stated))
    sample = next(read_batches(table.source, read, batch_rows=SAMPLE_ROWS)).drop(ADDED, strict=False)
    # An agency may split a narrative over several columns, and a missed one would be missed records.
    named = [name for name in sample.columns if "narrative" in name.lower()]
    if not (found := list(dict.fromkeys(filter(None, [find_role("narrative", sample), *named])))):
        advice = f"Name one with --text. {suggestion('', sample.columns)}"
        raise _NoText(f"{table.label}: no column looks like a narrative. {advice}")
    return found


def _aligned(records: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    found = {name_key(column.name): column for column in records}
    blank = pl.Series([None] * len(records), dtype=pl.String)
    return pl.DataFrame({name: found.get(name_key(name), blank) for name in columns})
