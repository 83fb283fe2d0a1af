"""The classes O < BC < KA, and the ways agencies spell them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from triage.errors import InputError

if TYPE_CHECKING:
    import polars as pl

CLASSES = ("O", "BC", "KA")
O, BC, KA = 0, 1, 2  # noqa: E741 (O is the KABCO scale's own letter)

# Spellings are compared in lower case, without punctuation and without the words "injury" and "crash".
_SPELLINGS = {
    KA: "k|a|ka|k a|si|fatal|fatality|killed|dead|death|serious|suspected serious|severe|incapacitating|disabling",
    BC: "b|c|bc|b c|mi|minor|suspected minor|moderate|non incapacitating|nonincapacitating|non incapacitating evident|"
    "nonincapacitating evident|non disabling|evident|visible|other visible|possible|pain|complaint of pain",
    O: "o|n|no|not|none|non|no apparent|no indication of|no reported|uninjured|pdo|property damage|"
    "property damage only|damage only",
    None: "u|unk|unknown|unknown if|severity unknown|unknown severity|no data|na|n a|nan|null|missing|blank|"
    "not reported|unreported|not stated|not known|not available|not applicable|not recorded|unspecified|"
    "undetermined|died prior to",
}
_CLASS_OF = {spelling: index for index, spellings in _SPELLINGS.items() for spelling in spellings.split("|")}
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?")
_UNKNOWN_CODE = re.compile(r"-\d+|9\d*|88+")
_STRAY_SHARE = 0.01


def grade(column: "pl.Series", place: str, stated: Mapping[str, str] | None = None) -> "pl.Series":
    """Each record's class index, null where its severity is unknown. `stated` wins over built-in spellings."""
    import polars as pl

    text = column.cast(pl.String).fill_null("")
    counts: dict[str, int] = dict(text.alias("value").value_counts().sort("count", "value", descending=True).rows())
    given = _stated_classes(stated or {})
    spelt = {value: found for value in counts if _key(value) not in given and (found := _readings(value))}
    classes = {value: given[_key(value)] for value in counts if _key(value) in given}
    classes |= {value: next(iter(found)) for value, found in spelt.items() if len(found) == 1}

    graded = Counter(classes[value] for value in spelt if classes.get(value) is not None)
    unread = {value: count for value, count in counts.items() if value not in classes}
    for value, count in counts.items():
        rows = f'{place}: {count:,} {"row holds" if count == 1 else "rows hold"} "{value[:40]}"'
        if value in spelt and _key(value) == "none" and graded[O] > 1:
            raise InputError(f"{rows}, which may mean not injured or not known. Say which in data.severity_map.")
        if value not in unread:
            continue
        if not _NUMBER.fullmatch(_key(value)):
            raise InputError(
                f"{rows}, which is not a severity on the KABCO scale. "
                'Map it to K, A, B, C, O or "unknown" in data.severity_map.'
            )
        # Among letters, a code is a stray if it is a usual filler, or is rare and cannot be a class of its own.
        rare = len(graded) == len(CLASSES) and count <= max(1, _STRAY_SHARE * len(text)) and len(unread) <= 3
        if not (graded and (rare or _UNKNOWN_CODE.fullmatch(_key(value)))):
            codes = ", ".join(code[:20] for code in sorted(unread)[:12]) + ", ..." * (len(unread) > 12)
            raise InputError(
                f"{rows}. Agencies number severities differently; "
                f'give data.severity_map, with K, A, B, C, O or "unknown" for each code ({codes}).'
            )
    indices = pl.Series([classes.get(value) for value in counts], dtype=pl.Int8)
    return text.replace_strict(pl.Series(list(counts), dtype=pl.String), indices).cast(pl.Int8)


def _key(value: object) -> str:
    text = " ".join(str(value).casefold().split())
    return f"{float(text.replace(',', '.')):.15g}" if _NUMBER.fullmatch(text) else text


def _readings(value: str) -> set[int | None]:
    """The classes that a spelling names: one if it is clear, two if its letter contradicts its words."""
    if _NUMBER.fullmatch(value.strip()):
        return set()
    words = [word for word in re.findall(r"[^\W_]+", value.casefold()) if word not in ("crash", "injuries")]
    plain = " ".join(word for word in words if word not in ("injury", "injured"))
    if not plain:
        return {None} if not value.strip(" -–—.?") else set()
    if plain in _CLASS_OF:
        return {_CLASS_OF[plain]}
    for code, label in (plain.partition(" ")[::2], plain.rpartition(" ")[::-2]):
        if label in _CLASS_OF and (code.isdigit() or (len(code) == 1 and code in _CLASS_OF)):
            return {_CLASS_OF[label], _CLASS_OF.get(code, _CLASS_OF[label])}
    return set()


def _stated_classes(stated: Mapping[str, str]) -> dict[str, int | None]:
    classes: dict[str, int | None] = {}
    for value, meaning in stated.items():
        if len(found := _readings(str(meaning))) != 1:
            raise InputError(
                f'data.severity_map: "{value}" is mapped to "{meaning}". Use K, A, B, C, O, BC, KA or "unknown".'
            )
        if classes.setdefault(_key(value), next(iter(found))) not in found:
            raise InputError(f'data.severity_map: "{value}" is given twice with different meanings. Keep one.')
    return classes
