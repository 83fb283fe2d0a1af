"""Makes a queue. It appears whole or not at all."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.data.digests import file_digest
from triage.data.permissions import make_private
from triage.data.records import FIELD
from triage.data.writer import atomic_output
from triage.errors import InputError
from triage.review import chain, store
from triage.review.question import Question
from triage.review.queue import Queue

_NOTES = ("narrative", "suggestion", "hint", "highlight")


def create_queue(
    path: Path | str,
    question: Question,
    records: pl.DataFrame | Iterable[pl.DataFrame],
    *,
    parent: str | None = None,
    twice: float = 0.0,
    seed: int = 0,
    synthetic: bool = False,
    about: Mapping[str, Any] | None = None,
    tables: Mapping[str, pl.DataFrame] | None = None,
) -> Queue:
    """Make a review queue that asks any question about any records. `triage review serve PATH` shows it to people.

    Reviewers see the column `narrative`, with the text in `highlight` marked, and every column named `field.NAME`.
    After answering, they also see `suggestion` and `hint`. Three more columns are optional: `item` numbers the records
    and `position` orders them, both by default as the rows do from 0, and `needed` says how many people answer each.
    Other columns are ignored.

    Parameters
    ----------
    path : the folder to make. If it already holds this very queue, that is opened.
    question : what to ask, from `Question.of(text, answers)`. "cannot tell" is always among the answers.
    records : a Polars frame, or batches of one. It needs the column `record_id`, whose values may repeat.
    parent : the digest of a sealed folder that the records came from, to which the answers are chained.
    twice : the share of records that two people answer, where there is no column `needed`.
    seed : the seed that picks those records.
    synthetic : mark the queue as holding made-up records.
    about, tables : a mapping and some frames of your own, which are kept with the queue and hashed with it.

    Returns
    -------
    The open queue. `settled()` gives each record's answer, `answers()` gives each person's, and `record` adds some.

    Examples
    --------
    >>> import polars as pl
    >>> from triage.review import Question, create_queue
    >>> records = pl.DataFrame({"record_id": ["17"], "narrative": ["Unit 1 swerved to miss a deer."]})
    >>> queue = create_queue("deer.review", Question.of("Was a deer involved?", ["yes", "no"]), records)
    >>> recorded = queue.record("reviewer", {"17": "yes"})
    >>> queue.settled()["grade"].to_list()
    ['yes']
    >>> queue.close()
    """
    path = Path(path).expanduser().resolve()
    if not 0 <= twice <= 1:
        raise InputError(f"The share graded twice is from 0 to 1, such as 0.1, not {twice:g}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=f".{path.name[:50]}.", suffix=".partial", dir=path.parent))
    try:
        make_private(draft)
        (draft / store.DATABASE).touch(0o600)
        with store.explained(path), closing(store.connect(draft)) as database:
            database.executescript(store.TABLES)
            fields = _fill(database, [records] if isinstance(records, pl.DataFrame) else records, twice, seed)
            for name, table in (tables or {}).items():
                with atomic_output(draft / f"{name}.parquet") as temporary:
                    table.write_parquet(temporary)
            definition = store.Definition(
                question=question,
                parent=parent,
                items=chain.items_digest(database),
                files={file.name: file_digest(file) for file in sorted(draft.glob("*.parquet"))},
                fields=fields,
                twice=twice,
                seed=seed,
                synthetic=synthetic,
                about=dict(about or {}),
            )
            database.execute("INSERT INTO definition VALUES (?)", [definition.model_dump_json()])
            database.executescript(f"BEGIN; {store.ONCE_FILLED} COMMIT; PRAGMA journal_mode = WAL;")
            chain.note_head(draft, head := chain.head(database))
        try:
            draft.rename(path)
        except OSError:
            if not store.is_queue(path) or Queue(path).digest != head.hash:
                raise InputError(
                    f"{path} already exists, and is not a queue of these records and this question. "
                    "It may hold people's work, so it is never replaced. Move it away, or choose another name."
                ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Queue(path)


def _fill(database: sqlite3.Connection, batches: Iterable[pl.DataFrame], twice: float, seed: int) -> list[str]:
    """Insert the records, and return the names of their fields."""
    start, fields, phase = 0, [], np.random.default_rng(seed).random()
    # Evenly spaced from a random start, so that the share holds however far the reviewers get.
    needed = 1 + (pl.col("position") * twice + twice + phase).floor() - (pl.col("position") * twice + phase).floor()
    database.execute("BEGIN")
    for batch in batches:
        row, fields = pl.int_range(start, start + len(batch)), [c for c in batch.columns if c.startswith(FIELD)]
        defaults = {"item": row, "position": row} | dict.fromkeys(_NOTES, pl.lit(None))
        batch = batch.with_columns(value.alias(name) for name, value in defaults.items() if name not in batch.columns)
        values = pl.concat_list(pl.col(name).cast(pl.String) for name in fields) if fields else pl.lit([])
        rows = batch.select(
            "item",
            "position",
            (pl.col("needed") if "needed" in batch.columns else needed).clip(1).cast(pl.Int64).alias("needed"),
            pl.col("record_id").cast(pl.String),
            pl.struct(pl.col(_NOTES).cast(pl.String), fields=values).struct.json_encode().alias("content"),
        )
        database.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?)", rows.iter_rows() if len(batch) else [])
        start += len(batch)
    database.execute("COMMIT")
    return [name.removeprefix(FIELD) for name in fields]
