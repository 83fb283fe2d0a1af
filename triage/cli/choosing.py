"""`triage choose`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from triage.cli.console import SYNTHETIC, nearby, number, say, say_json, say_table, with_interval
from triage.cli.options import Json, Minutes, ReviewerConfusion, RunFolder, parsed_confusion
from triage.shell import quoted

app = typer.Typer()

_FIGURES = {
    "workload": ("Sent to people", ".1%"),
    "cost": ("Cost of an automatic decision", ".3f"),
    "missed_ka": ("Missed, of all severe crashes", ".1%"),
    "ka_as_o": ("Given the mildest grade, of all severe", ".1%"),
    "false_ka": ("Falsely flagged, of all other crashes", ".1%"),
    "ka_precision": ("Flags that are right", ".1%"),
    "records": ("Records", ","),
    "ka_records": ("Severe records", ","),
    "assumed_hours_per_1000": ("ASSUMED hours of review for 1,000 records", ".1f"),
    "assumed_system_cost": ("ASSUMED cost, model and people", ".3f"),
    "assumed_system_missed_ka": ("ASSUMED severe crashes missed, model and people", ".1%"),
}


@app.command()
def choose(
    run: RunFolder,
    coverage: Annotated[float | None, typer.Option(help="The share to decide automatically, such as 0.8.")] = None,
    capacity: Annotated[int | None, typer.Option(help="How many reviews people can make for a batch.")] = None,
    people: Annotated[int | None, typer.Option(help="In place of --capacity: how many reviewers there are.")] = None,
    hours: Annotated[float | None, typer.Option(help="With --people and --minutes: each one's hours.")] = None,
    of: Annotated[int | None, typer.Option(help="With a capacity: how many records a batch holds.")] = None,
    twice: Annotated[float | None, typer.Option(help="With a capacity: the share of the queue graded twice.")] = None,
    sample: Annotated[int | None, typer.Option(help="With a capacity: the most records sampled at random.")] = None,
    penalty: Annotated[float | None, typer.Option(help="Flag more records as severe, to miss fewer.")] = None,
    max_missed_ka: Annotated[
        float | None, typer.Option(help="A cap on the share of severe crashes missed, such as 0.1.")
    ] = None,
    confidence: Annotated[float, typer.Option(help="How sure the cap or the capacity must be.")] = 0.95,
    minutes: Minutes = None,
    reviewer_confusion: ReviewerConfusion = None,
    out: Annotated[Path | None, typer.Option(help="Where to save the point; by default beside the run.")] = None,
    as_json: Json = False,
) -> None:
    """Choose how many crashes go to people, and see what is missed.

    The choice is called an operating point, and is saved for `triage score --point`.
    """
    from triage.cli.headline import say_headline
    from triage.evaluation.headline import Headline
    from triage.report.labels import meaning
    from triage.runs.run import Run

    saved = Run(run)
    point = saved.choose(
        coverage=coverage,
        capacity=capacity,
        people=people,
        hours=hours,
        of=of,
        twice=twice,
        sample=sample,
        penalty=penalty,
        max_missed_ka=max_missed_ka,
        confidence=confidence,
        minutes=minutes,
        reviewer_confusion=parsed_confusion(reviewer_confusion),
    )
    out = out or saved.folder.beside(f".point-{point.fingerprint}.json")
    point.save(out)
    if as_json:
        say_json(point.model_dump() | {"out": str(out)})
        return
    figures = point.figures
    if figures["synthetic"]:
        say(SYNTHETIC)
    say(f"Objective: {point.objective}")
    say(f"The policy {meaning(point.policy)}.")
    headline = Headline.of(figures["test"], figures["validation"], point.policy)
    severe = f"{headline.severe:,.0f} severe ({saved.scale.severe_name})"
    say_headline(f"Of {figures['test']['records']:,} test crashes, {severe}", headline)
    for caution in headline.cautions():
        say(f"Warning: {caution}")
    parts = [_with_workload(figures[part]) for part in ("validation", "test")]
    say_table(
        f"{figures['population']} Brackets hold 95% intervals.",
        ["", "Validation (chosen on)", "Test (untouched)"],
        (
            [label, *(with_interval(p, name, form) for p in parts)]
            for name, (label, form) in _FIGURES.items()
            if name in parts[0]
        ),
    )
    if queue := figures.get("capacity"):
        say(
            f"\nOf {queue['of']:,} records, expect {queue['deferred']:,} deferred, {queue['sampled']:,} sampled at "
            f"random and {queue['second_readings']:,} second readings. "
            f"Chance of overflow: {number(queue['overflow_chance'], '.1%')}."
        )
    if proof := figures.get("guarantee"):
        say(
            f"\nGuarantee: {proof['missed']:,} missed of {proof['ka_records']:,} severe records that nothing was "
            "fitted on. It bounds the long-run rate for new, independent records drawn like those, and counts a "
            "deferred crash as caught."
        )
    else:
        say("\nThese are estimates. For a guarantee, choose by --max-missed-ka.")
    say(f"Saved as {nearby(out)}.")
    if saved.has_models:
        say(f"Use it with: triage score {quoted(run)} FILE --out BATCH.csv --point {quoted(nearby(out))}")


def _with_workload(cells: dict[str, Any]) -> dict[str, Any]:
    ends = {"": "", "_low": "_high", "_high": "_low"}
    coverages = {end: cells[f"achieved_coverage{other}"] for end, other in ends.items()}
    return cells | {f"workload{end}": 1 - kept for end, kept in coverages.items() if kept is not None}
