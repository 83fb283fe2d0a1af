"""One record's path through a run, from its input to its decision."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel
from pydantic_core import from_json

from triage.audit import layout
from triage.data.labels import meanings
from triage.data.records import FIELD
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Key, decided
from triage.decision.policies import Policy, expected_costs
from triage.errors import CheckFailed, InputError
from triage.leakage.control import Control, Span
from triage.predictors.protocol import Evidence
from triage.research.shap_values import Explainer
from triage.runs.run import Run
from triage.scoring.point import OperatingPoint

STRONGEST = 5


class Input(BaseModel, frozen=True):
    fields: dict[str, Any]
    """The values that the models were given."""
    labels: dict[str, str] = {}
    """What each of those values stands for, where it has a label."""
    unused: list[str]
    """Columns that were screened out, or that never vary."""
    narrative: str
    hidden: list[Span]
    controlled: str
    """The narrative as the models read it."""


class Opinion(BaseModel, frozen=True):
    """One predictor's answer. Every list follows the scale, from the mildest level."""

    predictor: str
    logits: list[float]
    failure: str | None
    calibrator: Calibrator
    probabilities: list[float]
    members: list[str] = []
    evidence: list[Evidence] = []


class DecisionTrace(BaseModel, frozen=True):
    predictor: str
    policy: Policy
    coverage: float
    expected_costs: list[float]
    risks: list[float]
    """What the policy minimises to choose a grade."""
    risk: float | None
    """What it compares with its threshold."""
    decision: str | None
    deferred: bool
    reason: str | None


class Explanation(BaseModel, frozen=True):
    record_id: str
    digest: str
    synthetic: bool
    setting: str
    part: str
    truth: str | None
    input: Input | None
    opinions: list[Opinion]
    outcome: DecisionTrace
    held_by_guard: str | None = None
    """The reason for which `score` would defer this record, if a guard gives it. The run's figures leave guards out."""
    exchanges: list[dict[str, Any]]
    """Prompts and raw responses."""
    notes: list[str]


def explain(
    run: Run, record_id: str, *, coverage: float | None = None, point: OperatingPoint | str | Path | None = None
) -> Explanation:
    """Follow a record through the split that scores. A held-out record shows the logits that the run sealed."""
    chosen, folder, record_id = run.point(coverage, point), run.folder, str(record_id)
    stored = run.predictions.filter(split=0, setting=chosen.setting, record_id=record_id)
    record = folder.read_table(layout.DATA).filter(record_id=record_id) if folder.has(layout.DATA) else None
    part = _part(run, record_id, stored, record)
    opinions = {
        row["predictor"]: _opinion(
            run, chosen, row["predictor"], [row[name] for name in run.scale.logit_columns], row["failure"]
        )
        for row in stored.iter_rows(named=True)
    }
    notes = [] if opinions else [f"This record's part is {part}, so its answer is worked out now and is in no figure."]
    given = held = None
    if record is None or folder.manifest.kind != "run":
        notes.append("The input and the models are not in this folder, so the path starts at the logits.")
    else:
        given = _input(run, chosen, record)
        for name in run.plan.predictors:
            try:
                opinions |= _with_evidence(run, chosen, name, record, opinions)
            except InputError as error:
                notes.append(f"{name} was not run: {error}")
        with suppress(InputError):  # A note has said why the predictor cannot run.
            held = _held_by_guard(run, chosen, record)
    if chosen.predictor not in opinions:
        raise InputError(
            f'Record "{record_id}" ({part}) has no stored logits. {notes[-1]} Name a validation or test record.'
        )
    return Explanation(
        record_id=record_id,
        digest=run.digest,
        synthetic=folder.manifest.synthetic,
        setting=chosen.setting,
        part=part,
        truth=(stored if record is None else record)["truth"][0],
        input=given,
        opinions=list(opinions.values()),
        outcome=_outcome(opinions[chosen.predictor], chosen),
        held_by_guard=held,
        exchanges=_exchanges(run, chosen, record_id),
        notes=notes,
    )


def _part(run: Run, record_id: str, stored: pl.DataFrame, record: pl.DataFrame | None) -> str:
    if len(stored):
        return stored["part"][0]
    if run.folder.has(layout.SPLITS):
        for part in run.folder.read_table(layout.SPLITS).filter(split=0, record_id=record_id)["part"]:
            return part
    if record is not None and len(record):
        return f"set aside: {record['set_aside'][0]}"
    example = run.predictions["record_id"][0]
    raise InputError(
        f'{run.folder.origin.name} has no record "{record_id}". Name one that the run itself read, such as "{example}".'
    )


