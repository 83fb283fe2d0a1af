"""`triage count`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triage.cli.console import say, say_json, say_table
from triage.cli.options import Json

if TYPE_CHECKING:
    from triage.counting.counts import Counts
    from triage.counting.precision import ReviewsNeeded

app = typer.Typer()
Batches = Annotated[list[Path], typer.Argument(metavar="BATCH...", help="Files that `triage score` wrote.")]
MovedRuns = Annotated[list[Path] | None, typer.Option("--run", help="A run that has moved. May be repeated.")]
MovedFiles = Annotated[
    list[str] | None,
    typer.Option("--data", help="A scored file that has moved, or a scored database's address. May be repeated."),
]


@app.command()
def count(
    batches: Batches,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Count within this column of the input. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The .csv, .xlsx or .parquet file to write.")] = None,
    precision: Annotated[
        float, typer.Option(help="Say how many more reviews give the severe count within this share of itself.")
    ] = 0.1,
    run: MovedRuns = None,
    data: MovedFiles = None,
    as_json: Json = False,
) -> None:
    """Estimate how many crashes there are at each level.

    Each estimate has a 95% interval. Adding up grades does not give a count.
    """
    from triage.counting import counts
    from triage.counting.batches import open_batches
    from triage.data.writer import check_suffix, write_table
    from triage.scoring.batch import refuse_overwriting_batches

    if out:
        check_suffix(out)
        refuse_overwriting_batches(out, open_batches(batches))
    found = counts.count(*batches, by=by or (), precision=precision, run=run or (), data=data or ())
    if out:
        write_table(found.table, out)
    if as_json:
        say_json(asdict(found) | {"table": found.table.to_dicts(), "overall": found.overall.to_dicts()})
        return
    _describe(found, show_groups=bool(by) and not out)
    if found.needed:
        _say_needed(found.needed, precision, found.severe["level"])
    if out:
        say(f"Wrote {out}.")


def _describe(found: "Counts", show_groups: bool) -> None:
    from triage.counting.counts import BASIS_MEANS

    if found.synthetic:
        say("SYNTHETIC: these counts mean nothing for real crashes.")
    if show_groups:
        say_table(
            "By group", found.table.columns, [["" if c is None else c for c in row] for row in found.table.rows()]
        )
    levels = found.overall.to_dicts()
    if found.severe not in levels:
        levels.append(found.severe)
    rows = [(row["level"], f"{row['estimate']:,.0f}", f"{row['low']:,} to {row['high']:,}") for row in levels]
    title = f"{found.records:,} crashes, of which people have read {found.reviewed:,}"
    say_table(title, ["Level", "Estimate", "95% interval"], rows)
    say(f"\n{BASIS_MEANS[found.severe['basis']]}")
    if found.unsettled:
        say(f'{found.unsettled:,} are disputed or marked "cannot tell", which widens the intervals. Adjudicate them.')


def _say_needed(needed: "ReviewsNeeded", precision: float, level: str) -> None:
    aim = f"{level} within {100 * precision:g}% (about {needed.margin:,.0f} crashes either way)"
    if not needed.reviews:
        say(f"No more records need reading for {aim}.")
    elif needed.sample_share is None:
        say(f"For {aim}, read about {needed.reviews:,} more of the {needed.waiting:,} records that are waiting.")
    else:
        say(
            f"For {aim}, about {needed.reviews:,} more reviews are needed, and only {needed.waiting:,} are queued. "
            f"That takes a sample of {needed.sample_share:.0%} of the automatic decisions. When a queue is made, "
            "give --sample that many records."
        )
