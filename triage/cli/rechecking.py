"""`triage recheck`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import say, say_json
from triage.cli.options import (
    Assignments,
    Encoding,
    Id,
    Json,
    Reading,
    Tables,
    Target,
    Text,
    config_overrides,
    one_or_several,
    takes_read,
)
from triage.errors import InputError
from triage.shell import quoted

app = typer.Typer()


@app.command()
@takes_read
def recheck(
    out: Annotated[Path, typer.Option(help="The .csv, .xlsx or .parquet file to write.")],
    config: Annotated[str | None, typer.Argument(help="A YAML file or a shipped config, as for `run`.")] = None,
    data: Tables = None,
    target: Target = None,
    text: Text = None,
    id_: Id = None,
    suspects: Annotated[
        int | None, typer.Option(min=0, help="How many to queue for review; usually 5%, from 30 to 2,000.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=0, help="How many others to queue at random; usually as many.")
    ] = None,
    assignments: Assignments = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Find the coded severities that look wrong.

    It ranks the records by doubt, and queues the most doubtful for review.
    """
    from triage.config.loading import load_config
    from triage.rechecking.queueing import write_suspects

    stated = load_config(
        config, config_overrides(assignments, encoding, reading, target=target, narrative=text, id=id_)
    )
    if not (sources := one_or_several(data) or stated.data.path):
        raise InputError("There is no table to read. Name one with --data or data.path.")
    ranking = write_suspects(stated, sources, out, suspects, sample)
    coded, column = len(ranking.records), ranking.plan.data.target
    if as_json:
        say_json(
            {"out": out, "records": coded, "uncoded": ranking.uncoded, "target": column, "sources": ranking.sources}
        )
        return
    say(f"Ranked the {coded:,} codes in {column} into {out}, the most doubtful first.")
    if ranking.uncoded:
        say(f"{ranking.uncoded:,} records have no code, and are left out.")
    say(f"Each was checked against {', '.join(['the codes of similar records', *ranking.sources])}.")
    likely_wrong = (ranking.records["wrong"] > 0.5).sum()
    say(f"Codes that are more likely wrong than right: {likely_wrong:,}.")
    say(f"To have people read the suspects: triage review serve {quoted(out)}")
