"""Names that agencies give to outcomes, and to the few causes that are strong enough to pass for one."""

import re

# Patterns read a name as lower-case words with single spaces. Long stems need no boundary: NUMINJURED has none.
_STEM = "(?:tot|total|num|no|n|max|crash|acc|veh|per|pers|person|any|is)?"
_END = "(?:s|cnt|count|cd|code|id|fl|flag|ind|lvl|level|num|tot|total)?"
_BARE_WEIGHT = "(?:weights?|wgt|wt)"
_OUTCOMES = {
    "injuries": rf"injur|injry|casualt|incapac|nonincap|wounded|\bhurt\b|unhurt|unharmed|\binj(?!ect|unct)"
    rf"|inj(?:sev|y|d)?{_END}\b|\b(?:tot|total|num|no of|number of) cas\b|complaint of pain",
    "deaths": rf"fatal|death|(?<!s)killed|deceased|surviv|mortalit|coroner|autops"
    rf"|\b{_STEM}(?:dead|died|doa){_END}\b|(?<!s)kill{_END}\b|(?:fetal|\b)mort\b|\b(?:num|tot|total) fats?\b",
    "severity": rf"severit|kabc|\b{_STEM}(?:sev|svrty|severe|ksi|pdo|[mcv]?ais|[ncv]?iss){_END}\b|property damage only"
    r"|\b(?:count|cnt|num|total) (?:k|ka)\b|\b(?:k|ka) (?:count|cnt|crash|flag)\b|^(?:crash |patient )?outcome$",
    "medical care": r"hospital(?!ity)|treatment|ambulance|paramedic|airlift|medevac|transported|trauma"
    r"|\b(?:emt|[cv]?treat|treated|icu|glasgow|triage|systolic|diastolic)\b|\bems|\bhosp(?!itality)|gcs"
    r"|\btaken (?:to|by)\b|length of stay|work ?days|days (?:lost|off work)|extricat"
    r"|\bmed(?:ical)? ?(?:trans|facil|care|aid)|\btransport (?:to|by|flag|ind)\b|^transport$",
    "a test for drink or drugs, which mostly the injured and the dead are given": r"toxicolog"
    r"|\b(?:alc|alcohol|bac|drug|drg) ?(?:test|result|specimen)|^(?:alc|drg)inv$",
    "whether an officer came, which follows from the injuries": r"(?:officer|police) attend|attend\w* (?:the )?scene",
    "a survey weight, and surveys sample severe crashes more often": rf"^{_BARE_WEIGHT}$"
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
_CAUSES = re.compile(
    r"pedestr|\bpeds?\b|cycl|bike|\bbic|moped|scooter|\brider|non ?motor|not a motor|on foot|\bvru\b|vulnerable"
    r"|eject|thrown|belt|restraint|helmet|air ?bag|roll ?over|overturn|alcohol|drug|head on"
)


def named_outcome(column: str) -> str | None:
    """The outcome that a column's name speaks of, in snake, camel, spaced or run-together spelling."""
    words = _HARMLESS.sub("|", name_words(column))
    return next((outcome for outcome, pattern in _OUTCOMES.items() if re.search(pattern, words)), None)


def names_a_cause(name: str) -> bool:
    """Whether a column's name, or one of its values, speaks of a strong cause of injury and of no outcome."""
    return _CAUSES.search(name_words(name)) is not None and named_outcome(name) is None


def lists_casualties(table: str) -> bool:
    """Whether a table's name says that its rows are the people who were hurt."""
    return (
        re.search(r"(casualty|casualties|injury|injuries|injured|fatalities|patients?)$", name_words(table)) is not None
    )


def is_bare_weight(column: str) -> bool:
    """Whether the name leaves open what is weighed."""
    return re.fullmatch(_BARE_WEIGHT, name_words(column)) is not None


def name_words(name: str) -> str:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", parted.lower()))
