"""Each row's severity as text to grade: the target's own cell, or the worst of the people counted."""

import re
from collections.abc import Mapping

import polars as pl

from triage.config import Data, Reading
from triage.data.cells import as_text
from triage.data.fields import read_fields
from triage.data.numbers import unknown_codes, written
from triage.data.readings import Values, by_column, find_twins, holds_numbers, twin_labels
from triage.errors import InputError
from triage.severity import DEFAULT_SCALE, Scale
from triage.severity.grading import levels_meant
from triage.severity.spellings import INJURED, KABCO, NUMBER, UNKNOWN, exact_key, letters_in

COUNTS_ADVICE = (
    "If the table only counts casualties, name those columns, as in "
    "data.severity_counts={K: [killed], A: [seriously_hurt], injured: [hurt]}."
)
_ABOUT_CASUALTIES = r"inj|kill|fatal|\bfats\b|death|casualt|\bcas\b|\bhurt"
_COUNTING_WORDS = (
    r"\b(number|num|nbr|no(?= of| inj| kill)|of|total|tot|count|cnt|all|crash|persons?|people|pedestrians?|peds?"
    r"|(bi)?cyclists?|motorists?|drivers?|passengers?|occupants?)\b"
)
_ABBREVIATIONS = {"inj": "injury", "injry": "injury", "fats": "fatal", "deaths": "fatal", "poss": "possible"}
_ABBREVIATIONS |= {"sus": "suspected", "susp": "suspected", "unkn": "unknown", "nonincap": "non incap"}


def severity_cells(table: pl.DataFrame, data: Data) -> pl.Series:
    """From counts, a row is unknown if a count above its worst known casualty is."""
    if data.target is not None:
        return as_text(table[data.target], data.read.decimal)
    levels = _levels_counted(data.severity_counts)
    worst = pl.lit("O")
    for letters, columns in reversed(levels.items()):
        counts = [_counts(table, column, data) for column in columns]
        anyone = pl.any_horizontal(pl.lit(count) > 0 for count in counts)
        worst = pl.when(anyone).then(pl.lit(letters)).when(~anyone).then(worst)
    return table.select(worst.alias("severity")).to_series()


def severity_source(data: Data) -> str:
    """What messages call the target."""
    return data.target or ", ".join(counted_columns(data))


def counted_columns(data: Data) -> list[str]:
    return [column for columns in data.severity_counts.values() for column in columns]


def infer_counts(table: pl.DataFrame, words: Mapping[str, str], data: Data) -> dict[str, list[str]]:
    """The columns that count the killed and the injured, or none unless every one is understood.

    `words` has each candidate column's name as words.
    """
    counts: dict[str, list[str]] = {}
    for column, name in words.items():
        phrase = " ".join(_ABBREVIATIONS.get(word, word) for word in re.sub(_COUNTING_WORDS, " ", name).split())
        letters = letters_in(phrase) or letters_in(f"{phrase} of")
        is_about = re.search(_ABOUT_CASUALTIES, name) or (letters and name.startswith(("total", "number")))
        if not is_about or not holds_numbers(Values.of(table[column], data)):
            continue
        if re.fullmatch("cas|casualties", phrase):
            letters = set(INJURED)
        # "No inj" may be the number injured, or the number not injured.
        if not letters or name.startswith("no inj"):
            return {}
        if not letters & {"O", UNKNOWN}:
            counts.setdefault(_in_order(letters), []).append(column)
    return counts if set("".join(counts)) == set("KABC") and "K" in counts else {}


def labelled_severities(table: pl.DataFrame, data: Data, scale: Scale | None) -> dict[str, str]:
    """What the target's numeric codes mean, where its labels, its twin column or `data.missing` say so."""
    if data.target is None:
        return {}
    target, labels = table[data.target], {}
    if twin := find_twins(table, table.columns).get(data.target):
        labels = twin_labels(target, table[twin])
    labels |= by_column(data.labels, data.target) or {}
    meanings = {
        code: label
        for code, label in labels.items()
        if NUMBER.fullmatch(code) and (len(levels_meant(label, scale or DEFAULT_SCALE)) == 1 or _is_injury(label))
    }
    meanings |= dict.fromkeys(by_column(data.missing, data.target) or [], "unknown")
    stated = set(map(exact_key, data.severity_map))
    return {code: meaning for code, meaning in meanings.items() if exact_key(code) not in stated}


def _is_injury(label: str) -> bool:
    return letters_in(label) == set(INJURED)


def _levels_counted(stated: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The worst first. Beside a count of serious injuries, a count of all injuries stands for the others."""
    meanings = {name: letters_in(name) for name in stated}
    for name, letters in meanings.items():
        if not letters or letters & {"O", UNKNOWN}:
            raise InputError(f'data.severity_counts: "{name}" is not a level of injury. Use K, A, B, C, BC or injured.')
    levels: dict[str, list[str]] = {}
    for name, letters in meanings.items():
        rest = letters.difference(*(other for other in meanings.values() if other < letters))
        # Where the parts count no one and their total does, the level is not known.
        levels.setdefault(_in_order(rest) or UNKNOWN, []).extend(stated[name])
    return dict(sorted(levels.items(), key=lambda level: (KABCO + UNKNOWN).index(level[0][0])))


def _in_order(letters: set[str]) -> str:
    return "".join(letter for letter in KABCO if letter in letters)


def _counts(table: pl.DataFrame, column: str, data: Data) -> pl.Series:
    values = Values.of(table[column], data)
    codes = [number for number in values.counts if number < 0]
    if values.stated_codes is None:
        codes += unknown_codes("", values.counts)
    reading = Reading(
        column=column, kind="number", missing=[*values.stated, *map(written, codes)], words_are_unknown=True
    )
    counts = read_fields(table.select(column), {column: reading}, "data.severity_counts", data.read)[column]
    # Some exports leave a count blank where it is 0.
    return counts if 0 in values.counts else counts.clone().scatter(table[column].is_null().arg_true(), 0)