def _input(run: Run, point: OperatingPoint, record: pl.DataFrame) -> Input:
    control = Control.model_validate(run.folder.read_json(layout.control_file(0, point.setting)))
    used, narrative = run.folder.read_json(layout.fields_file(0)), record["narrative"]
    labels = {name: meanings(record[FIELD + name], codes)[0] for name, codes in run.plan.data.labels.items()}
    return Input(
        labels={name: label for name, label in labels.items() if label and name in used},
        fields={name: record[FIELD + name][0] for name in used},
        unused=[name for name in run.plan.data.fields if name not in used],
        narrative=narrative[0],
        hidden=control.explain(narrative[0]),
        controlled=control.apply(narrative)[0],
    )


def _held_by_guard(run: Run, point: OperatingPoint, record: pl.DataFrame) -> str | None:
    scorer = run.scorer(point)
    reason = scorer.score(record)["reason"][0]
    return reason if reason and reason.startswith(tuple(guard.name for guard in scorer.guards)) else None


def _opinion(run: Run, point: OperatingPoint, name: str, logits: Any, failure: str | None) -> Opinion:
    calibrator, row = run.calibrator(Key(0, point.setting, name)), np.array([logits], dtype=np.float64)
    probabilities = calibrator.probabilities(row)[0].tolist()
    return Opinion(
        predictor=name, logits=row[0].tolist(), failure=failure, calibrator=calibrator, probabilities=probabilities
    )


def _with_evidence(
    run: Run, point: OperatingPoint, name: str, record: pl.DataFrame, known: dict[str, Opinion]
) -> dict[str, Opinion]:
    """Run a predictor and its members on the record. Evidence is shown only for the logits that it explains."""
    pipeline = run.pipeline(0, point.setting, [name])
    inputs, opinions = pipeline.inputs(record), {}
    for member, predictor in pipeline.predictors.items():
        prediction = pipeline.step(member, inputs)
        fresh = _opinion(run, point, member, prediction.logits[0], pl.Series(prediction.failures)[0])
        sealed = known.get(member, fresh)
        if not np.allclose(sealed.probabilities, fresh.probabilities, atol=0.01, equal_nan=True):
            raise CheckFailed(
                f"The stored {member} model does not give the stored logits. Run `triage replay --models`."
            )
        evidence = predictor.evidence(inputs)
        if not evidence and member == name and pipeline.sources(name) and fresh.failure is None:
            explainer = Explainer.of_run(run, pipeline)
            values = explainer.by_column(explainer.contributions(name, inputs))
            evidence = [Evidence(column, tuple(effects[0].tolist())) for column, effects in values.items()]
        evidence = sorted(evidence, key=lambda found: -np.ptp(found.effect))[:STRONGEST]
        members = [used for used in predictor.members if used in pipeline.predictors]
        opinions[member] = sealed.model_copy(update={"evidence": evidence or sealed.evidence, "members": members})
    return opinions


def _outcome(opinion: Opinion, point: OperatingPoint) -> DecisionTrace:
    probabilities, policy = np.array([opinion.probabilities]), point.policy
    row = decided(probabilities, pl.Series([opinion.failure], dtype=pl.String), policy).row(0, named=True)
    return DecisionTrace(
        predictor=opinion.predictor,
        policy=policy,
        coverage=point.coverage,
        expected_costs=expected_costs(probabilities, np.array(policy.cost))[0].tolist(),
        risks=policy.risks(probabilities)[0].tolist(),
        risk=policy.decide(probabilities)[1][0] if row["decision"] else None,
        **{name: row[name] for name in ("decision", "deferred", "reason")},
    )


def _exchanges(run: Run, point: OperatingPoint, record_id: str) -> list[dict[str, Any]]:
    if not run.folder.has(layout.PROMPTS):
        return []
    wanted = {"split": 0, "setting": point.setting, "record_id": record_id}
    with run.folder.file(layout.PROMPTS).open("rb") as lines:
        return [exchange for exchange in map(from_json, lines) if wanted.items() <= exchange.items()]
