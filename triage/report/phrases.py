"""Keeps names out of the report's tables of phrases. An officer's can be in enough narratives to pass for common."""

import polars as pl

from triage.audit import layout
from triage.data.written_names import written_as_names
from triage.runs.run import Run

MOST_NARRATIVES = 5000


def without_names(phrases: pl.DataFrame, run: Run) -> pl.DataFrame:
    """The rows whose `phrase` holds no word that the run's narratives write as a name."""
    if not run.files.has(layout.DATA):
        return phrases.clear()
    narratives = pl.read_parquet(run.files.file(layout.DATA), columns=["narrative"], glob=False)["narrative"]
    words = phrases["phrase"].str.to_lowercase().str.extract_all(r"\w+")
    sample = narratives.gather_every(1 + len(narratives) // MOST_NARRATIVES)
    names = written_as_names(words.explode(empty_as_null=False), sample)
    return phrases.filter([names.isdisjoint(own) for own in words.to_list()])
