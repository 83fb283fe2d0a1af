"""What `triage review` prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from triage.cli.console import number, say, say_table, with_interval

if TYPE_CHECKING:
    from triage.review.queue import Recorded
    from triage.review.sheets import Sheet

MOST_LISTED = 20


def say_import(sheet: "Sheet", recorded: "Recorded") -> None:
    say(f"Recorded {recorded.added:,} grades; {recorded.unchanged:,} were there already, {sheet.blank:,} rows blank.")
    if sheet.unknown:
        say(f"Passed over {len(sheet.unknown):,} ids that are not in the queue.")
    for title, conflicts in [
        ("conflict with another person's answer, and were recorded for adjudication", recorded.disagreements),
        ("conflict with an earlier answer, and were NOT recorded", recorded.refused),
    ]:
        if conflicts:
            rows = [(each.record_id, each.given, each.earlier, each.by) for each in conflicts[:MOST_LISTED]]
            more = " (--json lists them all)" if len(conflicts) > MOST_LISTED else ""
            say_table(f"{len(conflicts):,} {title}{more}", ["Record", "In the file", "Earlier", "By"], rows)


def say_results(figures: dict[str, Any], written: list[Path]) -> None:
    sources, queue = figures["sources"], figures["queue"]
    if figures["synthetic"]:
        say("SYNTHETIC: these figures mean nothing for real crashes.")
    say(
        f"{figures['records']:,} records: {sources['model']:,} graded by the model, "
        f"{sources['reviewer']:,} by reviewers, {sources['adjudicated']:,} adjudicated "
        f"and {sources['open']:,} still open."
    )
    say(
        f"In the queue, {queue['open']:,} are unanswered, {queue['disputed']:,} disputed and "
        f'{figures["cannot_tell"]:,} settled as "cannot tell"; {queue["second"]:,} want a second reviewer.'
    )
    if figures["reviewers"]:
        _say_reviewers(figures)
    if system := figures.get("system"):
        _say_system(system)
    if service := figures.get("in_service"):
        _say_service(service)
    if rechecked := figures.get("recheck"):
        _say_recheck(rechecked)
    say(f"\nThe chain holds {figures['events']:,} events. Keep its head elsewhere: {figures['head']}")
    if written:
        say(f"Wrote {', '.join(map(str, written))}.")


def _say_reviewers(figures: dict[str, Any]) -> None:
    header = ["Reviewer", "Answers", "Cannot tell", "After suggestion", "Median seconds", "With truth", "Accuracy"]
    rows = [
        [
            name,
            *(f"{row[key]:,}" for key in ("answers", "cannot_tell", "after_suggestion")),
            with_interval(row, "median_seconds", ".1f"),
            f"{row['with_truth']:,}",
            with_interval(row, "accuracy"),
        ]
        for name, row in [*figures["reviewers"].items(), ("All", figures["all_reviewers"])]
    ]
    say_table("Reviewers, with 95% intervals", header, rows)
    if (pairs := figures["agreement"])["pairs"]:
        say(
            f"On {pairs['pairs']:,} records graded twice, agreement is {with_interval(pairs, 'agreement')} "
            f"and kappa {with_interval(pairs, 'kappa')}."
        )


def _say_system(system: dict[str, Any]) -> None:
    names = {"model": "Model alone", "model_and_people": "Model and people", "difference": "Difference"}
    say_table(
        f"Against the known severity of {system['records']:,} records, {system['ka_records']:,} of them KA",
        ["", "Accuracy", "Cost", "Missed KA"],
        [
            [names[key], *(with_interval(system[key], name) for name in ("accuracy", "cost", "missed_ka"))]
            for key in names
        ],
    )
    if system["open"]:
        say(
            f"{system['open']:,} open records count at their provisional decision ({system['ungraded']:,} have none). "
            f"If every KA among them were missed, missed KA would be {number(system['missed_ka_at_worst'])}."
        )


def _say_recheck(found: dict[str, Any]) -> None:
    say(
        f"\nPeople changed the codes of {found['suspects_wrong']:,} of the {found['suspects_read']:,} suspects that "
        f"they graded, and of {found['sampled_wrong']:,} of {found['sampled_read']:,} other records in the sample."
    )
    if number(found["error_rate"]) == "undefined":
        say("Too little of the queue has been read to estimate how many of all the codes are wrong.")
    else:
        say(f"Of all {found['records']:,} codes, they would change {with_interval(found, 'error_rate', '.1%')}.")


def _say_service(service: dict[str, Any]) -> None:
    def between(name: str, form: str = ",.0f") -> str:
        value, low, high = (number(service[name + end], form) for end in ("", "_low", "_high"))
        return f"between {low} and {high}" if value == "undefined" else with_interval(service, name, form)

    say(
        f"\nIn service: {service['sampled']:,} of {service['automatic']:,} automatic decisions were sampled. Reviewers "
        f"have reached {service['reached']:,}, of which {service['without_grade']:,} have no grade and count both ways."
    )
    if not service["reached"]:
        return
    say(
        f"  Reviewer-judged KA among {service['automatic_o_or_bc']:,} graded lower automatically: "
        f"{between('reviewer_judged_missed')}, from {service['judged_ka']:,} of {service['judged_o_or_bc']:,} judged"
    )
    say(f"  Reviewer-judged missed KA, as a share of all KA: {between('reviewer_judged_missed_ka', '.3f')}")
    if service["reached"] < service["sampled"]:
        say(f"  That count, with the rest of the sample also counted both ways: {between('whole_sample')}")
    if "corrected_missed" in service:
        say(f"  That count, corrected for ASSUMED reviewer errors: {between('corrected_missed')}")
