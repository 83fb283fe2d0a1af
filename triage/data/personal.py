"""Columns that identify a person, or give their race or ethnicity. Neither kind is a predictor unless it is listed."""

import re

import polars as pl

from triage.data.given_names import GIVEN_NAMES
from triage.data.names import name_words

PERSONAL, RACE = "personal", "race or ethnicity"

_PERSON = (
    r"(?:driver|drvr|person|prsn|officer|ofcr|trooper|deputy|investigat(?:or|ing)|inv|owner|ownr|witness|passenger"
    r"|occupant|victim|patient|operator|insured|reviewer|supervisor|approver|pedestrian|party|employee|contact)"
)
_NUMBER = r"(?:id|identifier|number|num|nbr|no)"
_NAMES = re.compile(
    rf"\b(?:first|last|middle|mid|given|family|full|maiden|nick|fore|sur|f|l|{_PERSON}(?: s)?) ?names?\b|^name$"
    rf"|\b(?:officer|ofcr|trooper|deputy|investigator|reviewer|supervisor|witness|owner)(?: ?(?:{_NUMBER}|code))?$"
    r"|\b(?:reported|investigated|approved|entered|reviewed|completed|prepared|created) ?by\b|badge"
    r"|address|\baddr\b"
    rf"|\b(?:{_PERSON}|home|mailing|residence) ?(?:street|zip|post ?code|postal)"
    rf"|\b(?:licen[cs]e|lic|dl|cdl|permit|tag|rego|registration) ?{_NUMBER}\b"
    rf"|\b(?:policy|passport|file|citation|ticket|claim) ?{_NUMBER}\b"
    rf"|\b{_PERSON} ?licen[cs]e$"
    r"|\b(?:dl|dln|mrn|dob|ssn|vin|plate|birth|birthdate|birthday)\b(?! (?:state|class|type|status))"
    r"|master ?file|medical record|social security|national insurance|(?<!cell )(?<!mobile )phone\b(?! use)|e ?mail"
)
_RACE = re.compile(r"\brace\b|^(?:\w{0,6}_?)?race(?:name|cd|id|code)$|ethnic|hispanic|indigenous|aboriginal|\bracial")

_STREET = r"st|street|ave?|avenue|rd|road|dr|drive|ln|lane|blvd|boulevard|ct|court|way|pl|place|cir|ter|terrace|pkwy"
_VALUES = (
    rf"(?i)^\d{{1,6}}[a-z]? (?:[\w.'-]+ ){{1,4}}(?:{_STREET})\b[\w .,#'-]{{0,50}}$",
    r"^[\w.+-]+@[\w-]+\.[\w.]+$",
    r"^(?:\+?1[ -.]?)?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}$|^\d{3}-\d{2}-\d{4}$",
    r"(?i)^[a-hj-npr-z\d]{3}[a-hj-npr-z][a-hj-npr-z\d]{8}\d{5}$",  # A vehicle identification number.
    r"(?i)^(?:mrs?|ms|ofc|officer|sgt|cpl|trooper|tpr|deputy|constable)\.? \w",
    r"^\p{Lu}[\p{L}'-]+, \p{Lu}(?:\.|[\p{L}'-]{2,})(?: \p{Lu}\.?)?$",  # Roe, Jane
    r"^\p{Lu}\. ?\p{Lu}[\p{L}'-]+$",  # J. Roe
)
_NAME_SHAPE = r"^[\p{L}'.-]+(?:,? [\p{L}'.-]+){0,3}$"
_GIVEN_NAME = rf"(?i)\b(?:{'|'.join(GIVEN_NAMES)})\b"
_PLACE = rf"(?i)^(?:st|saint|san|santa|mt|mount|port|fort|lake)\b| (?:{_STREET}|hwy|highway|county|city|park|creek)\.?$"
# Colours and continents also describe vehicles, so a column needs a word that only describes people, or several.
_PEOPLES = (
    r"hispanic|latin[oax]\b|caucasian|african|american indian|native american|alaska|pacific (?:islander|peoples)"
    r"|hawaiian|aborigin|indigenous|torres strait|m[aā]ori|pasifika|racial|\braces\b|ethnic"
)
_RACE_WORDS = rf"{_PEOPLES}|\b(?:white|black|asian|indian|chinese|arab|middle eastern)\b"
_NO_ANSWER = r"^(?:other|unk|not\b|no\b|none|n/?a$|mixed|multi|european|refused|declined|missing|\W*$|\d+$)"
_RACE_LETTERS, _OTHER_RACE_LETTERS = {"w", "b", "h"}, {"a", "i", "m", "n", "o", "p", "u", "x"}
_FEW_VALUES = 10
_MOST = 0.6
_FEWEST_NAMES, _WITH_GIVEN_NAMES = 5, 0.25  # The list is short, but far fewer of a state's streets or towns hold one.


def personal_kind(column: pl.Series) -> str | None:
    """Why the column stays out, judging by its name and then by its values."""
    words = name_words(column.name)
    if _RACE.search(words):
        return RACE
    # Whether there was a phone, a plate or a witness identifies nobody.
    if _NAMES.search(words) and not _is_flag(column):
        return PERSONAL
    if column.dtype != pl.String:
        return None
    cells = column.drop_nulls().head(2000).str.strip_chars()
    values = cells.unique()
    if _are_races(values):
        return RACE
    if len(values) <= _FEW_VALUES:
        return None
    if _look_personal(values).sum() >= _MOST * len(values):
        return PERSONAL
    names = values.filter(_look_like_names(values))
    are_names = len(names) >= _FEWEST_NAMES and cells.is_in(names.implode()).sum() >= _WITH_GIVEN_NAMES * len(cells)
    return PERSONAL if are_names else None


def is_personal(name: str, values: pl.Series) -> bool:
    """Whether any of these few values of a column might identify someone, and so must not be quoted."""
    words = name_words(name)
    if _NAMES.search(words) or _RACE.search(words):
        return True
    return bool((_look_personal(values) | _look_like_names(values) | values.str.contains(f"(?i){_PEOPLES}")).any())


def _look_personal(values: pl.Series) -> pl.Series:
    return values.str.contains("|".join(f"(?:{form})" for form in _VALUES))


def _look_like_names(values: pl.Series) -> pl.Series:
    return values.str.contains(_NAME_SHAPE) & values.str.contains(_GIVEN_NAME) & ~values.str.contains(_PLACE)


def _are_races(values: pl.Series) -> bool:
    """Whether most answers are categories of race or ethnicity, or all are the letters that US police use for them."""
    answers = values.str.to_lowercase().unique()
    if set(answers) - _OTHER_RACE_LETTERS == _RACE_LETTERS:
        return True
    answers = answers.filter(answers.str.contains(_RACE_WORDS) | ~answers.str.contains(_NO_ANSWER))
    races = answers.filter(answers.str.contains(_RACE_WORDS))
    is_of_people = races.str.contains(_PEOPLES).any() or {"white", "black", "asian"} <= set(races)
    return is_of_people and len(races) >= _MOST * len(answers)


def _is_flag(column: pl.Series) -> bool:
    return bool(column.unique().cast(pl.String).str.contains(r"(?i)^([0-9yntfu]|yes|no|true|false|unk\w*)$").all())
