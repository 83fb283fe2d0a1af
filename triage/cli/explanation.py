"""Prints one record's path from input to decision."""

from collections.abc import Iterable
from textwrap import indent

from triage.checks.explain import DecisionTrace, Explanation, Input, Opinion
from triage.cli.console import number, say, say_table, synthetic_mark
from triage.config.plan import Plan
from triage.leakage.control import Match
from triage.report.labels import meaning


def say_explanation(found: Explanation, plan: Plan) -> None:
    outcome, levels = found.outcome, found.outcome.policy.scale.levels
    provisional = f" (provisionally {outcome.decision})" if outcome.decision else ""
    verdict = f"goes to a person{provisional}" if outcome.deferred else f"is graded {outcome.decision}"
    say(f"Record {found.record_id}{synthetic_mark(found.synthetic)} {verdict}.")
    if found.held_by_guard:
        say(f"In `triage score`, a guard holds it for a person ({found.held_by_guard}).")
    say(f"Recorded severity: {found.truth or 'unknown'}. Part: {found.part}. Setting: {found.setting}.")
    for note in found.notes:
        say(note)
    if found.input:
        _say_input(found.input, plan)
    say_table(
        f"Logits and calibrated probabilities ({', '.join(levels)})",
        ["predictor", "logits", "temperature", "bias", "probabilities"],
        map(_calibration_row, found.opinions),
    )
    for opinion in found.opinions:
        _say_evidence(opinion, levels)
    if found.exchanges:
        say(f"\nPrompts and responses: {len(found.exchanges)}; --json shows them.")
    _say_outcome(outcome)


def _say_input(given: Input, plan: Plan) -> None:
    # A detail table gives hundreds of counts, and nearly all are 0 for any one crash.
    counts = {name for name, summary in plan.summaries.items() if summary.statistic in ("count", "other", "blank")}
    shown = {name: value for name, value in given.fields.items() if name not in counts or value != 0}
    if shown:
        values = ((name, _field_value(value, given.labels.get(name))) for name, value in shown.items())
        say_table("Fields", ["field", "value"], values)
    if zeros := len(given.fields) - len(shown):
        say(f"Counts of 0 that are not shown: {zeros:,}. --json lists every field.")
    if given.unused:
        say(f"Not used: {', '.join(given.unused)}.")
    say(f"\nNarrative\n{indent(given.narrative or '(none)', '  ')}")
    say("\nKept from the models" if given.hidden else "\nNothing was masked or removed.")
    for span in given.hidden:
        causes = ", ".join(dict.fromkeys(map(_cause, span.matches)))
        say(f'  {span.action} "{span.text}", for {causes}')
    if given.hidden:
        say(f"\nAs the models read it\n{indent(given.controlled or '(nothing is left)', '  ')}")


def _field_value(value: object, label: str | None) -> str:
    if value is None:
        return "(missing)"
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return f"{label} ({text})" if label else text


def _cause(match: Match) -> str:
    if match.origin == "reader":
        return f"a clause that tells of {match.term}"
    return f'the {match.origin} term "{match.term}"'


def _calibration_row(opinion: Opinion) -> list[str]:
    columns = (opinion.logits, opinion.calibrator.temperature, opinion.calibrator.bias)
    return [opinion.predictor, *map(_by_level, columns), opinion.failure or _by_level(opinion.probabilities, "5.3f")]


def _say_evidence(opinion: Opinion, levels: Iterable[str]) -> None:
    if opinion.evidence:
        rows = ([found.feature, *(number(effect, "+.2f") for effect in found.effect)] for found in opinion.evidence)
        say_table(f"Strongest evidence for {opinion.predictor}, as changes in its logits", ["", *levels], rows)
    if opinion.members:
        say(f"\n{opinion.predictor} draws on {', '.join(opinion.members)}.")


def _say_outcome(outcome: DecisionTrace) -> None:
    policy = outcome.policy
    penalty = f", with {policy.penalty:g} added to the cost of a missed KA" if policy.penalty else ""
    say_table(
        f"Decision from {outcome.predictor}, by the {policy.name} policy{penalty}",
        ["if graded", "expected cost", "as the policy weighs it"],
        zip(policy.scale.levels, map(number, outcome.expected_costs), map(number, outcome.risks), strict=True),
    )
    if outcome.risk is not None:
        side = "above" if outcome.risk > policy.threshold else "within"
        say(
            f"The policy {meaning(policy)}. It gives {outcome.decision}, with a risk of {outcome.risk:.4f}, which is "
            f"{side} the threshold of {policy.threshold:.4f} for {outcome.coverage:.0%} coverage."
        )
    say(f"Deferred: {outcome.reason}." if outcome.deferred else f"Graded {outcome.decision} automatically.")


def _by_level(values: Iterable[float], form: str = "5.2f") -> str:
    return " ".join(number(value, form) for value in values)
