"""What a severity's spelling means, as letters of the KABCO scale."""

import re

UNKNOWN = "U"
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?")
WORDS = {"K": "fatal", "A": "serious", "B": "minor", "C": "possible", "O": "no apparent"}

# Spellings are compared in lower case, without punctuation and without the words "injury" and "crash".
_SPELLINGS = {
    "K": "k|fatal|fatality|killed|dead|death",
    "A": "a|si|serious|suspected serious|severe|incapacitating|disabling",
    "KA": "ka|k a",
    "B": "b|suspected minor|moderate|non incapacitating|nonincapacitating|non incapacitating evident|"
    "nonincapacitating evident|non disabling|evident|visible|other visible",
    "C": "c|possible|pain|complaint of pain",
    "BC": "bc|b c|mi|minor",
    "O": "o|n|no|not|none|non|no apparent|no indication of|no reported|uninjured|pdo|property damage|"
    "property damage only|damage only",
    UNKNOWN: "u|unk|unknown|unknown if|severity unknown|unknown severity|no data|na|n a|nan|null|missing|blank|"
    "not reported|unreported|not stated|not known|not available|not applicable|not recorded|unspecified|"
    "undetermined|died prior to",
}
LETTERS = {spelling: letters for letters, spellings in _SPELLINGS.items() for spelling in spellings.split("|")}


def exact_key(value: object) -> str:
    """The same for `4`, `04` and `4.0`, and in any letter case."""
    text = " ".join(str(value).casefold().split())
    return f"{float(text.replace(',', '.')):.15g}" if NUMBER.fullmatch(text) else text


def plain_words(value: str) -> str:
    words = re.findall(r"[^\W_]+", value.casefold())
    return " ".join(word for word in words if word not in ("crash", "injuries", "injury", "injured"))


def letters_of(level: str) -> str:
    """The KABCO letters that a level's name stands for, if any: `OBC` is three, and `fatal` is K."""
    return level if set(level) <= WORDS.keys() else LETTERS.get(plain_words(level), "")
