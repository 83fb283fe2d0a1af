"""The analysis of a run, for probabilities that another model gave."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.audit import layout
from triage.audit.manifest import describe_input
from triage.audit.outputs import parents_of
from triage.config import Config
from triage.config.loading import load_config
from triage.config.plan import Plan, RecordPlan
from triage.data.cells import as_text
from triage.data.databases import fetched
from triage.data.reader import Source, find_column, read_header, read_table, source_name
from triage.data.records import labelled_records, refuse_repeated_ids, usable
from triage.data.same_crash import first_row_with
from triage.data.splits import PARTS, deal, stated_parts
from triage.data.survey import survey_units
from triage.data.values import parse_numbers
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import Forecast
from triage.decision.policies import Policy
from triage.errors import InputError, suggestion
from triage.evaluation.analysis import analyse
from triage.evaluation.findings import Findings, class_counts, population, scarcity_warnings
from triage.evaluation.results import Evaluator
from triage.evaluation.subgroups import subgroup_values
from triage.runs.experiment import record_analysis, recording
from triage.runs.planning import settle
from triage.runs.repeating import is_already_made
from triage.runs.run import Run
from triage.severity import DEFAULT_SCALE, KNOWN_SCALES
from triage.severity.grading import level_indices

SUM_TOLERANCE = 0.02  # Three figures rounded to two decimals can be off by .015.
ZERO = 1e-6
"""What an exact 0 counts as. It is mostly rounding, and far less would let a few such records steer calibration."""
MOST_PREDICTORS = 50
NO_PROBABILITIES = "no probabilities given"
TRAINED_ON = "set aside: used to train the model"


def evaluate_probabilities(
    source: Source, overrides: Mapping[str, Any] | None = None, out: Path | None = None, reuse: bool = False
) -> Path:
    """Make a sealed evaluation folder and return where it is. `overrides` has dotted config keys."""
    with fetched({"probabilities": source}) as tables:
        return _evaluate(tables["probabilities"], overrides, out, reuse)


def _evaluate(source: Source, overrides: Mapping[str, Any] | None, out: Path | None, reuse: bool) -> Path:
    place = source_name(source)
    config = load_config({"name": "evaluation"}, overrides)
    reading, part_column, predictor_column, notes = _plan_columns(read_header(source, config.data.read), config, place)
    data = reading.data
    about = [data.id, data.target, *data.design, reading.split.column, part_column]
    about_record = [name for name in dict.fromkeys([*about, *reading.evaluation.subgroups]) if name]
    wanted = [*about_record, *reading.scale.probability_columns, *filter(None, [predictor_column])]
    table = read_table(source, data.read, columns=list(dict.fromkeys(wanted)), typed=True)
    labels = {data.id, part_column, predictor_column}
    table = table.with_columns(as_text(column, data.read.decimal) for column in table if column.name in labels)
    if table.is_empty():
        raise InputError(f"{place} has no records.")

    answers = _answers(table, reading, predictor_column, place)
    described = table.select(about_record)
    if predictor_column:
        described = described.unique(maintain_order=True)
        advice = f"Each predictor's row for a record must agree in {', '.join(about_record[1:])}"
        refuse_repeated_ids(described[str(data.id)], place, advice)
    records, names = labelled_records(described, reading, place), list(answers)
    plan = settle(reading, records, names, names[0], {"predictors": names, "settings": ["full"], "models": {}})
    if predictor_column:
        notes.append(f"{plan.scoring_predictor} makes the operating point; decision.predictor names another.")
    stated = described[part_column].filter(records["set_aside"].is_null()) if part_column else None
    dealt = _with_parts(usable(records), stated, plan, place, notes)
    logits = _logit_rows(dealt.filter(pl.col("part") != TRAINED_ON), answers, plan.scale.logit_columns)
    findings = _findings(len(table), records, dealt, logits, plan, notes)

    if out and reuse and is_already_made(out, "evaluation", plan, [describe_input(source, len(table))]):
        return out
    with recording(out, "evaluation", plan, parents_of(source)) as folder:
        folder.inputs.append(describe_input(source, len(table)))
        folder.write_table(layout.DATA, records)
        folder.write_table(layout.SPLITS, dealt.select("split", "record_id", "part", "unit"))
        record_analysis(folder, analyse(logits, plan, subgroup_values(records, plan)), findings, plan)
    return folder.path


def as_given(run: Run) -> pl.DataFrame:
    """Each predictor's uncalibrated figures, by most probable class. Nothing is fitted, so every part counts."""
    rows, plan = [], run.plan
    policy = Policy.of(plan.decision, plan.scale, "confidence")
    pooled = run.predictions.filter(split=0, setting=plan.scoring_setting).with_columns(part=pl.lit("all"))
    for (name,), own in pooled.partition_by("predictor", as_dict=True).items():
        sample = Forecast(own, Calibrator(), plan.scale).graded("all", "raw")
        measured = Evaluator.of(own, plan).measure(sample, policy.actions(sample.probabilities))
        rows.append({"predictor": name} | measured.cells())
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(synthetic=plan.data.synthetic)


