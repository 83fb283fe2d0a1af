"""What a narrative states about injury."""

from enum import StrEnum

import polars as pl

from triage.leakage.reader import Kind, shipped_reader


class Stated(StrEnum):
    """From the least to the worst."""

    NOTHING = "nothing"
    NO_INJURY = "no injury"
    INJURY = "injury"
    SEVERE_INJURY = "severe injury"
    DEATH = "death"


STATED = pl.Enum([level.value for level in Stated])
"""The column type. It is ordered, so `stated >= Stated.SEVERE_INJURY` works."""
_NOTHING_STATED = pl.Series([Stated.NOTHING.value], dtype=STATED), pl.Series([None], dtype=pl.String)


def worst_stated(narratives: pl.Series) -> pl.DataFrame:
    """The worst that each narrative states about anyone's injuries, and the clause that says so.

    Parameters
    ----------
    narratives
        Text as it was written, before any redaction. A missing narrative states nothing.

    Returns
    -------
    A row for each narrative: `stated`, a value of `Stated`, and `clause`, which is null where nothing is stated.

    Examples
    --------
    >>> worst_stated(pl.Series(["Unit 1 hit a tree. Its driver died."])).row(0)
    ('death', 'Its driver died.')
    """
    text = narratives.cast(pl.String).fill_null("")
    return worst_of(shipped_reader().clauses(text), len(text))


def worst_of(clauses: pl.DataFrame, records: int) -> pl.DataFrame:
    """The same, from the `Reader.clauses` of so many narratives."""
    stated, clause = (column.new_from_index(0, records) for column in _NOTHING_STATED)
    if len(clauses):
        worst = (
            clauses.filter(pl.col("kind") > Kind.CARE.value)
            .sort("kind", descending=True, maintain_order=True)
            .unique("record", keep="first")
        )
        stated.scatter(worst["record"], worst["kind"].cast(pl.String).cast(STATED))
        clause.scatter(worst["record"], worst["text"].str.strip_chars(" \t\r\n,;:-"))
    return pl.DataFrame({"stated": stated, "clause": clause})
