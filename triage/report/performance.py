"""The sections that say how well a run's predictors and policies do on test rows."""

import polars as pl

from triage.evaluation.metrics import SCENARIOS, scenario_cost
from triage.report import charts, research, rows
from triage.report.counts import out_of, tested_records, weight_of, with_counts
from triage.report.labels import POLICIES, PUBLISHED, column, columns, difference
from triage.report.page import Block, Chart, Column, Note, PageSection, Table
from triage.runs.run import Run

SMALLEST_SUBGROUP = 20
"""A value held by fewer test records is not named: it could point to a person, and its figures are noise."""

_NAMED_POLICY = pl.col("policy").replace(POLICIES)
DECISIONS = ("missed_ka", "ka_as_o", "false_ka", "cost", "macro_f1")
PAIRED = "A difference is beyond chance where its interval leaves out 0."
UNCORRECTED = "These intervals are not corrected for the number of comparisons, and do not say which is best."


def predictors(run: Run) -> PageSection:
    setting, point, each = run.default_point.setting, rows.at_point(run), rows.by_predictor(run)
    reference = point["reference"]
    inputs = f"{setting} setting, " if run.plan.data.narrative else ""
    figures = ["accuracy", "macro_f1", "ka_precision", "ka_recall", "cost", "log_loss", "brier", "ece"]
    if each["failures"].sum():
        figures.append("failures")
    compared = ("accuracy", "macro_f1", "ka_recall", "cost", "log_loss", "brier", "ece")
    blocks: list[Block] = [
        f"The {run.default_point.predictor} predictor makes this run's decisions. Below, each predictor gives its most "
        "probable grade to every test crash. Lower is better for cost, log loss, Brier and ECE.",
        Table(
            "predictors",
            "Predictors with nothing deferred",
            with_counts(each, run.scale),
            columns("predictor", *figures),
            f"{point['records']:,} test records, {inputs}calibrated. Brackets hold 95% intervals.",
        ),
    ]
    blocks += [*research.leads(run), *research.pooled(run), *research.discrimination(run)]
    if len(others := each.filter(pl.col("predictor") != reference)):
        shown = [column("predictor"), *(difference(name, "_vs_reference") for name in compared)]
        note = f"Each predictor less {reference}, on the test records that both answered. {UNCORRECTED}"
        blocks.append(Table("differences", f"Paired differences from {reference}", others, shown, note, folded=True))
    repeated = run.figures("summary", setting=setting, calibration="scaled", policy="confidence", coverage=1)
    if len(repeated):
        caption = f"Means over {research.splits_in_words(run)}"
        note = "Intervals allow for the records that splits share. A table that is not pooled shows the first split."
        blocks.append(Table("predictors_splits", caption, repeated, columns("predictor", *compared), note))
    return PageSection("Predictors", blocks)


def deferral(run: Run) -> PageSection:
    curves = run.figures("frontier", part="test").with_columns(series=_NAMED_POLICY)
    order = dict.fromkeys([run.default_point.policy.name, PUBLISHED, *curves["policy"]])
    series = [POLICIES[name] for name in order]
    risks = {"cost": "Risk against coverage: mean cost of the automatic grades", "missed_ka": "Missed severe crashes"}
    table = Table(
        "deferral",
        f"Each policy and coverage, with {run.default_point.predictor}",
        with_counts(rows.by_policy(run), run.scale).with_columns(_NAMED_POLICY).sort("policy", maintain_order=True),
        columns("policy", "coverage", "achieved_coverage", "deferred_ka", *DECISIONS, "ka_recall"),
        "Test rows. Thresholds were fixed on validation rows, so achieved coverage differs a little from the aim. "
        "Ranking on test rows reproduces the published table; it cannot be used on new crashes.",
        folded=True,
    )
    drawn = [
        Chart(f"risk_{name}", f"{what}, on test rows.", charts.curves(curves, column("coverage"), column(name), series))
        for name, what in risks.items()
    ]
    return PageSection("Risk and coverage", [*drawn, table])


def calibration(run: Run) -> PageSection:
    stages = {"scaled": "After scaling", "raw": "Before scaling"}
    bins = run.figures("reliability", setting=run.default_point.setting, predictor=run.default_point.predictor)
    events = {
        "top": ("The most probable grade", "Stated confidence", "Share that were right"),
        "KA": ("KA alone", "Stated probability of KA", "Share that were KA"),
    }
    drawn = [
        Chart(
            f"reliability_{event.lower()}",
            f"{what}, for {run.default_point.predictor} on test rows. Larger marks hold more records.",
            charts.reliability(
                bins.filter(event=event).with_columns(series=pl.col("calibration").replace(stages)),
                list(stages.values()),
                *axes,
            ),
        )
        for event, (what, *axes) in events.items()
        if len(bins)
    ]
    raw = rows.undeferred(run).filter(setting=run.default_point.setting, calibration="raw")
    both = rows.by_predictor(run).join(raw.rename(_before), on="predictor", maintain_order="left")
    shown = []
    for name in ("ece", "log_loss", "brier"):
        shown += [column(name, "_raw", "{}, before"), column(name, label="{}, after")]
    note = f"Test rows. ECE is for the most probable grade, in {run.plan.evaluation.bins} bins of equal width."
    table = Table("calibration", "Before and after scaling", both, [column("predictor"), *shown], note, folded=True)
    prose = "Can the probabilities be taken at their word? Where they can, the marks lie on the dotted diagonal."
    return PageSection("Calibration", [prose, *drawn, table])


