"""Decides, on training rows, which fields and texts the models may read, and checks the result on validation rows."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from triage.config import strictest
from triage.config.plan import Plan, RecordPlan
from triage.data.free_text import describes_outcome, is_free_text
from triage.data.records import ADDED, FIELD, model_fields, outcome_classes, roll_up, to_records
from triage.errors import InputError
from triage.evaluation.text_check import TextCheck, check_text
from triage.leakage.last_check import check_fields, too_good
from triage.leakage.mining import MinedPhrase
from triage.leakage.screen import Caught, Origin, screen_columns
from triage.probability import softmax

_DESCRIBES_OUTCOME = "its name says that it describes the outcome"


@dataclass(frozen=True)
class Screened:
    fields: list[str]
    caught: list[Caught] = field(default_factory=list)
    allowed: list[Caught] = field(default_factory=list)
    """Outcome columns that `leakage.allow` lets through."""
    narrative: TextCheck = field(default_factory=TextCheck)

    @property
    def phrases(self) -> tuple[MinedPhrase, ...]:
        """What redaction must remove besides its own terms."""
        return self.narrative.phrases


def screen(train: pl.DataFrame, plan: RecordPlan) -> Screened:
    """The fields that a model may use: those that are no outcome, and that vary among training rows."""
    if ADDED in train.columns:  # Those records were read without the withheld columns, so they cannot speak of them.
        train = train.filter(pl.col(ADDED).is_null())
    names, truth = plan.data.fields, outcome_classes(train, plan.scale)
    values = pl.DataFrame([train[FIELD + name].alias(name) for name in names])
    column_of = {name: plan.source_of(name) for name in names}
    varying = [column.name for column in model_fields(train, plan.data, names) if column.n_unique() > 1]

    def without(caught: list[Caught]) -> list[str]:
        outcomes = {found.column for found in caught}
        return [name for name in varying if column_of[name] not in outcomes]

    found = screen_columns(values, truth, origins=_origins(plan))
    found += check_fields(values.select(without(found)), truth, column_of)
    caught = [each for each in found if each.column not in plan.leakage.allow]
    allowed = [each for each in found if each.column in plan.leakage.allow]
    is_checked = _controls_text(plan) and set(plan.data.texts).isdisjoint(plan.leakage.allow)
    narrative = check_text(train["narrative"], truth, plan.leakage) if is_checked else TextCheck()
    return Screened(without(caught), caught, allowed, narrative)


def screen_texts(table: pl.DataFrame, train: pl.DataFrame, plan: RecordPlan, together: TextCheck) -> list[Caught]:
    """The text columns that are about the outcome, allowed or not. `together` is the check of the whole narrative."""
    if not _controls_text(plan):
        return []
    truth, caught = outcome_classes(train, plan.scale), []
    for name in plan.data.texts:
        is_checked = len(plan.data.texts) == 1 and name not in plan.leakage.allow
        texts = train["narrative"] if is_checked else _text_of(name, table, train, plan)
        if describes_outcome(name):
            caught.append(Caught(column=name, reason=_DESCRIBES_OUTCOME))
        elif found := screen_columns(texts.to_frame("text").select(pl.when(pl.col("text") != "").then(1.0)), truth):
            caught.append(found[0].model_copy(update={"column": name}))
        else:
            check = together if is_checked else check_text(texts, truth, plan.leakage)
            if check.sign and (check.is_outcome or name in plan.leakage.allow):
                reason = f"even redacted, it {check.sign.reason}"
                caught.append(Caught(column=name, reason=reason, statistic=round(check.sign.statistic, 4)))
    return caught


def unread_descriptions(table: pl.DataFrame, left_out: list[str]) -> list[Caught]:
    """The texts that were never taken for a narrative, because of their names."""
    named = [name for name in left_out if describes_outcome(name) and is_free_text(table[name])]
    return [Caught(column=name, reason=_DESCRIBES_OUTCOME) for name in named]


def outcome_warnings(screened: Screened, plan: Plan) -> list[str]:
    """What must stand by the headline, because the config lets the outcome reach the model that scores."""
    warnings = []
    if screened.allowed:
        names = ", ".join(found.column for found in screened.allowed)
        warnings.append(f"leakage.allow lets the models read the outcome in {names}.")
    if plan.data.narrative and plan.scoring_setting == "full":
        warnings.append("The full setting lets the models read any outcome that a narrative states.")
    return warnings


def check_result(logits: np.ndarray, validation: pl.DataFrame, fields: list[str], plan: Plan) -> list[str]:
    """Stop if the model that scores is too good on validation rows. Where the config asked for that, only warn."""
    sign = too_good(softmax(logits) @ np.arange(plan.scale.size), outcome_classes(validation, plan.scale))
    if sign is None:
        return []
    finding = f"On validation rows, {plan.scoring_predictor} {sign.reason}, which no crash's causes could."
    if plan.leakage.allow or (plan.data.narrative and plan.scoring_setting != "redacted"):
        return [finding]
    inputs = ", ".join(dict.fromkeys([*plan.data.texts, *map(plan.source_of, fields)]))
    raise InputError(
        f"{finding} The outcome is somewhere in its inputs: {inputs}. List what is recorded after the crash under "
        "data.excluded, or what you mean the models to read under leakage.allow."
    )


def _controls_text(plan: RecordPlan) -> bool:
    return plan.data.narrative is not None and strictest(plan.settings) != "full"


def _origins(plan: RecordPlan) -> dict[str, Origin]:
    origins = {}
    for name, summary in plan.summaries.items():
        value = summary.statistic if summary.statistic in ("blank", "other") else summary.category
        origins[name] = Origin(summary.table, plan.source_of(name), summary.column is None, value)
    return origins


def _text_of(name: str, table: pl.DataFrame, train: pl.DataFrame, plan: RecordPlan) -> pl.Series:
    rows = to_records(table, plan.data.model_copy(update={"narrative": name, "further_text": []}), "", [])
    records = roll_up(rows) if plan.data.roll_up else rows
    return train.select("record_id").join(records, on="record_id", maintain_order="left")["narrative"]
