"""An auditor's commands: verify, replay, explain, export, keygen and sign."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from triage.cli.console import nearby, say, say_json, synthetic_mark
from triage.cli.options import Coverage, Json, Point, RunFolder, Trust
from triage.errors import InputError

app = typer.Typer()

Sealed = Annotated[Path, typer.Argument(metavar="RUN", help="A run, study, export, scored batch or cohort.")]
SourceFile = Annotated[
    list[str] | None, typer.Option(help="What was read, to check against the record. May be repeated.")
]
_MOST_SHOWN = 12
_PROVED = {
    "digest": "The digest is the one given.",
    "signature": "The signature is good.",
    "source": "The source file is the one that was read.",
    "splits": "The splits are disjoint.",
    "table": "The table is the one that was written.",
    "mlflow": "MLflow's copy matches.",
    "records": "Records, truth, parts and the funnel agree.",
    "figures": "Every probability, decision and figure follows from the logits.",
    "report": "The report is the one that the files give.",
    "models": "The stored models give the stored logits.",
    "refit": "Models refitted without the test rows give the stored logits.",
}


@app.command()
def verify(
    run: Sealed,
    digest: Annotated[str | None, typer.Option(help="The digest, as it came to you by another route.")] = None,
    key: Annotated[Path | None, typer.Option(help="The signer's public key.")] = None,
    signature: Annotated[Path | None, typer.Option(help="The signature, if it is not beside the run.")] = None,
    source: SourceFile = None,
    mlflow: Annotated[bool, typer.Option("--mlflow", help="Compare with the MLflow store beside the run.")] = False,
    mlflow_uri: Annotated[str | None, typer.Option(help="Compare with this MLflow server.")] = None,
    review_head: Annotated[str | None, typer.Option(help="A hash that the chain of reviews must hold.")] = None,
    as_json: Json = False,
) -> None:
    """Check that a folder is exactly as it was sealed."""
    from triage.checks.verify import verify

    copy = mlflow_uri or mlflow
    found = verify(
        run, digest=digest, key=key, signature=signature, source=source, mlflow=copy, review_head=review_head
    )
    if as_json:
        say_json(found)
    elif found.ok:
        if found.digest:
            say(f"{found.files} files match{synthetic_mark(found.synthetic)}. Digest: {found.digest}")
        if found.reviews:
            say(f"{found.reviews.events:,} reviews form an unbroken chain. Head: {found.reviews.head}")
        _say_passed(found.passed)
        _say_files("This is an export. Withheld, and so not checked", found.withheld)
        if found.digest and not (digest or key):
            say("To rule out a folder that was changed and sealed again, add --digest or --key.")
    else:
        say("\n".join(map(str, found.problems)))
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def replay(
    run: RunFolder,
    models: Annotated[bool, typer.Option("--models", help="Also recompute the logits from the stored models.")] = False,
    refit: Annotated[bool, typer.Option("--refit", help="Also fit every model again on the recorded splits.")] = False,
    source: SourceFile = None,
    tolerance: Annotated[float, typer.Option(help="How far a model's probability may move.")] = 1e-3,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Work a run's probabilities, decisions and figures out again.

    It takes a run or an export, and names the first that differs.
    """
    from triage.checks.replay import replay
    from triage.runs.run import Run

    found = replay(Run(run, trust or ()), models=models, refit=refit, source=source, tolerance=tolerance)
    if as_json:
        say_json(found)
    elif found.ok:
        say(f"{found.predictions:,} predictions replay{synthetic_mark(found.synthetic)}. Digest: {found.digest}")
        _say_passed(found.passed)
        by_reason = defaultdict(list)
        for name, reason in found.unchecked.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            _say_files(f"Not checked ({reason})", names)
    else:
        say("\n".join(map(str, found.differences[:_MOST_SHOWN])))
        say(f"The replay failed. Differences found: {len(found.differences):,}; --json lists them.")
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def explain(
    run: RunFolder,
    record_id: Annotated[str, typer.Argument(help="A record of the table that the run read.")],
    coverage: Coverage = None,
    point: Point = None,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Show one record's path from input to decision. This prints its narrative."""
    from triage.checks.explain import explain
    from triage.cli.explanation import say_explanation
    from triage.runs.run import Run

    saved = Run(run, trust or ())
    explanation = explain(saved, record_id, coverage=coverage, point=point)
    if as_json:
        say_json(explanation)
    else:
        say_explanation(explanation, saved.plan)


@app.command()
def export(
    run: Sealed,
    out: Annotated[Path, typer.Option(help="The .zip file to write, or with --mlflow-model the folder.")],
    full: Annotated[bool, typer.Option("--full", help="Include narratives, field values and models.")] = False,
    mlflow_model: Annotated[
        bool, typer.Option("--mlflow-model", help="Write an MLflow model, to register, serve or use in Spark.")
    ] = False,
    point: Annotated[
        Path | None, typer.Option(help="The MLflow model's operating point, from `triage choose`.")
    ] = None,
    trust: Trust = None,
    as_json: Json = False,
) -> None:
    """Make one archive of a run for an auditor, or an MLflow model.

    The archive leaves out narratives, prompts, field values and vocabularies.
    """
    if mlflow_model:
        _export_model(run, out, point, trust or [], as_json)
        return
    if point:
        raise InputError("An archive holds no chosen operating point. Add --mlflow-model, or leave out --point.")
    from triage.checks.export import export

    made = export(run, out, full=full)
    if as_json:
        say_json(made)
        return
    signed = ", signed" if made.signed else ""
    say(f"Wrote {out}: {len(made.files)} files{signed}{synthetic_mark(made.synthetic)}. Digest: {made.digest}")
    _say_files("Withheld", made.withheld)
    if full:
        say("Nothing is withheld, so guard it as you do the crash table.")


def _export_model(run: Path, out: Path, point: Path | None, trust: list[str], as_json: bool) -> None:
    from triage.mlflow_model import save_model
    from triage.runs.run import Run

    saved = Run(run, trust)
    metadata = save_model(saved, saved.point(None, point), out)
    if as_json:
        say_json({"path": out} | metadata)
        return
    say(f"Wrote the MLflow model {out}{synthetic_mark(saved.manifest.synthetic)}. Its run's digest: {saved.digest}")
    say("It holds field values, vocabularies and a few training narratives, so guard it as you do the crash table.")


@app.command()
def keygen(out: Annotated[Path, typer.Option(help="The private key to write, such as signing.pem.")]) -> None:
    """Make an Ed25519 key pair. If TRIAGE_KEY_PASSPHRASE is set, it locks the private key."""
    from triage.checks.signing import generate_key

    say(f"Give auditors {generate_key(out)}, and keep {out} to yourself.")


@app.command()
def sign(run: Sealed, key: Annotated[Path, typer.Option(help="Your private Ed25519 key, in PEM form.")]) -> None:
    """Sign a folder's digest. The signature goes beside it, and into any later export."""
    from triage.checks.signing import sign

    say(f"Wrote {nearby(sign(run, key))}.")


def _say_passed(checks: Iterable[str]) -> None:
    for check in checks:
        if check in _PROVED:
            say(_PROVED[check])


def _say_files(heading: str, names: Iterable[str]) -> None:
    """A run has dozens of model files, so those deep in a folder are counted, not listed."""
    grouped = defaultdict(list)
    for name in names:
        grouped[name.partition("/")[0] if name.count("/") > 1 else name].append(name)
    listed = [files[0] if len(files) == 1 else f"{top}/ ({len(files)} files)" for top, files in grouped.items()]
    if listed:
        say(f"{heading}: {', '.join(listed)}.")