def _before(name: str) -> str:
    """`ece_low` becomes `ece_raw_low`."""
    stem = name.removesuffix("_low").removesuffix("_high")
    return name if name == "predictor" else f"{stem}_raw{name.removeprefix(stem)}"


def behaviour(run: Run) -> PageSection:
    gaps = rows.by_predictor(run).with_columns(gap=pl.col("confidence_right") - pl.col("confidence_wrong"))
    shown = [*columns("predictor", "confidence_right", "confidence_wrong"), Column("gap", "Gap", "+z.3f")]
    blocks: list[Block] = [
        "Deferral works only if a predictor is less sure when it is wrong. The wider the gap, the better.",
        Table("confidence", "Confidence gap", gaps, shown, "Mean confidence on test rows, calibrated."),
    ]
    if len(pairs := run.figures("agreement", setting=run.default_point.setting)):
        shown = [
            *(column("predictor"), Column("other", "Other predictor")),
            *(Column("label_agreement", "Same grade", ".1%"), Column("probability_distance", "Probability distance")),
        ]
        note = "Test rows that both answered. The distance is the mean absolute difference in probability."
        pairs = out_of(pairs, label_agreement=pl.lit(_answered_by_both(run, pairs)))
        blocks.append(Table("agreement", "Agreement between predictors", pairs, shown, note, folded=True))
    return PageSection("Agreement and confidence", blocks)


def _answered_by_both(run: Run, pairs: pl.DataFrame) -> pl.Series:
    """For each pair of predictors, the weight of the test records that both answered."""
    answered = tested_records(run).filter(split=0).pivot("predictor", index=["record_id", "weight"], values="answered")
    names = pairs.select("predictor", "other").rows()
    weights = (weight_of(pl.col(one), pl.col(other)).alias(str(row)) for row, (one, other) in enumerate(names))
    return pl.Series(answered.select(weights).row(0))


def costs(run: Run) -> PageSection:
    chosen = run.figures(
        "results",
        setting=run.default_point.setting,
        calibration="scaled",
        policy=run.default_point.policy.name,
        coverage=run.default_point.coverage,
    )
    point, scale, scenarios = run.default_point, run.scale, []
    for name in SCENARIOS:
        misses = scenario_cost(run.plan.cost, scale, name)[scale.severe, : scale.severe]
        label = ", ".join(f"{scale.severe_from}→{scale.levels[grade]} {cost:g}" for grade, cost in enumerate(misses))
        scenarios.append(Column(name, label))
    matrix = pl.DataFrame(run.plan.cost, list(scale.levels), orient="row")
    decided = [Column(name, f"Graded {name}", "g") for name in matrix.columns]
    return PageSection(
        "Cost scenarios",
        [
            "Costs are a judgement. Here the same decisions are priced with severe misses cheaper and dearer.",
            Table(
                "cost_scenarios",
                "Mean cost of the automatic grades",
                with_counts(chosen, scale),
                [*columns("predictor", "achieved_coverage"), column("cost", "", "This run's matrix"), *scenarios],
                f"Test rows, {POLICIES[point.policy.name].lower()} policy at {point.coverage:.0%} coverage.",
            ),
            Table(
                "cost_matrix",
                "This run's cost matrix",
                matrix.with_columns(truth=pl.Series(matrix.columns)),
                [Column("truth", "True grade"), *decided],
                folded=True,
            ),
        ],
    )


def subgroups(run: Run) -> PageSection:
    if (every := run.figures("subgroups")).is_empty():
        if run.plan.evaluation.subgroups:
            return PageSection("Subgroups", ["This copy holds no figures by subgroup."])
        advice = "To see whether some kinds of crash are served worse, list columns under evaluation.subgroups."
        return PageSection("Subgroups", [advice] if run.has_models else [])
    data = run.plan.data
    is_personal = pl.col("column").is_in([name for name in (data.id, data.narrative) if name])
    named = every.filter(pl.col("records") >= SMALLEST_SUBGROUP, ~is_personal)
    figures = columns("records", "ka_records", "achieved_coverage", "missed_ka", "false_ka", "cost", "macro_f1")
    blocks: list[Block] = []
    if len(named):
        shown = [Column("column", "Column"), Column("value", "Value"), *figures]
        note = "Test rows. Among many small groups, some will look bad by chance: read the intervals."
        blocks.append(
            Table("subgroups", "The operating point, by subgroup", with_counts(named, run.scale), shown, note)
        )
    if len(named) < len(every):
        blocks.append(
            Note(f"Groups of under {SMALLEST_SUBGROUP} test records are left out, as they could identify someone.")
        )
    return PageSection("Subgroups", blocks)
