"""From a column of severities, as an agency spells them, to the levels of a scale."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from triage.errors import InputError
from triage.severity.scale import DEFAULT_SCALE, KNOWN_SCALES, Scale
from triage.severity.spellings import LETTERS, NUMBER, UNKNOWN, exact_key, letters_of, plain_words

_UNKNOWN_CODE = re.compile(r"-\d+|9\d*|88+")
_STRAY_SHARE = 0.01


def grade(column: pl.Series, scale: Scale, place: str, stated: Mapping[str, str] | None = None) -> pl.Series:
    """Each record's index among the levels, null where its severity is unknown. `stated` wins over spellings."""
    text = column.cast(pl.String).fill_null("")
    counts: dict[str, int] = dict(text.alias("value").value_counts().sort("count", "value", descending=True).rows())
    given = _stated_levels(stated or {}, scale)
    readings = {value: _readings(value, scale) for value in counts if exact_key(value) not in given}
    spelt = {value: next(iter(found)) for value, found in readings.items() if len(found) == 1}
    levels = spelt | {value: given[exact_key(value)] for value in counts if value not in readings}

    spellings = Counter(level for level in spelt.values() if level is not None)
    unread = [value for value in counts if value not in levels]
    for value, count in counts.items():
        rows = f'{place}: {count:,} {"row holds" if count == 1 else "rows hold"} "{value[:40]}"'
        if value in spelt and exact_key(value) == "none" and _has_another_uninjured(spelt):
            raise InputError(f"{rows}, which may mean not injured or not known. Say which in data.severity_map.")
        if value in levels:
            continue
        if not NUMBER.fullmatch(exact_key(value)):
            raise InputError(
                f"{rows}, which is not one level of the scale {' < '.join(scale.levels)}. Map it to {_choices(scale)} "
                f"in data.severity_map, or set another scale ({', '.join(KNOWN_SCALES)} or your own)."
            )
        # Among letters, a code is a stray if it is a usual filler, or is rare and cannot be a level of its own.
        rare = len(spellings) == scale.size and count <= max(1, _STRAY_SHARE * len(text)) and len(unread) <= 3
        if not (spellings and (rare or _UNKNOWN_CODE.fullmatch(exact_key(value)))):
            codes = ", ".join(code[:20] for code in sorted(unread)[:12]) + (", ..." if len(unread) > 12 else "")
            raise InputError(
                f"{rows}. Agencies number severities differently; "
                f"give data.severity_map, with {_choices(scale)} for each code ({codes})."
            )
    indices = pl.Series([levels.get(value) for value in counts], dtype=pl.Int8)
    return text.replace_strict(pl.Series(list(counts), dtype=pl.String), indices).cast(pl.Int8)


def spelt_scale(column: pl.Series, stated: Mapping[str, str] | None = None) -> Scale:
    """The default scale, unless only another known one can read the column."""
    for scale in KNOWN_SCALES.values():
        with suppress(InputError):
            grade(column, scale, "", stated)
            return scale
    return DEFAULT_SCALE


def level_names(indices: pl.Series | np.ndarray, scale: Scale) -> pl.Series:
    return pl.Series(scale.levels).gather(pl.Series(indices))


def level_indices(names: pl.Series, scale: Scale) -> np.ndarray:
    return names.cast(pl.Enum(scale.levels)).to_physical().to_numpy().astype(np.int64)


def _has_another_uninjured(spelt: Mapping[str, int | None]) -> bool:
    return sum(any(LETTERS.get(part) == "O" for part in _parts(value)) for value in spelt) > 1


def _choices(scale: Scale) -> str:
    letters = "".join(map(letters_of, scale.levels))
    return f'{"K, A, B, C, O" if set(letters) == set("KABCO") else ", ".join(scale.levels)} or "unknown"'


def _parts(value: str) -> list[str]:
    """The whole of a spelling, and then the words without a code before or after them."""
    words = plain_words(value)
    return [words, words.partition(" ")[2], words.rpartition(" ")[0]]


def _readings(value: str, scale: Scale) -> set[int | None]:
    """The levels that a value could mean, None standing for unknown. A letter and its words must agree."""
    own = {name: index for index, level in enumerate(scale.levels) for name in (level, *scale.spellings.get(level, ()))}
    if exact := {index for name, index in own.items() if exact_key(name) == exact_key(value)}:
        return set(exact)
    if NUMBER.fullmatch(value.strip()):
        return set()
    words, after_code, before_code = _parts(value)
    if not words:
        return set() if value.strip(" -–—.?") else {None}

    def meaning(spelling: str) -> set[int | None]:
        if named := {index for name, index in own.items() if spelling and plain_words(name) == spelling}:
            return set(named)
        letters, covered = set(LETTERS.get(spelling, "")), [set(letters_of(level)) for level in scale.levels]
        if letters == {UNKNOWN}:
            return {None}
        overlapping: set[int | None] = {index for index, level in enumerate(covered) if level & letters}
        return overlapping if letters <= set().union(*covered) else set()

    if found := meaning(words):
        return found
    for code, label in [(words.partition(" ")[0], after_code), (words.rpartition(" ")[2], before_code)]:
        if meaning(label) and (code.isdigit() or (len(code) == 1 and code in LETTERS)):
            return meaning(label) if code.isdigit() else meaning(label) & meaning(code)
    return set()


def _stated_levels(stated: Mapping[str, str], scale: Scale) -> dict[str, int | None]:
    levels: dict[str, int | None] = {}
    for value, meaning in stated.items():
        if len(found := _readings(str(meaning), scale)) != 1:
            raise InputError(f'data.severity_map: "{value}" is mapped to "{meaning}". Use {_choices(scale)}.')
        if levels.setdefault(exact_key(value), next(iter(found))) not in found:
            raise InputError(f'data.severity_map: "{value}" is given twice with different meanings. Keep one.')
    return levels
