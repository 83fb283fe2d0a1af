"""What a narrative states about injury."""

from enum import StrEnum

import polars as pl

from triage.data.terms import TermList
from triage.leakage import redaction


class Stated(StrEnum):
    """From the least to the worst."""

    NOTHING = "nothing"
    NO_INJURY = "no injury"
    INJURY = "injury"
    SEVERE_INJURY = "severe injury"
    DEATH = "death"


STATED = pl.Enum([level.value for level in Stated])
"""The column type. It is ordered, so `stated >= Stated.SEVERE_INJURY` works."""

_WORDS = {
    Stated.NO_INJURY: r"\b(no|not|none|nobody|neither|without|denied|uninjured|unhurt|unharmed|ok|okay|fine)\b",
    Stated.DEATH: r"\b(fatal\w*|killed|died|dead|death|deceased|doa|coroner)\b",
    Stated.SEVERE_INJURY: r"\b(serious\w*|severe\w*|critical\w*|life.threatening|incapacitating|airlifted)\b",
    Stated.INJURY: r"\b(inj\w*|hurt|pain|sore\w*|hospital|transported|lacerat\w*|fractur\w*|bruis\w*|whiplash)\b",
}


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
    text, clause = pl.col("text"), pl.col("clause")
    stated = pl.coalesce(pl.when(clause.str.contains(f"(?i){w}")).then(pl.lit(s.value)) for s, w in _WORDS.items())
    table = narratives.cast(pl.String).fill_null("").to_frame("text").with_row_index("record")
    worst = (
        table.select("record", clause=redaction.mark_sentences(text).str.split(redaction.SENTENCE))
        .explode("clause", empty_as_null=False)
        .filter(TermList.load("outcomes").contains(clause))
        .select("record", stated=stated.cast(STATED), clause=redaction.tidy(clause))
        .drop_nulls()
        .sort("stated", descending=True, maintain_order=True)
        .unique("record", keep="first")
    )
    found = table.join(worst, on="record", how="left", maintain_order="left")
    return found.select(pl.col("stated").fill_null(Stated.NOTHING.value), "clause")
