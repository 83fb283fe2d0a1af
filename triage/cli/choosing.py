"""`triage choose`."""

import typer

app = typer.Typer()
