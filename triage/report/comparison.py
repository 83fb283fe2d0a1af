"""Runs side by side: what differs in their configs and data, and their paired differences from the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from triage.decision.policies import DEFERRED, Graded
from triage.errors import InputError
from triage.evaluation.results import Evaluator
from triage.report import rows
from triage.report.changes import flattened
from triage.report.counts import with_counts
from triage.report.labels import against_chance, columns, difference, scale_key
from triage.report.page import Column, Note, Page, PageSection, Table, show
from triage.runs.run import Run
from triage.severity import Scale
from triage.severity.grading import level_indices

FEWEST_SHARED = 20
_AT_POINTS = "operating points"
_FIGURES = ("missed_ka", "false_ka", "cost", "macro_f1", "log_loss")
_RATES = ("achieved_coverage", "missed_ka", "false_ka")


@dataclass(frozen=True)
class Comparison:
    runs: pl.DataFrame
    """Each run's figures at its own operating point."""
    config: pl.DataFrame
    """The keys whose values differ, with a column for each run."""
    data: pl.DataFrame
    paired: pl.DataFrame
    """Each run less the first, on the test records that they share."""
    notes: list[str]
    scales: list[Scale]

    @property
    def verdicts(self) -> list[str]:
        """For each run that is paired with the first, whether chance could explain their gap in missed KA."""
        first, verdicts = self.runs.row(0, named=True), []
        weighted = f", weighted by {first['weight']}" if first["weight"] else ""
        for row in self.paired.iter_rows(named=True):
            if row["at"] != _AT_POINTS or (gap := row["missed_ka_difference"]) is None:
                continue
            shared = f"On their {row['records']:,} shared test records{weighted}, {row['run']} misses"
            if not gap:
                verdicts.append(f"{shared} as many severe crashes as {first['run']}.")
                continue
            chance = against_chance(row["missed_ka_difference_low"], row["missed_ka_difference_high"], row["mcnemar_p"])
            verdicts.append(
                f"{shared} {100 * abs(gap):.1f} {'more' if gap > 0 else 'fewer'} of every 100 severe crashes than "
                f"{first['run']}, {chance}."
            )
        return verdicts

    def page(self) -> Page:
        first, run = self.runs["run"][0], Column("run", "Run")
        own = [run, *columns("predictor", "setting", "policy"), Column("weight", "Weights", missing="none")]
        own += columns("records", "achieved_coverage", *_FIGURES)
        gaps = [run, Column("at", "At"), Column("records", "Shared"), *(difference(n, "_difference") for n in _FIGURES)]
        paired = f"Each run less {first}, with its costs and weights. Brackets hold 95% intervals."
        sections = {
            "Figures": Table("runs", "Each run at its operating point, on its own test rows", self.runs, own),
            "Paired differences": Table("paired", "Differences on shared test records", self.paired, gaps, paired),
            "Config": Table("config", "What differs in the configs", self.config),
            "Data": Table("data", "What differs in the data and code", self.data),
        }
        return Page(
            title=f"Comparison of {', '.join(self.runs['run'])}",
            answer=" ".join(map(_own_figures, self.runs.iter_rows(named=True))),
            opening=[*self.verdicts, *map(Note, self.notes), *dict.fromkeys(map(scale_key, self.scales))],
            sections=[PageSection(title, [table]) for title, table in sections.items() if len(table.frame)],
            synthetic=bool(self.runs["synthetic"].any()),
        )

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()


def _own_figures(row: Mapping[str, Any]) -> str:
    workload = f"{row['run']} sends {1 - row['achieved_coverage']:.0%} of crashes to people"
    if not row["ka_records"]:
        return f"{workload}, and met no severe one."
    if row["weight"]:
        return f"{workload}, and misses {row['missed_ka']:.1%} of severe ones, weighted by {row['weight']}."
    missed = round(row["missed_ka_numerator"])
    return f"{workload}, and misses {missed:,} of {row['ka_records']:,} severe ones, or {row['missed_ka']:.1%}."


def compare(runs: Sequence[Run]) -> Comparison:
    if len(runs) < 2:
        raise InputError("A comparison needs two runs or more. Name another; the first is the one to beat.")
    names = [run.folder.origin.name for run in runs]
    # A name heads a column, so it may be no other column's name, nor that of an interval's end.
    if len({*names, "key", "synthetic"}) < len(names) + 2 or any(name.endswith(("_low", "_high")) for name in names):
        names = [f"{name} ({position})" for position, name in enumerate(names, 1)]
    records = dict(zip(names, runs, strict=True))
    paired, notes = [], []
    for name, run in zip(names[1:], runs[1:], strict=True):
        mine, theirs, caution = _shared(run, runs[0])
        if caution:
            notes.append(f"{name} and {names[0]} {caution}.")
        if len(mine):
            paired += [{"run": name} | row for row in _differences(mine, theirs, runs[0])]
        if run.plan.data.weight != runs[0].plan.data.weight:
            notes.append(
                f"{name} is {_weighting(run)} and {names[0]} is {_weighting(runs[0])}, so their own rates describe "
                "different populations and cannot be compared. Paired differences count both runs alike."
            )
        if run.plan.decision.cost != runs[0].plan.decision.cost:
            notes.append(f"{name} has another cost matrix than {names[0]}, so their own costs cannot be compared.")
    if 0 < len(synthetic := [name for name, record in records.items() if record.plan.data.synthetic]) < len(runs):
        notes.append(f"The synthetic data is in {', '.join(synthetic)} alone.")
    return Comparison(
        runs=pl.DataFrame({"run": name} | _at_point(record) for name, record in records.items()),
        config=_differing({name: dict(flattened(r.plan.model_dump(mode="json"))) for name, r in records.items()}),
        data=_differing({name: _data_facts(record) for name, record in records.items()}),
        paired=pl.DataFrame(paired).fill_nan(None),
        notes=notes,
        scales=[run.scale for run in runs],
    )


