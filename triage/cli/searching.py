"""`triage cohort` and `triage confirmed`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from triage.cli.console import say, say_json, say_table
from triage.cli.options import Encoding, Json, Ray, Reading, read_options, takes_read
from triage.shell import quoted

if TYPE_CHECKING:
    from triage.cohort import Cohort

app = typer.Typer()
Table = Annotated[Path, typer.Option(help="The .csv, .tsv, .parquet or .xlsx file to write.")]


@app.command()
@takes_read
def cohort(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="The records: tables, or their folder, zip or database.")
    ],
    terms: Annotated[str, typer.Option(metavar="LIST", help="A file of terms, one a line, or the shipped `dementia`.")],
    out: Table,
    text: Annotated[list[str] | None, typer.Option(help="A column to search; by default the narrative.")] = None,
    ray: Ray = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Find the records whose narratives hold any of a list of terms."""
    from triage.cohort import find_cohort

    _describe(find_cohort(files, terms, out, text=text or (), read=read_options(encoding, reading), ray=ray), as_json)


@app.command()
def confirmed(
    hits: Annotated[Path, typer.Argument(help="A file from `triage cohort`, whose hits have been reviewed.")],
    out: Table,
    as_json: Json = False,
) -> None:
    """Keep the hits of a cohort that reviewers confirmed.

    The file that it writes is ready for `triage run`.
    """
    from triage.cohort import write_confirmed

    _describe(write_confirmed(hits, out), as_json)


def _describe(found: "Cohort", as_json: bool) -> None:
    funnel = found.funnel
    if as_json:
        say_json({"out": str(found.path), "digest": found.folder.digest} | funnel.model_dump())
        return
    for file in funnel.files:
        say(f"{file.name}: {file.hits:,} hits in {file.records:,} records, searching {', '.join(file.columns)}.")
    steps = [
        ("Read", funnel.records),
        ("With a narrative", funnel.with_narrative),
        ("Holding a term", funnel.hits),
        ("  marked as negated", funnel.negated),
        ("  marked as someone else's", funnel.other_person),
    ]
    if answers := funnel.confirmation:
        steps += [("Rejected", answers.no), ("Could not tell", answers.cannot_tell), ("Confirmed", answers.yes)]
    say_table("Funnel", ["Step", "Records"], [(step, f"{count:,}") for step, count in steps])
    if yields := [(term.term, f"{term.records:,}", f"{term.only:,}") for term in funnel.terms if term.records]:
        say_table("Yield", ["Term", "Records", "By no other term"], yields[:25])
    say(f"\nWrote {answers.yes if answers else funnel.hits:,} records to {found.path}.")
    if funnel.hits and not answers:
        hits = quoted(found.path)
        say(f"To confirm them: triage review serve {hits}, then triage confirmed {hits} --out FILE")
