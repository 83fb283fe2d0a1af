"""Columns that identify a person, or give their race or ethnicity. Neither kind is a predictor unless it is listed."""

import re

import polars as pl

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
_FEW_VALUES = 10
_MOST = 0.6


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
    values = column.drop_nulls().head(2000).unique().str.strip_chars()
    return PERSONAL if len(values) > _FEW_VALUES and _look_personal(values).sum() >= _MOST * len(values) else None


def is_personal(name: str, values: pl.Series) -> bool:
    """Whether any of these few values of a column might identify someone, and so must not be quoted."""
    words = name_words(name)
    return bool(_NAMES.search(words) or _RACE.search(words) or _look_personal(values).any())


def _look_personal(values: pl.Series) -> pl.Series:
    return values.str.contains("|".join(f"(?:{form})" for form in _VALUES))


def _is_flag(column: pl.Series) -> bool:
    return bool(column.unique().cast(pl.String).str.contains(r"(?i)^([0-9yntfu]|yes|no|true|false|unk\w*)$").all())
