"""`triage evaluate`."""

from typing import Annotated

import typer

from triage.cli.console import number, say, say_table, synthetic_mark, with_interval
from triage.cli.options import Assignments, Details, Encoding, Json, NewFolder, Reading, config_overrides, takes_read

app = typer.Typer()

_FIGURES = {"accuracy": "Acc.", "ka_recall": "KA recall", "cost": "Cost", "log_loss": "Log loss", "ece": "ECE"}


@app.command()
@takes_read
def evaluate(
    file: Annotated[str, typer.Argument(help="A table with record_id, truth, and p_LEVEL for each level.")],
    out: NewFolder = None,
    assignments: Assignments = None,
    encoding: Encoding = None,
    reading: Reading = None,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Evaluate another model's probabilities, as a run would.

    It calibrates them, decides and seals the record. The table may also have the columns part, weight, group and
    predictor, and any whose name starts with subgroup.
    """
    from triage import api
    from triage.cli.summary import summarise
    from triage.external import as_given

    run = api.evaluate(file, out=out, overrides=config_overrides(assignments, encoding, reading), reuse=False)
    given = as_given(run).to_dicts()
    if details and not as_json:
        say_table(
            f"The probabilities as given{synthetic_mark(run.plan.data.synthetic)}: "
            f"all {given[0]['records']:,} held-out records, most probable class",
            ["Predictor", "Macro-F1", *_FIGURES.values(), "Blank"],
            (
                [row["predictor"], with_interval(row, "macro_f1"), *(number(row[f]) for f in _FIGURES), row["failures"]]
                for row in given
            ),
        )
        say()
    summarise(run, as_json, details, as_given=given)
