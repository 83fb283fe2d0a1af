"""`triage study`."""

from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import nearby, say, say_json
from triage.cli.options import Assignments, Encoding, Json, NewFolder, config_overrides

app = typer.Typer()


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="surveillance, misreporting, factors or carriers.")],
    config: Annotated[str | None, typer.Argument(help="A YAML file, or a config shipped for this study.")] = None,
    data: Annotated[Path | None, typer.Option(help="The table to study.")] = None,
    out: NewFolder = None,
    assignments: Assignments = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Answer a neighbouring question, and seal the record. With only a name, run that study's demo."""
    from triage.studies import Waiting, run_study

    overrides = config_overrides(assignments, encoding, None)
    try:
        done = run_study(name, config, data=data, out=out, overrides=overrides)
    except Waiting as waiting:
        queues = [{"queue": path, "unanswered": count} for path, count in waiting.unanswered.items()]
        if as_json:
            say_json({"study": name, "status": "waiting", "queues": queues})
        else:
            say(f"The study is not finished.\n{waiting}")
        return
    if as_json:
        about = {"study": name, "status": "finished", "run": done.path, "digest": done.digest}
        figures = {figure: numbers._asdict() for figure, numbers in done.figures.items()}
        found = {"answer": done.answer, "warnings": done.warnings, "figures": figures}
        say_json(about | {"synthetic": done.synthetic} | found)
        return
    if done.synthetic:
        say("These results come from synthetic records.\n")
    say("\n\n".join([*done.answer, *(f"Warning: {warning}" for warning in done.warnings)]))
    say(f"\nReport: {nearby(done.report)}\nDigest: {done.digest}")
