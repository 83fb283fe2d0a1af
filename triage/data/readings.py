"""Decides how one column is read, from its name and its own values. The outcome plays no part."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, get_args

import polars as pl

from triage.config import Data, Part, Reading
from triage.data.cells import as_text
from triage.data.fields import part_of, without_codes
from triage.data.header import name_key
from triage.data.moments import CLOCK_ALONE, dates, infer_day_first
from triage.data.numbers import MOST_CODES, MOST_NUMBERED_LEVELS, are_codes, unknown_codes, written
from triage.data.values import MAYBE_THOUSANDS, MISSING_MARKERS, as_category, as_number

Value = TypeVar("Value")

EVERY_COLUMN = "*"
MOSTLY = 0.9
SAMPLED_VALUES = 2000
_PART_NAME = rf"(.+) \(({'|'.join(get_args(Part))})\)"
_TWIN_ENDINGS = ("name", "desc", "description", "label", "text")
_UNKNOWN_LABEL = r"(?i)^(reported as )?(unknown|not (reported|known|stated|recorded|applicable)|data missing)\b"


@dataclass(frozen=True)
class Values:
    """A column's distinct cells, less the codes stated for unknown, with the records that hold each."""

    column: str
    text: pl.Series
    records: pl.Series
    stated_codes: list[str] | None
    data: Data

    @classmethod
    def of(cls, column: pl.Series, data: Data) -> "Values":
        counts = column.drop_nulls().alias("cell").value_counts()
        codes = by_column(data.missing, column.name)
        everywhere = data.missing.get(EVERY_COLUMN, [])
        text = without_codes(as_text(counts["cell"], data.read.decimal), [*(codes or []), *everywhere])
        counts = counts.with_columns(cell=text).drop_nulls().sort("cell")
        return cls(column.name, counts["cell"], counts["count"], codes, data)

    @property
    def stated(self) -> list[str]:
        return [*(self.stated_codes or []), *self.data.missing.get(EVERY_COLUMN, [])]

    @cached_property
    def numbers(self) -> pl.Series:
        decimal = self.data.read.decimal
        plain = self.text.cast(pl.Float64, strict=False)
        if decimal != "," and plain.is_finite().sum() == len(plain):
            return plain
        return pl.select(as_number(pl.lit(self.text), decimal)).to_series()

    @cached_property
    def counts(self) -> dict[float, int]:
        """The records that hold each number. Of very many, only 0 and those at each end, where codes lie."""
        rows = pl.DataFrame({"number": self.numbers, "records": self.records}).drop_nulls()
        counts = rows.group_by("number").agg(pl.col("records").sum()).sort("number")
        if len(counts) > 2 * MOST_NUMBERED_LEVELS:
            ends = counts.head(MOST_NUMBERED_LEVELS), counts.filter(number=0), counts.tail(MOST_NUMBERED_LEVELS)
            counts = pl.concat(ends)
        return dict(counts.iter_rows())

    @cached_property
    def is_doubtful(self) -> pl.Series:
        """1,234 is a number, though which one is the file's to settle."""
        return self.numbers.is_null() & self.text.str.contains(MAYBE_THOUSANDS[","])

    @cached_property
    def is_word(self) -> pl.Series:
        return self.numbers.is_null() & ~self.is_doubtful & ~self.text.str.to_lowercase().is_in(MISSING_MARKERS)

    def share(self, chosen: pl.Series) -> float:
        """Of the records that hold anything."""
        return float(self.records.filter(chosen).sum()) / max(float(self.records.sum()), 1)


def by_column(stated: Mapping[str, Value], column: str) -> Value | None:
    """What a config gives for a column, however it spells the name."""
    return next((value for name, value in stated.items() if name_key(name) == name_key(column)), None)


def split_part(field: str) -> tuple[str, str] | None:
    """`Time (hour)` gives `Time` and `hour`."""
    found = re.fullmatch(_PART_NAME, field)
    return (found[1], found[2]) if found else None


def holds_numbers(values: Values) -> bool:
    """Whether all but a few odd cells, or a few words for unknown, are numbers."""
    words, numbers = values.text.filter(values.is_word), values.numbers.count() + values.is_doubtful.sum()
    if len(words) >= numbers:
        return False
    # "3 or more" is a level, and no word for unknown.
    are_unknowns = len(words) <= 4 and (numbers > MOST_CODES or not words.str.contains(r"\d").any())
    return are_unknowns or values.share(values.is_word) <= 0.02


def is_quantity(values: Values, name: str, labels: Mapping[str, str]) -> bool:
    """Whether a column that holds numbers measures something. `name` is its words."""
    if values.is_doubtful.sum() > 1:
        return True
    worded = sum(not re.match(r"[-+]?\d", label) for label in labels.values())
    return not are_codes(name, values.counts, labelled=worded > MOST_CODES / 2)


