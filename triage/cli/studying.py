"""`triage study`."""

import typer

app = typer.Typer()
