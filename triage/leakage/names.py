"""Column names that agencies give to outcomes."""

import re

# Patterns read a name as lower-case words with single spaces. Long stems need no boundary: NUMINJURED has none.
_STEM = "(?:tot|total|num|no|n|max|crash|acc|veh|per|pers|person|any|is)?"
_END = "(?:s|cnt|count|cd|code|id|fl|flag|ind|lvl|level|num|tot|total)?"
_OUTCOMES = {
    "injuries": rf"injur|injry|casualt|incapac|nonincap|wounded|\bhurt\b|\b{_STEM}inj(?:sev|y|d)?{_END}\b",
    "deaths": rf"fatal|death|(?<!s)killed|deceased|surviv|mortalit|coroner|autops"
    rf"|\b{_STEM}(?:dead|died|kill|doa){_END}\b|\b(?:num|tot|total) fats?\b",
    "severity": rf"severit|kabc|\b{_STEM}(?:sev|svrty|severe|ksi|pdo|m?ais|n?iss){_END}\b|property damage only"
    r"|\b(?:count|cnt|num|total) (?:k|ka)\b|\b(?:k|ka) (?:count|cnt|crash|flag)\b|^(?:crash |patient )?outcome$",
    "medical care": r"hospital(?!ity)|treatment|ambulance|paramedic|airlift|medevac|transported|trauma"
    r"|\b(?:ems|emt|hosp|treated|icu)\b|\bems(?:trans|arr|not|run|agen)|\btaken (?:to|by)\b"
    r"|\bmed(?:ical)? ?(?:trans|facil|care|aid)|\btransport (?:to|by|flag|ind)\b|^transport$",
    "a survey weight, and surveys sample severe crashes more often": r"^(?:weights?|wgt|wt)$"
    r"|\b(?:sampl\w*|samp|survey|svy|case|crash|record|national|nat|psu|ratio|rat|final|design|inflation|expansion"
    r"|replicate|jk) ?(?:weight|wgt|wt)s?\b|\b(?:inflation|expansion) factor",
    "a cost, which is worked out from the injuries": rf"\b(?:{_STEM}|comp|comprehensive|economic|societal)costs?\b"
    r"|\beconomic loss|\bepdo\b",
}
_HARMLESS = re.compile(
    r"dead ?(?:end|animal|battery|load)|(?:nearest|distance(?: to| from)?) (?:hospital|trauma|ems)"
    r"|hospital (?:zone|distance)"
    r"|(?:road|roadway|surface|pavement|median|shoulder|curb|edge|end|ice|winter|safety|turn|crossing|intersection"
    r"|junction) ?treatment"
    r"|(?:damage|dmg|deformation|weather|storm|curve|grade|congestion) ?(?:severity|sev)|severe weather"
    r"|severity of (?:vehicle )?damage|(?:damage|repair|vehicle|toll|fuel) costs?"
)


def named_outcome(column: str) -> str | None:
    """The outcome that a column's name speaks of, in snake, camel, spaced or run-together spelling."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", column)
    words = _HARMLESS.sub("|", " ".join(re.findall(r"[^\W\d_]+", parted.lower())))
    return next((outcome for outcome, pattern in _OUTCOMES.items() if re.search(pattern, words)), None)
