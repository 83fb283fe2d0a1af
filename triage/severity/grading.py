"""From a column of severities, as an agency spells them, to the levels of a scale."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.severity.scale import DEFAULT_SCALE, KNOWN_SCALES, Scale
from triage.severity.spellings import (
    INJURED,
    NUMBER,
    UNKNOWN,
    exact_key,
    letters_in,
    letters_of,
    plain_words,
    without_code,
)

_UNKNOWN_CODE = re.compile(r"-\d+|9\d*|88+")
_STRAY_SHARE = 0.01
_MOST_LISTED, _LONGEST_LISTED = 50, 120
_TO_FILL_IN = "LEVEL"


def grade(column: pl.Series, scale: Scale, place: str, stated: Mapping[str, str] | None = None) -> pl.Series:
    """Each record's index among the levels, null where its severity is unknown. `stated` wins over spellings."""
    text = column.cast(pl.String).fill_null("")
    counts: dict[str, int] = dict(text.alias("value").value_counts().sort("count", "value", descending=True).rows())
    given, company = _stated_levels(stated or {}, scale), set(map(plain_words, counts))
    readings = {value: levels_meant(value, scale, company) for value in counts if exact_key(value) not in given}
    spelt = {value: next(iter(found)) for value, found in readings.items() if len(found) == 1}
    levels = spelt | {value: given[exact_key(value)] for value in counts if value not in readings}

    unread = {value: count for value, count in counts.items() if value not in levels}
    spelt_levels = set(spelt.values()) - {None}

    def is_stray(value: str) -> bool:
        """Among letters, a code is a stray if it is a usual filler, or is rare and cannot be a level of its own."""
        if not spelt_levels or not NUMBER.fullmatch(exact_key(value)):
            return False
        is_rare = len(spelt_levels) == scale.size and len(unread) <= 3
        is_rare = is_rare and counts[value] <= max(1, _STRAY_SHARE * len(text))
        return is_rare or _UNKNOWN_CODE.fullmatch(exact_key(value)) is not None

    refused = [value for value in unread if not is_stray(value)]
    doubts = _doubtful(spelt, refused)
    if refused or doubts:
        listed = {value: count for value, count in counts.items() if value in refused or value in doubts}
        raise InputError(f"{place}: {_refusal(listed, doubts, scale, stated or {})}")
    indices = pl.Series([levels.get(value) for value in counts], dtype=pl.Int8)
    return text.replace_strict(pl.Series(list(counts), dtype=pl.String), indices).cast(pl.Int8)


def spelt_scale(column: pl.Series, stated: Mapping[str, str] | None = None) -> Scale:
    """The default scale, unless the column is in Britain's words or tells injuries only from deaths."""
    given = {exact_key(value): meaning for value, meaning in (stated or {}).items()}
    spellings = [str(given.get(exact_key(value), value)) for value in column.drop_nulls().unique()]
    letters = [letters_in(spelling) for spelling in spellings]
    names = ["ka_bc_o", "ka"]
    if any("slight" in spelling.casefold() for spelling in spellings):
        names.insert(0, "stats19")
    # Beside "Serious injury", a bare "Injury" is something else, and serious injuries must not be lost in it.
    if not any(found and found < set(INJURED) for found in letters):
        names.append("k_abc_o")
    for name in names:
        with suppress(InputError):
            grade(column, KNOWN_SCALES[name], "", stated)
            return KNOWN_SCALES[name]
    return DEFAULT_SCALE


def level_names(indices: pl.Series | np.ndarray, scale: Scale) -> pl.Series:
    return pl.Series(scale.levels).gather(pl.Series(indices))


def level_indices(names: pl.Series, scale: Scale) -> np.ndarray:
    return names.cast(pl.Enum(scale.levels)).to_physical().to_numpy().astype(np.int64)