def _at_point(run: Run) -> dict[str, Any]:
    row = with_counts(pl.DataFrame([rows.at_point(run)]), run.scale).row(0, named=True)
    kept = ["predictor", "setting", "policy", "coverage", "records", "ka_records", "achieved_coverage"]
    kept += [name + end for name in _FIGURES for end in ("", "_low", "_high")]
    kept += [rate + part for rate in _RATES for part in ("_numerator", "_denominator")]
    about = {"digest": run.folder.digest, "weight": run.plan.data.weight}
    return about | {key: row[key] for key in [*kept, "synthetic"]}


def _weighting(run: Run) -> str:
    return f"weighted by {run.plan.data.weight}" if run.plan.data.weight else "unweighted"


def _shared(run: Run, first: Run) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """Both runs' rows for the test records that they share, in one order, and anything to say about that."""
    mine, theirs = (each.forecast(each.key).part("test") for each in (run, first))
    pairs = theirs.select("record_id").join(mine, on="record_id", maintain_order="left")
    shared = theirs.filter(pl.col("record_id").is_in(pairs["record_id"].implode()))
    same_file = _hashes(run) == _hashes(first)
    if (run.scale.levels, run.scale.severe) != (first.scale.levels, first.scale.severe):
        obstacle = "grade on different scales, so their figures mean different things and they are not paired"
    elif not same_file and run.plan.data.id is None and first.plan.data.id is None:
        obstacle = "read different tables without an id column, so their records cannot be matched"
    elif len(pairs) < FEWEST_SHARED:
        obstacle = f"share {len(pairs)} test records, too few to pair; the same table and seed give the same split"
    elif differing := int((pairs["truth"] != shared["truth"]).sum()):
        obstacle = f"give {differing:,} of {len(pairs):,} shared ids different severities, so they are not paired"
    else:
        is_partial = len(pairs) < max(len(mine), len(theirs))
        return pairs, shared, f"share only {len(pairs):,} test records, and are paired on those" if is_partial else ""
    return pairs.clear(), shared.clear(), obstacle


def _differences(mine: pl.DataFrame, theirs: pl.DataFrame, first: Run) -> Iterator[dict[str, Any]]:
    evaluator = Evaluator.of(theirs, first.plan)
    base = Graded(np.empty(0), level_indices(theirs["truth"], first.scale), theirs["weight"].to_numpy())
    for at, defers in [(_AT_POINTS, pl.col("deferred")), ("nothing deferred", pl.col("failure").is_not_null())]:
        ours, base_run = [
            evaluator.measure(
                replace(base, probabilities=side.select(first.scale.probability_columns).to_numpy()),
                np.where(
                    side.select(defers).to_series(),
                    DEFERRED,
                    level_indices(side["decision"].fill_null(first.scale.severe_from), first.scale),
                ),
            )
            for side in (mine, theirs)
        ]
        cells = evaluator.difference_cells(ours, base_run, "_difference")
        yield {"at": at, "records": len(mine), "mcnemar_p": evaluator.exact_test(ours, base_run)} | cells


def _hashes(run: Run) -> list[str]:
    return [each.sha256 for each in run.manifest.inputs]


def _data_facts(run: Run) -> dict[str, str]:
    manifest, findings = run.manifest, run.findings
    return {
        "input": ", ".join(each.name for each in manifest.inputs),
        "input SHA-256": ", ".join(digest[:12] for digest in _hashes(run)),
        "rows": show(findings.rows),
        **{f"set aside: {reason}": show(count) for reason, count in findings.set_aside.items()},
        **{
            f"{part} {' / '.join(counts)}": " / ".join(map(show, counts.values()))
            for part, counts in findings.parts.items()
        },
        "commit": (manifest.commit or "")[:12] + (" (edited)" if manifest.dirty else ""),
        **manifest.libraries,
    }


def _differing(facts: Mapping[str, Mapping[str, str]]) -> pl.DataFrame:
    keys = dict.fromkeys(key for own in facts.values() for key in own)
    lines = [[key, *(own.get(key, "–") for own in facts.values())] for key in keys]
    return pl.DataFrame([row for row in lines if len(set(row[1:])) > 1], ["key", *facts], orient="row")
