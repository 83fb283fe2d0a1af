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
from triage.config_loading import load_config, validate
from triage.data.reader import Source, find_column, read_header, read_table, source_name
from triage.data.records import class_indices, labelled_records, refuse_repeated_ids
from triage.data.splits import PARTS, deal, first_row_with, stated_parts
from triage.data.values import parse_numbers
from triage.decision.calibration import Calibrator
from triage.decision.forecasts import LOGITS, PROBABILITIES, Forecast
from triage.decision.policies import Policy
from triage.errors import InputError, suggestion
from triage.evaluation.analysis import analyse
from triage.evaluation.findings import Findings, class_counts, population, scarcity_warnings
from triage.evaluation.results import Bench
from triage.evaluation.subgroups import subgroup_values
from triage.experiment import record_analysis, recording, usable
from triage.scoring.saved import SavedRun

SUM_TOLERANCE = 0.02  # Three figures rounded to two decimals can be off by .015.
ZERO = 1e-6
"""What an exact 0 counts as. It is mostly rounding, and far less would let a few such records steer calibration."""
MOST_PREDICTORS = 50
NO_PROBABILITIES = "no probabilities given"
TRAINED_ON = "set aside: used to train the model"


def evaluate_probabilities(source: Source, overrides: Mapping[str, Any] | None = None, out: Path | None = None) -> Path:
    """Make a sealed evaluation folder and return where it is. `overrides` has dotted config keys."""
    place = source_name(source)
    config = load_config({"name": "evaluation"}, overrides)
    config, part_column, predictor_column, notes = _settle_columns(read_header(source, config.data.read), config, place)
    about = [config.data.id, config.data.target, config.data.weight, config.split.column, part_column]
    about_record = [name for name in dict.fromkeys([*about, *config.evaluation.subgroups]) if name]
    wanted = [*about_record, *PROBABILITIES, *filter(None, [predictor_column])]
    table = read_table(source, config.data.read, columns=list(dict.fromkeys(wanted)))

    answers = _answers(table, config, predictor_column, place)
    config = _settle_predictors(config, list(answers), place)
    described = table.select(about_record)
    if predictor_column:
        described = described.unique(maintain_order=True)
        advice = f"Each predictor's row for a record must agree in {', '.join(about_record[1:])}"
        refuse_repeated_ids(described[str(config.data.id)], place, advice)
        notes.append(f"{config.scoring_predictor} makes the operating point; decision.predictor names another.")
    records = labelled_records(described, config, place)
    stated = described[part_column].filter(records["set_aside"].is_null()) if part_column else None
    dealt = _with_parts(usable(records), stated, config, place, notes)
    logits = _logit_rows(dealt.filter(pl.col("part") != TRAINED_ON), answers)
    findings = _findings(len(table), records, dealt, logits, config, notes)

    with recording(out, "evaluation", config, parents_of(source)) as folder:
        folder.inputs.append(describe_input(source, len(table)))
        folder.write_table(layout.DATA, records)
        folder.write_table(layout.SPLITS, dealt.select("split", "record_id", "part", "unit"))
        record_analysis(folder, analyse(logits, config, subgroup_values(records, config)), findings, config)
    return folder.path


def as_given(run: SavedRun) -> pl.DataFrame:
    """Each predictor's uncalibrated figures, by most probable class. Nothing is fitted, so every part counts."""
    rows, config = [], run.config
    policy = Policy(name="confidence", cost=config.decision.cost)
    pooled = run.predictions.filter(split=0, setting=config.scoring_setting).with_columns(part=pl.lit("all"))
    for (name,), own in pooled.partition_by("predictor", as_dict=True).items():
        sample = Forecast(own, Calibrator()).graded("all", "raw")
        measured = Bench.of(own, config).measure(sample, policy.actions(sample.probabilities))
        rows.append({"predictor": name} | measured.cells())
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None).with_columns(synthetic=config.data.synthetic)


