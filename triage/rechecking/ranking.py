"""Ranks coded records by doubt that the code is right."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from triage.config import Config
from triage.config.loading import ConfigSource, load_config
from triage.config.plan import Plan
from triage.config.presets import with_preset
from triage.data.databases import takes_addresses
from triage.data.folders import Sources, TableFile, table_files
from triage.data.header import name_key
from triage.data.reader import read_header
from triage.data.records import usable
from triage.data.windows import ReadLog
from triage.errors import InputError, names_arguments
from triage.rechecking.cross_fitting import MOST_FITTED, FoldModels
from triage.rechecking.doubt import doubt_from, expected_codes
from triage.rechecking.evidence import evidence_against
from triage.rechecking.findings import borne_out, column_findings
from triage.rechecking.narratives import outcome_clauses, stated_findings, summary
from triage.rechecking.sampling import sample_of
from triage.review.batch_input import coded_levels
from triage.runs.planning import plan_run
from triage.scoring.scorer import read_records
from triage.scoring.workers import Progress
from triage.severity.grading import level_names

COLUMNS = ("record_id", "coded", "suggested", "doubt", "evidence")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranking:
    records: pl.DataFrame
    """Each coded record, most doubtful first: `COLUMNS`, its `item` in the input, and its chance of being `wrong`."""
    uncoded: int
    sources: list[str]
    """Where findings came from, besides the model."""
    plan: Plan
    fields: list[str]
    """Those that the model read, and that reviewers may see."""

    @property
    def table(self) -> pl.DataFrame:
        return self.records.select(COLUMNS)


@names_arguments
@takes_addresses("data")
def recheck(
    config: ConfigSource = None,
    *,
    data: Sources,
    target: str | None = None,
    text: str | None = None,
    id: str | Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """Rank coded records by doubt that the code is right, as `triage recheck` does.

    Parameters
    ----------
    config, data, target, text, id, overrides : as for `triage.run`.

    Returns
    -------
    A row for each record that has a code, the most doubtful first.

    Examples
    --------
    >>> triage.recheck(data="march.csv").columns
    ['record_id', 'coded', 'suggested', 'doubt', 'evidence']
    """
    roles = {"data.target": target, "data.narrative": text, "data.id": id}
    stated = {key: value for key, value in roles.items() if value is not None}
    return rank(load_config(config, {**(overrides or {}), **stated}), data).table


def rank(config: Config, sources: Sources, scratch: Path | None = None) -> Ranking:
    """Models are fitted on a sample, and every record is then streamed past them. Joins wait under `scratch`."""
    with table_files(sources, scratch) as files, tempfile.TemporaryDirectory(prefix=".rows-", dir=scratch) as folder:
        reading, outcome_tables = _for_recheck(config, files)
        planned = plan_run(reading, sample_of(sources, files, reading.data))
        plan, fields = planned.plan, planned.screened.fields
        withheld = [*outcome_tables, *plan.data.excluded, *(caught.column for caught in planned.screened.caught)]
        log.info("Fitting the models that judge each code.")
        models = _fit(usable(planned.records), fields, plan)
        del planned

        ids, signals, stated, progress, start = [], [], [], Progress("Checked", 0), 0
        for batch in read_records(sources, plan, fields, plan.data.read, Path(folder), ReadLog()):
            ids.append(batch["record_id"])
            clauses = outcome_clauses(batch["narrative"])
            found = [models.log_odds(batch, clauses), summary(batch["narrative"], clauses)]
            signals.append(np.hstack(found, dtype=np.float32))
            stated.append(stated_findings(clauses, len(batch), start, plan.scale))
            start += len(batch)
            progress.add(len(batch))
        records = _with_codes(pl.concat(ids), files, plan)
        in_columns = column_findings(files, plan, records, withheld, config.data.excluded)
    findings = pl.concat([borne_out(pl.concat(stated), records["coded"], plan.scale), in_columns])

    coded = records.with_columns(item=pl.int_range(pl.len())).drop_nulls("coded")
    renumbered = coded.select("item", row=pl.int_range(pl.len()))
    findings = findings.join(renumbered, "item", maintain_order="left").with_columns(item="row")
    levels = coded["coded"].to_numpy().astype(np.int64)
    expected = expected_codes(np.concatenate(signals)[coded["item"].to_numpy()], findings, levels, plan.scale.size)
    doubts = doubt_from(expected, findings, levels, plan.scale)
    ranked = coded.with_columns(
        coded=level_names(levels, plan.scale),
        suggested=level_names(doubts.suggested, plan.scale),
        doubt=doubts.doubt,
        evidence=evidence_against(findings, doubts, levels, plan.scale),
        wrong=doubts.wrong,
    )
    ranked = ranked.sort("doubt", descending=True, maintain_order=True).with_columns(pl.col("doubt").round(4))
    return Ranking(ranked, len(records) - len(coded), findings["source"].unique().sort().to_list(), plan, fields)


def _fit(records: pl.DataFrame, fields: list[str], plan: Plan) -> FoldModels:
    records = records.sample(min(len(records), MOST_FITTED), seed=plan.seed)
    return FoldModels.fit(records, outcome_clauses(records["narrative"]), fields, plan)


def _for_recheck(config: Config, files: Sequence[TableFile]) -> tuple[Config, list[str]]:
    """The config's reading of the tables, without what only a run needs.

    An agency's preset leaves out any table of casualties. Here that table is evidence, so it is kept, and named.
    """
    columns = {name_key(column) for file in files for column in read_header(file.source, config.data.read)}
    settled = with_preset(config, lambda name: name_key(name) in columns)[0]
    preset_only = [name for name in settled.data.excluded if name not in config.data.excluded]
    tables = [name for name in preset_only if name_key(name.rpartition(".")[2]) not in columns]
    kept = {
        "preset": "none",
        "weight": None,
        "excluded": [name for name in settled.data.excluded if name not in tables],
    }
    defaults = {name: getattr(load_config(), name) for name in ("split", "decision", "evaluation")}
    changes = {"data": settled.data.model_copy(update=kept), "settings": ["full"], "predictors": ["ordinal"]}
    return settled.model_copy(update=defaults | changes), tables


def _with_codes(ids: pl.Series, files: Sequence[TableFile], plan: Plan) -> pl.DataFrame:
    if (levels := coded_levels(files, plan, ids)) is None:
        raise InputError(f'{files[0].label} has no column "{plan.data.target}". Name the codes with --target.')
    return pl.DataFrame({"record_id": ids, "coded": levels})
