"""Whether a column's numbers are quantities or codes, and which of them stand for unknown."""

import re
from collections.abc import Mapping

import numpy as np

MOST_CODES = 40
"""Up to this many whole numbers are codes, unless the column's name says that they are a quantity."""
MOST_NUMBERED_LEVELS = 1000

_QUANTITY = (
    r"\b(age|speed|mph|kph|hour|year|count|cnt|total|vehicles|occupants|(number|num|no) of|width|length|aadt)\b"
    r"|^(speed|spd) ?lim|(yr|year|wt|weight|height|length|width|distance|capacity|minutes?)\b"
)
_COORDINATE = r"\b(lat|latitude|lon|long|lng|longitude?|easting|northing)\b|coord|\b[xy]$"
_CODE = (
    r"(type|class|make|model|county|district|authority|force|agency|city|town|municipality|precinct|beat|route"
    r"|event|factor|postcode|zipcode|fips|\bcd)\b"
)
# 99, 998, 9999, 888 and 99.9, as codebooks fill a field's width.
_HIGH_CODE = r"9+[4-9]|8{2,}|7{3,}|9+\.9*[89]"
# NHTSA's unknown coordinates, such as 77.7777 and 999.9999.
_REPEATED_DIGIT = r"([789])\1+\.\1{3,}\d*"
_LOW_CODE = r"-(\d|9+[7-9]|8+|7+)"


def is_coordinate(name: str) -> bool:
    return re.search(_COORDINATE, name) is not None


def names_quantity(name: str) -> bool:
    return re.search(_QUANTITY, name) is not None


def are_codes(name: str, counts: Mapping[float, int], *, labelled: bool = False) -> bool:
    """`counts` has the records of each number, and `name` is the column's words."""
    if names_quantity(name) or is_coordinate(name) or any(number % 1 for number in counts):
        return False
    if len(counts) < MOST_CODES or labelled or re.search(_CODE, name):
        return True
    return len(counts) <= MOST_NUMBERED_LEVELS and _is_jagged(counts)


def _is_jagged(counts: Mapping[float, int]) -> bool:
    """Neighbouring quantities are about equally common, but for rounding. Neighbouring codes are unrelated."""
    records = np.array([count for number, count in sorted(counts.items()) if number % 5])
    if len(records) < MOST_CODES / 2:
        return False
    fewer, more = np.minimum(records[:-1], records[1:]), np.maximum(records[:-1], records[1:])
    beyond_chance = more - fewer > 3 * np.sqrt(more + fewer)
    return bool(np.mean(beyond_chance & (more > 2 * fewer)) > 0.3)


def unknown_codes(name: str, counts: Mapping[float, int]) -> list[float]:
    """The numbers that plainly stand for unknown: those that look like such a code, and lie apart from the rest."""
    codes = [number for number in counts if number > 70 and re.fullmatch(_REPEATED_DIGIT, written(number))]
    rest = sorted(set(counts) - set(codes))
    codes += _low_codes(rest) + _high_codes(rest, counts)
    rest = sorted(set(counts) - set(codes) - {0})
    # A model year of 0 is as unknown as a latitude of 0.
    if 0 in counts and len(rest) >= MOST_CODES / 2 and (is_coordinate(name) or rest[0] > 10 * (rest[-1] - rest[0])):
        codes.append(0)
    return sorted(set(codes))


def written(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _low_codes(numbers: list[float]) -> list[float]:
    negative = [number for number in numbers if number < 0]
    rest = numbers[len(negative) :]
    if rest and len(negative) <= 3 and all(re.fullmatch(_LOW_CODE, written(number)) for number in negative):
        # -2, -1, 0, 1 and so on may be a signed quantity, such as a gradient.
        is_signed = len(negative) > 1 and negative[0] == -len(negative) and 0 in rest
        if not is_signed:
            return negative
    for number, following in zip(negative[:1], numbers[1:2], strict=False):
        if re.fullmatch(r"-99+", written(number)) and number < 1.5 * following:
            return [number]
    return []


def _high_codes(numbers: list[float], counts: Mapping[float, int]) -> list[float]:
    rest, suspects = list(numbers), []
    while rest and re.fullmatch(_HIGH_CODE, written(rest[-1])):
        suspects.append(rest.pop())
    if not rest:
        return []
    in_fives = all(number % 5 == 0 for number in rest if number >= 0) and len(rest) > 2
    usual = max(counts[number] for number in rest[-5:])

    def stands_apart(code: float) -> bool:
        return code > 1.5 * rest[-1] or counts[code] > 3 * usual + 10 or (in_fives and code % 5 != 0)

    return [code for code in suspects if stands_apart(code)]