def _plan_columns(
    header: list[str], config: Config, place: str
) -> tuple[RecordPlan, str | None, str | None, list[str]]:
    """Each column's role and the scale, the part and predictor columns, and notes on what was found."""
    data, split = config.data, config.split
    if split.by == "time" or split.repeats > 1 or data.roll_up:
        raise InputError("evaluate takes one row a record and one split. Give your own split in a column named part.")

    spelt = (known for known in KNOWN_SCALES.values() if all(find_column(c, header) for c in known.probability_columns))
    scale = config.scale or next(spelt, DEFAULT_SCALE)

    def needed(name: str) -> str:
        if (column := find_column(name, header)) is None:
            raise InputError(
                f'{place} has no column "{name}". It needs record_id, truth, {", ".join(scale.probability_columns)}; '
                f"data.id and data.target rename the first two. {suggestion(name, header)}"
            )
        return column

    roles = {"id": needed(data.id or "record_id"), "target": needed(data.target or "truth")}
    roles |= {role: needed(name) for role in ("cluster", "stratum") if (name := getattr(data, role))}
    probabilities = [needed(name) for name in scale.probability_columns]
    weight, predictor = data.weight or find_column("weight", header), find_column("predictor", header)
    part = split.column if split.by == "column" else find_column("part", header)
    group = split.column if split.by == "group" else find_column("group", header)
    subgroups = config.evaluation.subgroups or [name for name in header if name.lower().startswith("subgroup")]
    numeric = [name for name in data.numeric if name in subgroups]
    bins = {name: edges for name, edges in data.bins.items() if name in subgroups}
    columns = {"weight": weight, "path": place, "narrative": None, "categorical": [], "numeric": numeric, "bins": bins}
    answers = {
        "scale": scale,
        "data": roles | columns,
        "split": {"by": "group" if group else "column" if part else "stratified", "column": group or part},
        "evaluation": {"subgroups": subgroups},
    }
    named = filter(None, [*roles.values(), *probabilities, weight, predictor, part, group, *subgroups])
    used = {find_column(name, header) for name in named}
    notes = [f"Records that share a value of {group} are dealt and resampled together."] if group else []
    if unused := [name for name in header if name not in used]:
        notes.append(f"Not used: {', '.join(unused)}. List a column in evaluation.subgroups to see figures by it.")
    return RecordPlan.settled(config, answers), part, predictor, notes


def _answers(table: pl.DataFrame, plan: RecordPlan, column: str | None, place: str) -> dict[str, pl.DataFrame]:
    """Each predictor's logits by `record_id`, null where a probability is blank."""
    for name in filter(None, [plan.data.id, column]):
        for row in table[name].is_null().arg_true():
            raise InputError(f'{place}, column "{name}": data row {row + 1:,} is blank. Fill it in, or drop the row.')
    logits = np.log(_probabilities(table, plan, place))
    rows = (
        pl.from_numpy(logits, plan.scale.logit_columns, orient="row")
        .fill_nan(None)
        .with_columns(record_id=table[str(plan.data.id)])
    )
    if column and table[column].n_unique() > MOST_PREDICTORS:
        raise InputError(f'{place}, column "{column}" names over {MOST_PREDICTORS} predictors. Evaluate fewer at once.')
    groups = rows.with_columns(name=table[column] if column else pl.lit("given")).partition_by("name", as_dict=True)
    answers = {}
    for (name,), own in groups.items():
        refuse_repeated_ids(own["record_id"], place, 'To compare models, tell them apart in a column named "predictor"')
        key = re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_-")[:64]
        if not key or key in answers:
            raise InputError(f'{place}, column "{column}": give "{name[:40]}" a name of its own, in a-z and digits.')
        answers[key] = own.drop("name")
    return answers


