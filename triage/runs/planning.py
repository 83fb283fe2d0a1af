"""Settles a config against a table: the columns' roles, the scale, the splits and the predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from triage.config import Config, strictest
from triage.config.loading import merge
from triage.config.plan import Plan, RecordPlan
from triage.data.demo import demo_cohort
from triage.data.details import crash_config, joined_records, plan_summaries, summarised_records
from triage.data.folders import Sources, sources_name
from triage.data.free_text import texts_that_may_state_outcomes
from triage.data.joining import Joined, join_tables
from triage.data.labels import with_codebook
from triage.data.records import labelled_records, usable
from triage.data.roles import plan_records
from triage.data.splits import parts_of, split_records
from triage.errors import InputError, suggestion
from triage.predictors.registry import build_in_order, refuse_unknown_models
from triage.runs.screening import Screened, screen, screen_texts, unread_descriptions
from triage.runs.suiting import suited_models
from triage.scoring.pipeline import available_inputs


@dataclass(frozen=True)
class Planned:
    """A plan, and what was read and worked out on the way to it."""

    plan: Plan
    source: Sources
    joined: Joined
    records: pl.DataFrame
    splits: pl.DataFrame
    screened: Screened
    notes: list[str]

    @property
    def table(self) -> pl.DataFrame:
        """The crash table, as it was read."""
        return self.joined.table


def plan_run(config: Config, source: Sources | None) -> Planned:
    config = with_codebook(config)
    is_demo = source is None and config.data.path is None
    if is_demo and not config.data.demo:
        raise InputError("There is no table to read. Name one with --data or data.path.")
    if source is None:
        source = demo_cohort() if is_demo else Path(str(config.data.path))
    joined, config = join_tables(source, config)
    reading, notes = plan_records(joined.table, crash_config(joined, config))
    records = labelled_records(joined.table, reading, sources_name(source))
    splits = split_records(usable(records), reading)
    reading, detail_notes = plan_summaries(joined, reading, config, splits.filter(split=0, part="train")["record_id"])
    records, notes = summarised_records(joined, records, reading), [*joined.notes, *notes, *detail_notes]
    reading, records, screened = _screened(joined, reading, config, records, splits)
    if screened.phrases:
        notes.append(
            f"The narrative still gave the outcome away, so {len(screened.phrases)} more phrases are redacted."
        )

    available = available_inputs(reading, screened.fields)
    if not available and screened.caught:
        outcomes = "; ".join(f"{found.column} ({found.reason})" for found in screened.caught)
        raise InputError(
            f"Nothing is left to learn from once the outcomes are withheld: {outcomes}. Add columns that describe the "
            "crash, or list under leakage.allow any of these that is known before the injuries are."
        )
    if not available:
        raise InputError("No narrative and no usable field is left to learn from. Name a narrative with --text.")
    suited = suited_models(reading, screened.fields, len(splits.filter(split=0, part="train")))
    reading = reading.model_copy(update={"models": merge(suited, reading.models)})
    fed = build_in_order(config.predictors, reading, available)
    refuse_unknown_models(config)
    listed = [name for name in config.predictors if name in fed]
    missing = "no narrative" if "fields" in available else "no usable field"
    if not listed:
        raise InputError(f"{', '.join(config.predictors)} cannot be fitted: the table has {missing}.")
    if skipped := [name for name in config.predictors if name not in fed]:
        notes.append(f"Skipped {', '.join(skipped)}: the table has {missing}.")
    answers = {
        "data": {"path": sources_name(source), "synthetic": config.data.synthetic or is_demo},
        "predictors": listed,
        "suited": suited,
        "settings": config.settings if "narrative" in available else [strictest(config.settings)],
    }
    # The last fusion listed scores, or else the last model that reads anything.
    scoring = max(reversed(listed), key=lambda name: (bool(fed[name].members), bool(fed[name].reads)))
    return Planned(
        settle(reading, records, list(fed), scoring, answers), source, joined, records, splits, screened, notes
    )


def _screened(
    joined: Joined, plan: RecordPlan, config: Config, records: pl.DataFrame, splits: pl.DataFrame
) -> tuple[RecordPlan, pl.DataFrame, Screened]:
    """The plan and the records without any text that is about the outcome, and what the screen leaves of the rest."""
    train = parts_of(records, splits, 0)["train"]
    screened = screen(train, plan)
    texts = screen_texts(joined.table, train, plan, screened.narrative)
    withheld = [found for found in texts if found.column not in plan.leakage.allow]
    if withheld:
        kept = [name for name in plan.data.texts if name not in {found.column for found in withheld}]
        data = {"narrative": kept[0] if kept else None, "further_text": kept[1:]}
        plan = RecordPlan.settled(plan, {"data": data, "split_texts": plan.data.texts})
        records = joined_records(joined, plan, "")
        screened = screen(parts_of(records, splits, 0)["train"], plan)
    unread = [
        *(found.column for found in withheld),
        *texts_that_may_state_outcomes(joined.table.select(plan.data.excluded)),
    ]
    if unread:
        plan = RecordPlan.settled(plan, {"withheld_texts": unread})
        records = joined_records(joined, plan, "")
    if config.data.others != "ignore":
        withheld += unread_descriptions(joined.table, [c for c in plan.data.excluded if c not in config.data.excluded])
    allowed = [found for found in texts if found.column in plan.leakage.allow]
    return plan, records, replace(screened, caught=screened.caught + withheld, allowed=screened.allowed + allowed)


def settle(
    reading: RecordPlan, records: pl.DataFrame, fitted: list[str], scoring: str, answers: Mapping[str, Any]
) -> Plan:
    """The plan of a run or an evaluation. `scoring` is the predictor that scores unless the config names one."""
    named = {"decision.predictor": reading.decision.predictor, "evaluation.reference": reading.evaluation.reference}
    for key, name in [*named.items(), *(("importance.predictors", name) for name in reading.importance.predictors)]:
        if name is not None and name not in fitted:
            raise InputError(f'Config, {key}: "{name}" is not among the predictors. {suggestion(name, fitted)}')
    decision = {
        "predictor": reading.decision.predictor or scoring,
        "cost": reading.decision.cost or reading.scale.default_cost(),
    }
    present = set(usable(records)["truth"].unique())
    absent = [level for level in reading.scale.levels if level not in present]
    return Plan.settled(reading, {**answers, "decision": decision, "absent_levels": absent})
