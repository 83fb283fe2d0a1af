"""Dates, identifiers and names taken out of narratives before a model or a reviewer reads them.

No rule finds every name. What the studies publish is therefore aggregate, and queues are as private as the table.
"""

import polars as pl

from triage.config import Section
from triage.data.terms import TermList

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:{_MONTH} {_DAY},?|{_DAY}[ -]{_MONTH})[ -]\d{{2,4}}"
_IDENTIFIER = (
    r"[\w.+-]+@[\w.-]+|\d{3}\)?[-. ]+\d{2,3}[-. ]\d{4}|[a-z\d]*(?:\d{5}|[a-z]{2}-?\d{4}|\d[a-z]{3}\d\d)[a-z\d]*"
)
_CAPITALISED = r"\p{Lu}[\p{Ll}'’][\pL'’-]+"
_TITLE = r"(?i:mrs?|ms|dr|ofc|sgt|dep|tpr)\.?|(?i:officer|trooper|deputy|sergeant|detective|identified as|named)"
# In capitals nothing marks a name, so only the word after a title that always takes one is removed.
_NAME = (
    rf"(?-u:\b)(?:({_TITLE}),? {_CAPITALISED}(?: {_CAPITALISED}){{0,2}}"
    rf"|((?i:driver|passenger|witness|owner)),? {_CAPITALISED} {_CAPITALISED}"
    r"|((?i:mrs?|ms|ofc|sgt|tpr)\.?) [\pL'’-]+)"
)


class Roster(Section):
    path: str | None = None
    """A term list of names, such as the officers', to remove from every narrative. A config is recorded; it is not."""


def redact(narratives: pl.Series, own_names: pl.Series | None = None, roster: Roster | None = None) -> pl.Series:
    """`own_names` has, for each narrative, the names of that crash's people; the roster's leave all of them."""
    text = narratives.fill_null("")
    if own_names is not None:
        text = _without_own_names(text, own_names)
    cleaned = (
        pl.col("text")
        .str.replace_all(rf"(?i)(?-u:\b)(?:{_DATE})(?-u:\b)", "[date]")
        .str.replace_all(rf"(?i)(?-u:\b)(?:{_IDENTIFIER})(?-u:\b)", "[id]")
        .str.replace_all(_NAME, "${1}${2}${3} [name]")
    )
    table = text.to_frame("text").select(cleaned)
    if roster and roster.path:
        table = table.select(text=TermList.load(roster.path).replace(pl.col("text"), "[name]"))
    return table.to_series()


def _without_own_names(text: pl.Series, names: pl.Series) -> pl.Series:
    """Crash by crash: removing everyone's names everywhere would take Lane, Driver and Beer with them."""

    def plain(word: pl.Expr) -> pl.Expr:
        return word.str.to_lowercase().str.normalize("NFKD").str.replace_all(r"\pM", "")

    parts = []
    for batch in pl.DataFrame({"text": text, "name": names}).with_row_index("row").iter_slices(50_000):
        known = batch.select("row", word=plain(pl.col("name")).str.extract_all(r"\pL{2,}")).explode("word")
        pieces = batch.select("row", piece=pl.col("text").str.extract_all(r"[\pL\pM]+|[^\pL\pM]+"))
        parts.append(
            pieces.explode("piece", empty_as_null=True)
            .with_columns(word=plain(pl.col("piece")))
            .join(known.unique().with_columns(mask=pl.lit("[name]")), ["row", "word"], "left", maintain_order="left")
            .group_by("row", maintain_order=True)
            .agg(pl.coalesce("mask", "piece").str.join(""))["mask"]
        )
    return pl.concat(parts) if parts else text
