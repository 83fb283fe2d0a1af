"""What a narrative says of injuries: its outcome clauses, the worst thing that they state, and a summary of them."""

from functools import cache

import numpy as np
import polars as pl

from triage.data.terms import TermList
from triage.leakage.reader import OUTCOMES, Kind, shipped_reader
from triage.leakage.statements import Stated, worst_of
from triage.rechecking.findings import first_injury
from triage.severity import Scale

NARRATIVE = "the narrative"
LONGEST_CLAUSE = 300


def outcome_clauses(narratives: pl.Series) -> pl.DataFrame:
    """The reader's clauses about injury and care. A clause is `plain` if it also holds a known term of outcomes.

    The reader is made to miss little, so it is often wrong about a clause that has no such term.
    """
    clauses = shipped_reader().clauses(narratives.fill_null(""))
    return clauses.filter(pl.col("kind") >= Kind.CARE.value).with_columns(plain=_has_term())


def summary(narratives: pl.Series, clauses: pl.DataFrame) -> np.ndarray:
    """By record: the narrative's log length, and whether it has each kind of clause, plain or not."""
    has_clause = np.zeros((len(narratives), len(OUTCOMES), 2))
    kind = clauses["kind"].to_physical().to_numpy() - list(Kind).index(OUTCOMES[0])
    has_clause[clauses["record"].to_numpy(), kind, clauses["plain"].cast(pl.Int8).to_numpy()] = 1
    length = np.log1p(narratives.str.len_chars().fill_null(0).to_numpy())
    return np.column_stack([length, has_clause.reshape(len(narratives), 2 * len(OUTCOMES))])


def stated_findings(clauses: pl.DataFrame, records: int, first_item: int, scale: Scale) -> pl.DataFrame:
    """The worst that each narrative states, in plain clauses if it has any. `borne_out` adds their `trust`."""
    means = {Stated.INJURY: first_injury(scale), Stated.SEVERE_INJURY: scale.severe, Stated.DEATH: scale.size - 1}
    statements = clauses.filter(pl.col("kind") > Kind.CARE.value)
    statements = statements.filter(pl.col("plain") == pl.col("plain").any().over("record"))
    found = worst_of(statements, records).with_columns(item=pl.int_range(pl.len()))
    is_plain = pl.col("item").is_in(statements.filter("plain")["record"].cast(pl.Int64).implode())
    stated = pl.col("stated").cast(pl.String)
    return found.filter(stated != Stated.NOTHING.value).select(
        item=pl.col("item") + first_item,
        source=pl.lit(NARRATIVE),
        kind=pl.when(is_plain).then(stated).otherwise(pl.format("perhaps {}", stated)),
        least=stated.replace_strict({key.value: level for key, level in means.items()}, default=0).cast(pl.Int64),
        text=pl.format('The narrative states {}: "{}"', stated, pl.col("clause").str.head(LONGEST_CLAUSE)),
    )


@cache
def _has_term() -> pl.Expr:
    return TermList.parse(shipped_reader().terms).contains(pl.col("text"))