def _probabilities(table: pl.DataFrame, plan: RecordPlan, place: str) -> np.ndarray:
    """Checked rows that sum to 1, or are NaN throughout."""
    columns = [
        parse_numbers(table[c], f'{place}, column "{c}"', plan.data.read.decimal)
        for c in plan.scale.probability_columns
    ]
    given = np.column_stack([column.to_numpy() for column in columns])
    total = given.sum(axis=1)
    problems = {
        "a probability outside 0 to 1. Divide percentages by 100, and turn logits into probabilities": (
            (given < -1e-9) | (given > 1 + 1e-6)
        ).any(axis=1),
        "probabilities that do not sum to 1. Divide each by their sum, or blank them all to defer the record": (
            np.abs(total - 1) > SUM_TOLERANCE * plan.scale.size / DEFAULT_SCALE.size
        ),
    }
    for problem, wrong in problems.items():
        if wrong.any():
            raise InputError(f"{place}: data row {wrong.argmax() + 1:,} (of {wrong.sum():,} like it) has {problem}.")
    return np.where(given <= 0, ZERO, given) / total[:, None]


def _with_parts(
    records: pl.DataFrame, stated: pl.Series | None, plan: Plan, place: str, notes: list[str]
) -> pl.DataFrame:
    """The records with their `part` and `unit`. Without validation rows, the test rows are dealt into all the parts."""
    options = plan.split
    unit = first_row_with(records["split_key"]) if options.by == "group" else np.arange(len(records))
    test = PARTS.index("test")
    part = np.full(len(records), test) if stated is None else stated_parts(stated, f'{place}, column "{stated.name}"')
    if PARTS.index("validation") not in part and (free := part == test).any():
        guarantee = 0 if PARTS.index("guarantee") in part else options.guarantee
        shares, random = np.array([0, guarantee, options.validation, options.test]), np.random.default_rng(plan.seed)
        part[free] = deal(
            level_indices(records["truth"], plan.scale)[free], first_row_with(pl.Series(unit[free])), shares, random
        )
        notes.append("Parts were dealt at random, on the premise that the model was not trained on these records.")
    for name in ("validation", "test"):
        if PARTS.index(name) not in part:
            raise InputError(f"{place}: the {name} part is empty. Give more records or groups, or mark some as {name}.")
    names = pl.Series([TRAINED_ON, *PARTS[1:]]).gather(part)
    return records.with_columns(split=pl.lit(0), part=names, group=unit, unit=survey_units(records, unit))


def _logit_rows(held_out: pl.DataFrame, answers: dict[str, pl.DataFrame], columns: list[str]) -> pl.DataFrame:
    """What `analyse` takes. A record that a predictor left out is one that it failed on."""
    return pl.concat(
        held_out.select("split", "record_id", "part", "unit", "truth", "weight")
        .join(own, on="record_id", how="left", maintain_order="left")
        .with_columns(
            pl.col(columns).fill_null(np.nan),
            setting=pl.lit("full"),
            predictor=pl.lit(name),
            failure=pl.when(pl.col(columns[0]).is_null()).then(pl.lit(NO_PROBABILITIES)),
        )
        for name, own in answers.items()
    )


def _findings(
    rows: int, records: pl.DataFrame, dealt: pl.DataFrame, logits: pl.DataFrame, plan: Plan, notes: list[str]
) -> Findings:
    counts = class_counts({part: dealt.select("part", "truth").filter(part=part) for part in PARTS[1:]}, plan.scale)
    warnings = scarcity_warnings(counts, plan)
    for (name,), own in logits.partition_by("predictor", as_dict=True).items():
        for part in ("validation", "test"):
            if not own.filter(part=part)["failure"].has_nulls():
                raise InputError(f"{plan.data.path}: {name} gives no probabilities for any {part} record.")
        if blank := own["failure"].count():
            notes.append(f"{name}: {blank:,} records lack probabilities, and are deferred.")
        for_truth = own.select(plan.scale.logit_columns).to_numpy()[
            np.arange(len(own)), level_indices(own["truth"], plan.scale)
        ]
        if ruled_out := np.isclose(for_truth, np.log(ZERO), rtol=0, atol=2 * SUM_TOLERANCE).sum():
            warnings.append(
                f"{name} rules out the true class of {ruled_out:,} records. "
                f"A probability of 0 counts as {ZERO:g}, or log loss would be infinite."
            )
    if plan.split.by == "group" and dealt.select(pl.col("part").n_unique().over("group").max()).item() > 1:
        warnings.append(f"Some values of {plan.split.column} occur in several parts, which flatters the figures.")
    trained_on = dealt["part"].filter(dealt["part"] == TRAINED_ON).str.strip_prefix("set aside: ")
    return Findings(
        rows=rows,
        records=len(records),
        set_aside=dict(Counter([*records["set_aside"].drop_nulls(), *trained_on])),
        parts=counts,
        population=population(plan),
        notes=notes,
        warnings=warnings,
    )
