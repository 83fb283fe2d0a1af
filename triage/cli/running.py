"""`triage run` and `triage init`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import say
from triage.cli.options import (
    Assignments,
    Details,
    Encoding,
    Id,
    Json,
    NewFolder,
    Ray,
    Reading,
    Tables,
    Target,
    Text,
    config_overrides,
    one_or_several,
    takes_read,
)
from triage.shell import quoted

app = typer.Typer()


@app.command()
@takes_read
def run(
    config: Annotated[
        str | None, typer.Argument(help="A YAML file, or a shipped config: demo, ciss, sgo, cris.")
    ] = None,
    data: Tables = None,
    target: Target = None,
    text: Text = None,
    id_: Id = None,
    out: NewFolder = None,
    ray: Ray = None,
    assignments: Assignments = None,
    encoding: Encoding = None,
    reading: Reading = None,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Fit, calibrate and evaluate predictors, and seal the record. With no arguments, run the demo."""
    from triage import api
    from triage.cli.summary import summarise

    overrides = config_overrides(assignments, encoding, reading, target=target, narrative=text, id=id_)
    summarise(
        api.run(config, data=one_or_several(data), out=out, overrides=overrides, ray=ray, reuse=False), as_json, details
    )


@app.command()
@takes_read
def init(
    file: Annotated[list[str], typer.Argument(help="The tables, or their folder, zip or database.")],
    target: Target = None,
    text: Text = None,
    id_: Id = None,
    out: Annotated[
        Path | None, typer.Option(help="The config to write; by default the table's name with .yaml.")
    ] = None,
    assignments: Assignments = None,
    encoding: Encoding = None,
    reading: Reading = None,
) -> None:
    """Write a commented config with the roles inferred for a table."""
    from triage.runs.starter import write_starter

    overrides = config_overrides(assignments, encoding, reading, target=target, narrative=text, id=id_)
    path, notes = write_starter(file, out, overrides)
    for note in notes:
        say(note)
    say(f"Wrote {path}. Check the roles in it, then: triage run {quoted(path)}")
