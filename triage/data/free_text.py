"""Which columns of free text make up the narrative."""

import re
from collections.abc import Collection

import polars as pl

from triage.data.names import name_words, named_outcome
from triage.data.numbers import MOST_CODES
from triage.data.personal import personal_kind

_NAMED = r"\b(narrative|summary|description|remarks|text|notes?|comments?|statement|synopsis)\b"
_PLACES = r"\b(location|street|road|intersection|route|place|landmark)\b"
_WORDS, _WORDS_IF_NAMED = 8, 3


def is_free_text(column: pl.Series) -> bool:
    """Varied values of several words. A few words are enough where the name says that it is text."""
    if column.dtype != pl.String:
        return False
    filled = column.drop_nulls().head(5000)
    words = _WORDS_IF_NAMED if _is_named_as_text(column.name) else _WORDS
    is_varied = filled.n_unique() > min(MOST_CODES, len(filled) / 2)
    return is_varied and filled.str.count_matches(" ", literal=True).sum() >= (words - 1) * len(filled)


def describes_outcome(name: str) -> bool:
    """As "Injury Description" does. An "Injury Narrative" tells of the crash too, so its words are judged instead."""
    return named_outcome(name) is not None and "narrative" not in name_words(name)


def narrative_columns(table: pl.DataFrame, allow: Collection[str] = ()) -> list[str]:
    """The free text that tells of the crash, and not of an injury, a person or a place. The main column comes first."""
    texts = [
        column
        for column in table
        if is_free_text(column)
        and (column.name in allow or not describes_outcome(column.name))
        and not _names_a_person_or_place(column)
    ]
    texts.sort(key=lambda column: (_is_named_as_text(column.name), column.str.len_bytes().sum()), reverse=True)
    # A long list of labels, such as "Harmful Event Description", is the narrative only for want of another.
    return [column.name for at, column in enumerate(texts) if at == 0 or _is_written_afresh(column)]


def texts_that_may_state_outcomes(table: pl.DataFrame) -> list[str]:
    """Of columns that no model reads, the descriptions of injuries and any other text that is written afresh."""
    return [
        column.name
        for column in table
        if is_free_text(column)
        and (describes_outcome(column.name) or _is_written_afresh(column))
        and not _names_a_person_or_place(column)
    ]


def _names_a_person_or_place(column: pl.Series) -> bool:
    is_place = re.search(_PLACES, name_words(column.name)) and not _is_prose(column)
    return bool(personal_kind(column) or is_place)


def _is_named_as_text(name: str) -> bool:
    return re.search(_NAMED, name_words(name)) is not None


def _is_prose(column: pl.Series) -> bool:
    filled = column.drop_nulls().head(5000)
    return filled.str.count_matches(" ", literal=True).sum() >= 2 * _WORDS * len(filled)


def _is_written_afresh(column: pl.Series) -> bool:
    filled = column.drop_nulls().head(1000)
    return filled.n_unique() > 0.3 * len(filled)
