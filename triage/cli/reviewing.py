"""`triage review`."""

import typer

app = typer.Typer()
