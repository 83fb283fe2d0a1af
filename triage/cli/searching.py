"""`triage cohort`."""

import typer

app = typer.Typer()