def _settle_columns(header: list[str], config: Config, place: str) -> tuple[Config, str | None, str | None, list[str]]:
    """The config with each role named, the part and predictor columns, and notes on what was found."""
    data, split = config.data, config.split
    if split.by == "time" or split.repeats > 1 or data.roll_up:
        raise InputError("evaluate takes one row a record and one split. Give your own split in a column named part.")

    def needed(name: str) -> str:
        if (column := find_column(name, header)) is None:
            raise InputError(
                f'{place} has no column "{name}". It needs record_id, truth, p_O, p_BC and p_KA; '
                f"data.id and data.target rename the first two. {suggestion(name, header)}"
            )
        return column

    roles = {"id": needed(data.id or "record_id"), "target": needed(data.target or "truth")}
    probabilities = [needed(name) for name in PROBABILITIES]
    weight, predictor = data.weight or find_column("weight", header), find_column("predictor", header)
    part = split.column if split.by == "column" else find_column("part", header)
    group = split.column if split.by == "group" else find_column("group", header)
    subgroups = config.evaluation.subgroups or [name for name in header if name.lower().startswith("subgroup")]
    settled = config.model_dump()
    settled["data"] |= roles | {"weight": weight, "path": place, "narrative": None, "categorical": []}
    settled["data"]["numeric"] = [name for name in data.numeric if name in subgroups]
    settled["data"]["bins"] = {name: edges for name, edges in data.bins.items() if name in subgroups}
    settled["split"] |= {"by": "group" if group else "column" if part else "stratified", "column": group or part}
    settled["evaluation"]["subgroups"] = subgroups
    named = filter(None, [*roles.values(), *probabilities, weight, predictor, part, group, *subgroups])
    used = {find_column(name, header) for name in named}
    notes = [f"Records that share a value of {group} are dealt and resampled together."] if group else []
    if unused := [name for name in header if name not in used]:
        notes.append(f"Not used: {', '.join(unused)}. List a column in evaluation.subgroups to see figures by it.")
    return validate(Config, settled | {"settings": ["full"]}), part, predictor, notes


def _answers(table: pl.DataFrame, config: Config, column: str | None, place: str) -> dict[str, pl.DataFrame]:
    """Each predictor's logits by `record_id`, null where a probability is blank."""
    for name in filter(None, [config.data.id, column]):
        for row in table[name].is_null().arg_true():
            raise InputError(f'{place}, column "{name}": data row {row + 1:,} is blank. Fill it in, or drop the row.')
    logits = np.log(_probabilities(table, config, place))
    rows = pl.from_numpy(logits, LOGITS, orient="row").fill_nan(None).with_columns(record_id=table[str(config.data.id)])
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


def _probabilities(table: pl.DataFrame, config: Config, place: str) -> np.ndarray:
    """Checked rows that sum to 1, or are NaN throughout."""
    columns = [parse_numbers(table[c], f'{place}, column "{c}"', config.data.read.decimal) for c in PROBABILITIES]
    given = np.column_stack([column.to_numpy() for column in columns])
    total = given.sum(axis=1)
    problems = {
        "a probability outside 0 to 1. Divide percentages by 100, and turn logits into probabilities": (
            (given < -1e-9) | (given > 1 + 1e-6)
        ).any(axis=1),
        "probabilities that do not sum to 1. Divide each by their sum, or blank all three to defer the record": (
            np.abs(total - 1) > SUM_TOLERANCE
        ),
    }
    for problem, wrong in problems.items():
        if wrong.any():
            raise InputError(f"{place}: data row {wrong.argmax() + 1:,} (of {wrong.sum():,} like it) has {problem}.")
    return np.where(given <= 0, ZERO, given) / total[:, None]