def number_reading(values: Values, name: str, labels: Mapping[str, str]) -> Reading:
    codes = []
    if values.stated_codes is None:
        codes = [written(code) for code in unknown_codes(name, values.counts)]
        numbered = {code: label for code, label in labels.items() if re.fullmatch(r"-?[\d.]+", code)}
        codes += [code for code, label in numbered.items() if re.match(_UNKNOWN_LABEL, label)]
    # A lone 1,234 is an odd cell. Several put the whole column in doubt, which reading it will say.
    if values.records.filter(values.is_doubtful).sum() == 1 and len(values.counts) > 1:
        codes += values.text.filter(values.is_doubtful).to_list()
    return Reading(
        column=values.column,
        kind="number",
        missing=[*values.stated, *codes],
        words_are_unknown=values.is_word.any() and (holds_numbers(values) or values.share(values.is_word) < 0.5),
    )


def part_reading(values: Values, kind: str) -> Reading:
    day_first = infer_day_first(values.text) if kind in ("weekday", "month") else None
    return Reading.model_validate(
        {"column": values.column, "kind": kind, "missing": values.stated, "day_first": day_first}
    )


def parts_held(values: Values, name: str) -> list[str] | None:
    """What a column of times, dates or places can be read as; None for any other column."""
    step = max(len(values.text) // SAMPLED_VALUES, 1)
    text, records = values.text.gather_every(step), values.records.gather_every(step)
    # Words for unknown say nothing of a column's kind.
    has_digits = text.str.contains(r"\d")
    if 2 * has_digits.sum() <= len(text):
        return None
    text, records = text.filter(has_digits), records.filter(has_digits)

    def mostly(chosen: pl.Series) -> bool:
        return bool(chosen.sum() >= MOSTLY * len(text) or records.filter(chosen).sum() >= MOSTLY * int(records.sum()))

    def part(kind: Part) -> pl.Series:
        return part_of(text, Reading(column=values.column, kind=kind), values.data.read)

    if mostly(text.str.contains(CLOCK_ALONE)):
        return ["hour"]
    if mostly(text.str.contains(r"^\d{1,4}(?:[.,]0+)?$")):
        is_named = re.search(r"time\b|\b(hhmm|hour|hr|tm)\b", name) is not None
        return ["hour"] if is_named and mostly(part("hour").is_not_null()) and _spans_day(values) else None
    if mostly(text.str.contains(r"[,(]")) and mostly(part("latitude").is_not_null()):
        return ["latitude", "longitude"]
    form = values.data.read.date_format
    if form is None and not mostly(text.str.contains(r"\d[-/. ]?\w+[-/., ]+\d|^\d{8}\b|\d\pL{3}\d|\d, \d")):
        return None
    if not any(mostly(dates(text, order, form).is_not_null()) for order in (True, False)):
        return None
    is_settled = dates(text, infer_day_first(values.text), form).count() >= dates(text, True, form).count()
    return (["hour"] if part("hour").drop_nulls().n_unique() > 2 else []) + (["weekday", "month"] if is_settled else [])


def _spans_day(values: Values) -> bool:
    """1623 is a clock time if its neighbours reach the afternoon, and skip 1660 to 1698 as no duration would."""
    numbers = values.numbers.filter(values.numbers <= 2400)
    skipped = (numbers % 100).is_between(60, 98).sum()
    return bool(numbers.is_between(1200, 2359).sum() >= 0.2 * len(numbers) > 0 and skipped <= 0.05 * len(numbers))


def find_twins(table: pl.DataFrame, candidates: Sequence[str]) -> dict[str, str]:
    """Each column of codes, with the candidate that spells them out, as WEATHERNAME does for WEATHER."""
    stems: dict[str, str] = {}
    for column in table.columns:
        key = name_key(column).replace(" ", "")
        stems |= {re.sub(r"(code|cd|id)$", "", key): column, key: column}
    twins = {}
    for twin in candidates:
        key = name_key(twin).replace(" ", "")
        for ending in _TWIN_ENDINGS:
            column = stems.get(key.removesuffix(ending), twin)
            if key.endswith(ending) and column != twin:
                pairs = table.select(code=table[column], label=table[twin]).drop_nulls("label")
                distinct = pairs.unique()
                # A label may be reworded between years. A text that is each record's own is no label.
                if 0 < len(distinct) <= min(1.2 * distinct["code"].drop_nulls().n_unique(), len(pairs) / 2):
                    twins[column] = twin
    return twins


def twin_labels(codes: pl.Series, twin: pl.Series) -> dict[str, str]:
    """Each code's commonest label."""
    pairs = pl.DataFrame({"code": codes, "label": twin}).drop_nulls().group_by("code", "label").len()
    pairs = pairs.select(as_category(pl.lit(as_text(pairs["code"], None))), as_text(pairs["label"], None), "len")
    return {code: label for code, label, _ in pairs.drop_nulls().sort("len", "label", "code").iter_rows()}
