"""`triage report` and `triage compare`."""

import typer

app = typer.Typer()
