"""Streams files past a term list, and writes the records that hold a term."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import polars as pl

from triage.audit.manifest import describe_input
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
from triage.data.header import name_key
from triage.data.reader import find_column, read_batches, read_header, read_where
from triage.data.roles import find_role
from triage.data.terms import TermList
from triage.data.values import with_points
from triage.data.writer import check_suffix, table_writer
from triage.errors import InputError, suggestion
from triage.scoring.workers import Mapper, Progress, Work, on_threads
from triage.scoring.workspace import unchanged, workspace
from triage.threads import cores

SAMPLE_ROWS = 5_000
MOST_THREADS = 4  # One reader feeds no more.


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
    files : the table to search, or several. They may be of any size.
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
    paths = [Path(file).expanduser() for file in ([files] if isinstance(files, str | Path) else files)]
    listed, read = terms if isinstance(terms, TermList) else TermList.load(terms), read or ReadOptions()
    check_suffix(out := Path(out).expanduser())
    headers = [read_header(path, read) for path in paths]
    stated = [text] if isinstance(text, str) else text
    searched = [
        Searched(name=path.name, columns=_text_columns(path, header, stated, read))
        for path, header in zip(paths, headers, strict=True)
    ]
    columns = _joined(headers)
    tally = _Tally()
    with workspace(out, *paths, terms) as folder, ThreadPoolExecutor(1) as hashing:
        with unchanged(*paths), _workers(listed, ray) as search, table_writer(table := folder / out.name) as write:
            hashed = [hashing.submit(describe_input, path, 0) for path in paths]
            for path, file in zip(paths, searched, strict=True):
                for rows, records in read_where(path, read, file.columns, partial(tally.counting, search, file)):
                    found = mentions(narratives(records, file.columns), listed)
                    if read.decimal == ",":  # The output may be read without that option.
                        records = records.with_columns(with_points(pl.exclude(find_role("id", records) or [])))
                    hits = _aligned(records, columns).with_columns(pl.lit(file.name).alias(FILE), rows.alias(ROW))
                    write(hits := hits.hstack(describe(found)))
                    tally.add(found, hits)
            if not any(file.hits for file in searched):
                write(pl.DataFrame(schema=dict.fromkeys([*columns, *ADDED], pl.String)))
            inputs = [h.result().model_copy(update={"rows": f.records}) for h, f in zip(hashed, searched, strict=True)]
        for digest, copies in Counter(source.sha256 for source in inputs).items():
            if copies > 1:
                same = " and ".join(source.name for source in inputs if source.sha256 == digest)
                raise InputError(f"{same} are the same, so their records would count twice. Name only one.")
        funnel = tally.funnel(searched, listed)
        name = "a listed term" if isinstance(terms, TermList) else Path(terms).stem
        config = {"list": name, "terms": listed.lines, "read": read.model_dump()}
        parents = [digest for path in paths for digest in parents_of(path)]
        with publishing(
            table, out, "cohort", rows=funnel.hits, inputs=inputs, config=config, parents=parents
        ) as record:
            record.write_json(FACTS, funnel)
    return open_cohort(out)


def narratives(records: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    if len(columns) == 1:
        return records[columns[0]]
    return records[list(columns)].select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()


def _search_block(terms: TermList, block: pl.DataFrame) -> tuple[pl.Series, int, int]:
    """The batch function: the positions of the hits, and how many records and narratives there were."""
    texts = narratives(block, block.columns)
    return terms.positions(texts), len(texts), int((texts.str.len_bytes() > 0).sum())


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
        for positions, records, with_narrative in search(blocks):
            file.records += records
            file.with_narrative += with_narrative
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


def _text_columns(path: Path, header: list[str], stated: Sequence[str], read: ReadOptions) -> list[str]:
    for name in stated:
        if not find_column(name, header):
            raise InputError(f'{path.name} has no column "{name}". {suggestion(name, header)}')
    if stated:
        return list(dict.fromkeys(str(find_column(name, header)) for name in stated))
    sample = next(read_batches(path, read, batch_rows=SAMPLE_ROWS)).drop(ADDED, strict=False)
    # An agency may split a narrative over several columns, and a missed one would be missed records.
    named = [name for name in sample.columns if "narrative" in name.lower()]
    if not (found := list(dict.fromkeys(filter(None, [find_role("narrative", sample), *named])))):
        raise InputError(
            f"{path.name}: no column looks like a narrative. Name one with --text. {suggestion('', header)}"
        )
    return found


def _joined(headers: list[list[str]]) -> list[str]:
    """Every column of every file, as it was first spelt. An earlier search's own columns are replaced."""
    spelling: dict[str, str] = {}
    for name in (name for header in headers for name in header):
        spelling.setdefault(name_key(name), name)
    return [name for name in spelling.values() if not find_column(name, ADDED)]


def _aligned(records: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    found = {name_key(column.name): column for column in records}
    blank = pl.Series([None] * len(records), dtype=pl.String)
    return pl.DataFrame({name: found.get(name_key(name), blank) for name in columns})