def _settle_predictors(config: Config, names: list[str], place: str) -> Config:
    if not names:
        raise InputError(f"{place} has no records.")
    stated = {"decision.predictor": config.decision.predictor, "evaluation.reference": config.evaluation.reference}
    for key, name in stated.items():
        if name is not None and name not in names:
            raise InputError(f'Config, {key}: {place} has no predictor "{name}". {suggestion(name, names)}')
    decision = config.decision.model_copy(update={"predictor": config.decision.predictor or names[0]})
    return config.model_copy(update={"predictors": names, "decision": decision, "models": {}})


def _with_parts(
    records: pl.DataFrame, stated: pl.Series | None, config: Config, place: str, notes: list[str]
) -> pl.DataFrame:
    """The records with their `part` and `unit`. Without validation rows, the test rows are dealt into all the parts."""
    options = config.split
    unit = first_row_with(records["split_key"]) if options.by == "group" else np.arange(len(records))
    test = PARTS.index("test")
    part = np.full(len(records), test) if stated is None else stated_parts(stated, f'{place}, column "{stated.name}"')
    if PARTS.index("validation") not in part and (free := part == test).any():
        guarantee = 0 if PARTS.index("guarantee") in part else options.guarantee
        shares, random = np.array([0, guarantee, options.validation, options.test]), np.random.default_rng(config.seed)
        part[free] = deal(class_indices(records["truth"])[free], first_row_with(pl.Series(unit[free])), shares, random)
        notes.append("Parts were dealt at random, on the premise that the model was not trained on these records.")
    for name in ("validation", "test"):
        if PARTS.index(name) not in part:
            raise InputError(f"{place}: the {name} part is empty. Give more records or groups, or mark some as {name}.")
    names = pl.Series([TRAINED_ON, *PARTS[1:]]).gather(part)
    return records.with_columns(split=pl.lit(0), part=names, unit=unit)


def _logit_rows(held_out: pl.DataFrame, answers: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """What `analyse` takes. A record that a predictor left out is one that it failed on."""
    return pl.concat(
        held_out.select("split", "record_id", "part", "unit", "truth", "weight")
        .join(own, on="record_id", how="left", maintain_order="left")
        .with_columns(
            pl.col(LOGITS).fill_null(np.nan),
            setting=pl.lit("full"),
            predictor=pl.lit(name),
            failure=pl.when(pl.col(LOGITS[0]).is_null()).then(pl.lit(NO_PROBABILITIES)),
        )
        for name, own in answers.items()
    )


def _findings(
    rows: int, records: pl.DataFrame, dealt: pl.DataFrame, logits: pl.DataFrame, config: Config, notes: list[str]
) -> Findings:
    counts = class_counts({part: dealt.select("part", "truth").filter(part=part) for part in PARTS[1:]})
    warnings = scarcity_warnings(counts)
    for (name,), own in logits.partition_by("predictor", as_dict=True).items():
        for part in ("validation", "test"):
            if not own.filter(part=part)["failure"].has_nulls():
                raise InputError(f"{config.data.path}: {name} gives no probabilities for any {part} record.")
        if blank := own["failure"].count():
            notes.append(f"{name}: {blank:,} records lack probabilities, and are deferred.")
        for_truth = own.select(LOGITS).to_numpy()[np.arange(len(own)), class_indices(own["truth"])]
        if ruled_out := np.isclose(for_truth, np.log(ZERO), rtol=0, atol=2 * SUM_TOLERANCE).sum():
            warnings.append(
                f"{name} rules out the true class of {ruled_out:,} records. "
                f"A probability of 0 counts as {ZERO:g}, or log loss would be infinite."
            )
    if config.split.by == "group" and dealt.select(pl.col("part").n_unique().over("unit").max()).item() > 1:
        warnings.append(f"Some values of {config.split.column} occur in several parts, which flatters the figures.")
    trained_on = dealt["part"].filter(dealt["part"] == TRAINED_ON).str.strip_prefix("set aside: ")
    return Findings(
        rows=rows,
        records=len(records),
        set_aside=dict(Counter([*records["set_aside"].drop_nulls(), *trained_on])),
        parts=counts,
        population=population(config),
        notes=notes,
        warnings=warnings,
    )