def levels_meant(value: str, scale: Scale, company: Collection[str] = ()) -> set[int | None]:
    """The levels that a value could mean, None standing for unknown."""
    own = {name: index for index, level in enumerate(scale.levels) for name in (level, *scale.spellings.get(level, ()))}
    if exact := {index for name, index in own.items() if exact_key(name) == exact_key(value)}:
        return set(exact)
    if NUMBER.fullmatch(value.strip()):
        return set()
    if not value.strip(" -–—.?"):
        return {None}
    words, letters = plain_words(value), letters_in(value, company)
    for label in [words, *(label for code, label in without_code(words) if code.isdigit())]:
        # A level called "injury" has no plain words.
        is_named = bool(label) or letters == set(INJURED)
        if is_named and (named := {index for name, index in own.items() if plain_words(name) == label}):
            return set(named)
    if letters == {UNKNOWN}:
        return {None}
    covered = [set(letters_of(level)) for level in scale.levels]
    overlapping: set[int | None] = {index for index, level in enumerate(covered) if level & letters}
    return overlapping if letters <= set().union(*covered) else set()


def _doubtful(spelt: Collection[str], refused: Collection[str]) -> dict[str, str]:
    """Spellings whose usual meaning the rest of the column puts in doubt, each with what it may mean."""
    doubts = {}
    for value in spelt:
        others = [letters_in(other) for other in (*spelt, *refused) if exact_key(other) != exact_key(value)]
        if exact_key(value) == "none" and {"O"} in others:
            doubts[value] = "not injured or not known"
        if exact_key(value) == "minor" and {"O"} not in others and set(INJURED) in map(letters_in, refused):
            doubts[value] = "a minor injury or no injury"
    return doubts


def _refusal(counts: Mapping[str, int], doubts: Mapping[str, str], scale: Scale, stated: Mapping[str, str]) -> str:
    # Long or countless values may be narratives in the wrong column, so they are not quoted.
    if len(counts) > _MOST_LISTED or max(map(len, counts)) > _LONGEST_LISTED:
        return (
            f"{len(counts):,} different values, of up to {max(map(len, counts)):,} characters, are not severities. "
            "Name the severity column with --target, or give data.severity_map."
        )
    held = [f'{count:,} {"row holds" if count == 1 else "rows hold"} "{value}"' for value, count in counts.items()]
    sentences = [f"{', '.join(held)}."]
    sentences += [f'"{value}" may mean {meanings}.' for value, meanings in doubts.items()]
    codes = sorted(value for value in counts if NUMBER.fullmatch(exact_key(value)))
    if codes:
        sentences.append("Agencies number severities differently.")
    if len(codes) + len(doubts) < len(counts):
        sentences.append(
            f"A value that is not one level of the scale {' < '.join(scale.levels)} needs a meaning, or another scale "
            f"({', '.join(KNOWN_SCALES)} or your own)."
        )
    entries = {**stated, **dict.fromkeys(sorted(counts), _TO_FILL_IN)}
    lines = [
        f"    {_quoted(value)}: {meaning if value in counts else _quoted(meaning)}"
        for value, meaning in entries.items()
    ]
    sentences.append(
        f"Give {_choices(scale)} for each {_TO_FILL_IN}. Add the map as "
        f'--set "data.severity_map={{VALUE: {_TO_FILL_IN}, ...}}", or paste it into a config:'
    )
    return "\n".join([" ".join(sentences), "data:", "  severity_map:", *lines])


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _choices(scale: Scale) -> str:
    letters = "".join(map(letters_of, scale.levels))
    return f'{"K, A, B, C, O" if set(letters) == set("KABCO") else ", ".join(scale.levels)} or "unknown"'


def _stated_levels(stated: Mapping[str, str], scale: Scale) -> dict[str, int | None]:
    levels: dict[str, int | None] = {}
    for value, meaning in stated.items():
        if len(found := levels_meant(str(meaning), scale)) != 1:
            raise InputError(f'data.severity_map: "{value}" is mapped to "{meaning}". Use {_choices(scale)}.')
        if levels.setdefault(exact_key(value), next(iter(found))) not in found:
            raise InputError(f'data.severity_map: "{value}" is given twice with different meanings. Keep one.')
    return levels
