"""What each figure and policy is called, and how it is written."""

from dataclasses import replace

from triage.config import Review
from triage.decision.policies import Policy
from triage.evaluation.bootstrap import LEVEL
from triage.report.page import Column
from triage.severity import Scale

PUBLISHED = "published"
POLICIES = {
    PUBLISHED: "Published rule",
    "confidence": "Confidence",
    "confidence_ranked": "Confidence, ranked on test",
    "expected_cost": "Expected cost",
    "cautious": "Cautious",
}

_COLUMNS = {
    column.key: column
    for column in [
        Column("predictor", "Predictor"),
        Column("series", "Grades from"),
        Column("setting", "Setting"),
        Column("policy", "Policy"),
        Column("records", "Records"),
        Column("ka_records", "KA records"),
        Column("failures", "No answer"),
        Column("penalty", "Penalty", "g"),
        Column("coverage", "Coverage", ".0%"),
        Column("achieved_coverage", "Achieved coverage", ".1%"),
        Column("missed_ka", "Missed KA", ".1%"),
        Column("ka_as_o", "KA graded mildest", ".1%"),
        Column("deferred_ka", "Deferred KA", ".1%"),
        Column("false_ka", "False KA flags", ".1%"),
        Column("flagged", "Flagged KA", ".1%"),
        Column("graded_too_high", "Graded too high", ".1%"),
        Column("accuracy", "Accuracy", ".3f"),
        Column("macro_f1", "Macro-F1", ".3f"),
        Column("ka_precision", "KA precision", ".3f"),
        Column("ka_recall", "KA recall", ".3f"),
        Column("cost", "Cost", ".3f"),
        Column("log_loss", "Log loss", ".3f"),
        Column("brier", "Brier", ".3f"),
        Column("ece", "ECE", ".3f"),
        Column("confidence_right", "Confidence when right", ".3f"),
        Column("confidence_wrong", "Confidence when wrong", ".3f"),
        Column("assumed_hours_per_1000", "Hours per 1,000 (assumed)", ".1f"),
        Column("assumed_system_cost", "System cost (assumed)", ".3f"),
        Column("assumed_system_missed_ka", "System missed KA (assumed)", ".1%"),
    ]
}


def meaning(policy: Policy) -> str:
    """What a policy does, as the end of a sentence."""
    if policy.name == "confidence":
        return "takes the most probable grade and defers the least confident crashes"
    if policy.flag_from is not None:
        return (
            f"takes the grade of least expected cost, or severe where its chance is {policy.flag_from:.0%} or more, "
            "and sends people the crashes likeliest to be severe among the rest"
        )
    penalty = ", with an extra penalty on missing a severe crash," if policy.penalty else ""
    return f"takes the grade of least expected cost{penalty} and defers the crashes where that cost is highest"


def column(name: str, suffix: str = "", label: str = "{}") -> Column:
    """The column NAME + suffix, written as NAME is."""
    plain = _COLUMNS[name]
    return replace(plain, key=name + suffix, label=label.format(plain.label))


def columns(*names: str) -> list[Column]:
    return [_COLUMNS[name] for name in names]


def difference(name: str, suffix: str, label: str = "Δ {}") -> Column:
    return replace(column(name, suffix, label), form=f"+z{_COLUMNS[name].form}")


def reviewer_options(review: Review) -> str:
    """The assumptions about reviewers, as the end of a command."""
    options = f" --minutes {review.minutes:g}" if review.minutes else ""
    if review.confusion:
        rows = ",".join(f"[{','.join(f'{share:g}' for share in shares)}]" for shares in review.confusion)
        options += f' --reviewer-confusion "[{rows}]"'
    return options


def against_chance(low: float | None, high: float | None, p_value: float | None) -> str:
    """What the interval of a paired difference says of chance, with the exact test where one applies."""
    if low is None or high is None:
        return "a difference that cannot be weighed against chance, as it has no interval"
    is_clear = not low <= 0 <= high and (p_value is None or p_value < 1 - LEVEL)
    verdict = "a difference beyond chance" if is_clear else "a difference that chance could explain"
    return verdict if p_value is None else f"{verdict} (McNemar's exact test, p = {p_value:.2g})"


def scale_key(scale: Scale) -> str:
    severe = " or ".join(scale.levels[scale.severe :])
    called = "Severe" if severe == "KA" else "Severe, or KA in the name of a figure,"
    return f"Crashes are graded {scale.describe()}. {called} means {severe}."
