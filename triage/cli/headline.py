"""Prints what an operating point does, beside no model."""

from triage.cli.console import number, say, say_table
from triage.evaluation.headline import LINES, Headline


def say_headline(title: str, headline: Headline) -> None:
    sides = [headline.figures(counts) for counts in headline.sides.values()]
    rows = ([label, *(number(figures[name], form) for figures in sides)] for name, (label, form) in LINES.items())
    say_table(title, ["", "This run", "No model"], rows)
    say(headline.no_model_meaning)
