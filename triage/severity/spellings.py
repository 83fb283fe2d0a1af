"""What a severity's spelling means, as letters of the KABCO scale."""

import re
from collections.abc import Collection

UNKNOWN = "U"
KABCO = "KABCO"
INJURED = "ABC"
NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d*)?")
WORDS = {"K": "fatal", "A": "serious", "B": "minor", "C": "possible", "O": "no apparent"}

# Spellings are compared in lower case, without punctuation and without these words.
_FILLERS = ("crash", "accident", "collision", "injuries", "injury", "injured", "type", "class", "level")
_SPELLINGS = {
    "K": "k|fatal|fatality|fatalities|fatally|killed|dead|death|deceased|fatal within 30 days",
    "A": "a|si|serious|seriously|suspected serious|serious suspected|severe|severely|incapacitating|incapacitated|"
    "incap|disabling|suspected major|hospitalisation|hospitalization|hospitalised|hospitalized|admitted to hospital|"
    "very serious|moderately serious|less serious",
    "KA": "ka|k a|ksi|fsi|killed or seriously|fatal or serious|fatal and serious|serious or fatal",
    "B": "b|suspected minor|minor suspected|moderate|non incapacitating|nonincapacitating|non incap|"
    "non incapacitating evident|nonincapacitating evident|non disabling|nondisabling|evident|visible|other visible|"
    "visible but not disabling|visible minor|minor visible",
    "C": "c|possible|pain|complaint of pain|complaint of|complaint|claimed|possible unknown|reported not evident|"
    "possible but not visible|no visible but complaint of pain|non evident",
    "BC": "bc|b c|mi|minor|slight|slightly|minimal|minor other|non serious|medical treatment|medically treated|"
    "first aid|treated at hospital",
    "O": "o|n|no|not|none|non|no apparent|no indication of|no reported|uninjured|noninjury|unhurt|pdo|property damage|"
    "property damage only|damage only|property only|non casualty|no casualty|towaway|tow away",
    UNKNOWN: "u|unk|unknown|unknown if|severity unknown|unknown severity|no data|na|n a|nan|null|missing|blank|"
    "not reported|unreported|not stated|not known|not available|not applicable|not recorded|unspecified|"
    "undetermined|died prior to|no person involved|reported as unknown|data missing or out of range",
}
LETTERS = {spelling: letters for letters, spellings in _SPELLINGS.items() for spelling in spellings.split("|")}
_DAMAGE_ONLY = r"(pdo|property damage( only)?) (major|minor|(over|under|above|below) [\d ]+)"
# These could mean other things, and are read only in a column that also holds the spellings after them.
_IN_COMPANY = {
    "f": ("K", {"s", "m"}),
    "s": ("A", {"f", "m"}),
    "m": ("BC", {"s", "f"}),
    "hospital": ("A", {"medical"}),
    "medical": ("BC", {"hospital"}),
    "major": ("A", {"fatal"}),
}


def exact_key(value: object) -> str:
    """The same for `4`, `04` and `4.0`, and in any letter case."""
    text = " ".join(str(value).casefold().split())
    return f"{float(text.replace(',', '.')):.15g}" if NUMBER.fullmatch(text) else text


def plain_words(value: str) -> str:
    return " ".join(word for word in re.findall(r"[^\W_]+", value.casefold()) if word not in _FILLERS)


def letters_of(level: str) -> str:
    """The KABCO letters that a level's name stands for, if any: `OBC` is three, and `fatal` is K."""
    return level if set(level) <= WORDS.keys() else LETTERS.get(plain_words(level), "")


def letters_in(value: str, company: Collection[str] = ()) -> set[str]:
    """The letters that a value could mean, or {UNKNOWN}; none if it cannot be read.

    A code may stand before or after the words. Where a value has parts, as `K - Fatal` does, they must agree.
    `company` is the plain words of the column's other values.
    """
    if letters := _phrase_letters(value, company):
        return letters
    parts = [part for part in re.split(r"[/(),:;=]|\s[-–—]\s", value) if re.search(r"[^\W\d]", part)]
    meanings = [_phrase_letters(part, company) for part in parts]
    return set.intersection(*meanings) if meanings else set()


def without_code(words: str) -> list[tuple[str, str]]:
    """Each way to take plain words as a code and a label."""
    (first, _, after), (before, _, last) = words.partition(" "), words.rpartition(" ")
    ways = [(first, after), (last, before)]
    return [(code, label) for code, label in ways if code.isdigit() or (len(code) == 1 and code in LETTERS)]


def _phrase_letters(phrase: str, company: Collection[str]) -> set[str]:
    if phrase and (phrase in KABCO or phrase in KABCO[::-1]):
        return set(phrase)
    words, names_injury = plain_words(phrase), "injur" in phrase.casefold()
    if letters := _word_letters(words, names_injury, company):
        return letters
    for code, label in without_code(words):
        # In "Injury 2", the number is the severity.
        if (label or not re.search(r"\d\W*$", phrase)) and (letters := _word_letters(label, names_injury, company)):
            return letters if code.isdigit() else letters & set(LETTERS[code])
    return set()


def _word_letters(words: str, names_injury: bool, company: Collection[str]) -> set[str]:
    if words in LETTERS:
        return set(LETTERS[words])
    if re.fullmatch(_DAMAGE_ONLY, words):
        return {"O"}
    if names_injury and words in ("", "non fatal", "nonfatal", "personal", "only"):
        return set(INJURED)
    if names_injury and words == "major":
        return {"A"}
    if names_injury and words == "other" and "serious" in company:
        return {"B", "C"}
    letters, companions = _IN_COMPANY.get(words, ("", set()))
    return set(letters) if companions.issubset(company) else set()
