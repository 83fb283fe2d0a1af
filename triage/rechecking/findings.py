"""What the rest of a record shows of its injuries: a statement in the narrative, a person's injury, or a count.

Findings are a frame with a row for each record and source that shows something:

item      the record's row
source    the narrative, or a column
kind      what was found, the same for every record with such a finding
least     the mildest level that agrees with it
trust     how often the codes of records with such a finding do agree with it
text      the finding, for a person to read
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from triage.config.plan import Plan
from triage.data.folders import TableFile
from triage.data.names import named_outcome
from triage.errors import InputError
from triage.rechecking.outcome_columns import OUTCOME_NAMES, outcome_cells
from triage.severity import Scale
from triage.severity.grading import grade
from triage.severity.spellings import letters_of

SCHEMA = pl.Schema({"item": pl.Int64, "source": str, "kind": str, "least": pl.Int64, "trust": float, "text": str})
# A value shows a level if this share of the crashes that have it are coded at least so high.
LEAST_TRUST = 0.7
MORE_OFTEN_THAN_NOT = 0.5
# What a value plainly means counts as so many crashes that agree. Any other needs so many of its own.
MEANING_COUNTS_AS, FEWEST_CRASHES = 6, 5
MOST_COLUMNS, LARGEST_COUNT = 12, 50
_ANY = "\ufdd0any"
_COUNTS = re.compile(r"tot|num|no of|cnt|count|killed|fatalities|deaths|injured|injuries", re.IGNORECASE)
_SEVERE = re.compile(r"serious|severe|(?<!non)(?<!non[_ -])incap", re.IGNORECASE)
_UNHURT = re.compile(r"\b(?:un|no|non|not)[_ -]?inj|unk", re.IGNORECASE)


def borne_out(stated: pl.DataFrame, coded: pl.Series, scale: Scale) -> pl.DataFrame:
    """Statements with their `trust`. Each kind shows no worse a level than most of its records' codes bear out."""
    rules = []
    for (kind, meant), rows in stated.partition_by("kind", "least", as_dict=True).items():
        trust = _trust(_at_least(coded.gather(rows["item"]), scale), meant)[: meant + 1]
        least = int(np.flatnonzero(trust > MORE_OFTEN_THAN_NOT)[-1])
        rules.append((kind, least, float(trust[least])))
    by_kind = pl.DataFrame(rules, {"kind": str, "least": int, "trust": float}, orient="row")
    return stated.drop("least").join(by_kind, "kind", maintain_order="left").select(*SCHEMA)


def column_findings(
    files: Sequence[TableFile], plan: Plan, records: pl.DataFrame, withheld: Collection[str], left_out: Collection[str]
) -> pl.DataFrame:
    """From the columns, in any table, that hold outcomes. `records` has each `record_id` and its `coded` level.

    `withheld` are the columns that no model may read, and `left_out` those that the user wants nothing to read.
    """
    found = []
    for source, column, cells in outcome_cells(files, plan, records["record_id"], withheld, left_out):
        if len(findings := _findings_of(source, column, cells, records["coded"], plan)):
            found.append(findings)
    found.sort(key=lambda findings: findings["trust"].to_numpy().mean(), reverse=True)
    return pl.concat([pl.DataFrame(schema=SCHEMA), *found[:MOST_COLUMNS]])


def _findings_of(source: str, column: str, cells: pl.DataFrame, coded: pl.Series, plan: Plan) -> pl.DataFrame:
    """Each value shows the worst level that its crashes' codes bear out. Small positive numbers are also pooled."""
    scale, number = plan.scale, pl.col("value").cast(pl.Float64, strict=False)
    if named_outcome(column) not in OUTCOME_NAMES:  # Its words may be personal, so only its numbers are used.
        cells = cells.filter(number.is_between(0, LARGEST_COUNT))
    pooled = cells.filter(number.is_between(1, LARGEST_COUNT)).with_columns(key=pl.lit(_ANY))
    keyed = pl.concat([cells.with_columns(key="value"), pooled])
    usual = _at_least(coded, scale) / coded.count()
    rules = []
    for (key,), rows in keyed.partition_by("key", as_dict=True).items():
        agreeing = _at_least(coded.gather(rows["item"].unique()), scale)
        meant = _count_means(column, scale) if key == _ANY else _value_means(key, column, plan)
        trust = _trust(agreeing, meant)
        is_known = (np.arange(scale.size) <= meant) | (agreeing[0] >= FEWEST_CRASHES)
        # It must also close most of the gap to certainty, since on some tables nearly every crash is an injury.
        shows = (trust >= np.maximum(LEAST_TRUST, (1 + usual) / 2)) & is_known
        if shows.any():
            least = int(np.flatnonzero(shows)[-1])
            rules.append((key, least, float(trust[least])))
    found = keyed.join(pl.DataFrame(rules, {"key": str, "least": int, "trust": float}, orient="row"), "key")
    worst = found.sort("least", "trust", "value").unique("item", keep="last")
    text = pl.concat_str(pl.lit(f'{source} is "'), pl.col("value").str.head(60), pl.lit('"'))
    return worst.with_columns(source=pl.lit(source), kind=pl.col("least").cast(str), text=text).select(*SCHEMA)


def _trust(agreeing: np.ndarray, meant: int) -> np.ndarray:
    """For each level, the share of a finding's crashes that are coded at least so high, helped by its plain meaning."""
    prior = MEANING_COUNTS_AS * (np.arange(len(agreeing)) <= meant)
    return (agreeing + prior) / (agreeing[0] + prior + 1)


def _at_least(coded: pl.Series, scale: Scale) -> np.ndarray:
    """How many of these codes are at each level or above it."""
    return np.bincount(coded.drop_nulls().to_numpy(), minlength=scale.size)[::-1].cumsum()[::-1]


def _count_means(column: str, scale: Scale) -> int:
    """The level that a positive count in this column plainly means, or 0."""
    outcome = named_outcome(column)
    if outcome not in ("injuries", "deaths") or not _COUNTS.search(column) or _UNHURT.search(column.replace("_", " ")):
        return 0
    if outcome == "deaths":
        return scale.size - 1
    return scale.severe if _SEVERE.search(column) else first_injury(scale)


def _value_means(value: str, column: str, plan: Plan) -> int:
    """The level that a person's injury plainly means, or 0."""
    if named_outcome(column) in ("injuries", "severity") and not _COUNTS.search(column):
        with suppress(InputError):
            return grade(pl.Series([value]), plan.scale, "", plan.data.severity_map)[0] or 0
    return 0


def first_injury(scale: Scale) -> int:
    """1 if the mildest level is that of no injury. Otherwise any level may hold an injury."""
    return int(letters_of(scale.levels[0]) == "O")
