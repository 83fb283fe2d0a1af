"""The sections that say how well a run's predictors and policies do on test rows."""

import polars as pl

from triage.evaluation.metrics import SCENARIOS
from triage.report import charts
from triage.report.frame import Block, Chart, Column, Note, Section, Table
from triage.report.record import RunRecord
from triage.report.vocabulary import POLICIES, PUBLISHED, column, columns, difference

SMALLEST_SUBGROUP = 20
"""A value held by fewer test records is not named: it could point to a person, and its figures are noise."""

_NAMED_POLICY = pl.col("policy").replace(POLICIES)
DECISIONS = ("missed_ka", "ka_as_o", "false_ka", "cost", "macro_f1")
PAIRED = "A difference is beyond chance where its interval leaves out 0."


def predictors(run: RunRecord) -> Section:
    setting, reference = run.point.setting, run.headline["reference"]
    inputs = f"{setting} setting, " * bool(run.config.data.narrative)
    figures = ["accuracy", "macro_f1", "ka_precision", "ka_recall", "cost", "log_loss", "brier", "ece"]
    figures += ["failures"] * bool(run.predictors["failures"].sum())
    compared = ("accuracy", "macro_f1", "ka_recall", "cost", "log_loss", "brier", "ece")
    blocks: list[Block] = [
        f"The {run.point.predictor} predictor makes this run's decisions. Below, each predictor gives its most "
        "probable grade to every test crash. Lower is better for cost, log loss, Brier and ECE.",
        Table(
            "predictors",
            "Predictors with nothing deferred",
            run.predictors,
            columns("predictor", *figures),
            f"{run.headline['records']:,} test records, {inputs}calibrated. Brackets hold 95% intervals.",
        ),
    ]
    if len(others := run.predictors.filter(pl.col("predictor") != reference)):
        shown = [column("predictor"), *(difference(name, "_vs_reference") for name in compared)]
        note = f"Each predictor less {reference}, on the test records that both answered. {PAIRED}"
        blocks.append(Table("differences", f"Paired differences from {reference}", others, shown, note))
    repeated = run.table("summary", setting=setting, calibration="scaled", policy="confidence", coverage=1)
    if len(repeated):
        caption = f"Means over {run.config.split.repeats} splits"
        note = "Intervals allow for the records that splits share. Other tables show the first split, which scores."
        blocks.append(Table("predictors_splits", caption, repeated, columns("predictor", *compared), note))
    return Section("Predictors", blocks)


def deferral(run: RunRecord) -> Section:
    curves = run.frontier.filter(part="test").with_columns(series=_NAMED_POLICY)
    order = dict.fromkeys([run.point.policy.name, PUBLISHED, *curves["policy"]])
    series = [POLICIES[name] for name in order]
    risks = {"cost": "Risk against coverage: mean cost of the automatic grades", "missed_ka": "Missed severe crashes"}
    table = Table(
        "deferral",
        f"Each policy and coverage, with {run.point.predictor}",
        run.policies.with_columns(_NAMED_POLICY).sort("policy", maintain_order=True),
        columns("policy", "coverage", "achieved_coverage", "deferred_ka", *DECISIONS, "ka_recall"),
        "Test rows. Thresholds were fixed on validation rows, so achieved coverage differs a little from the aim. "
        "Ranking on test rows reproduces the published table; it cannot be used on new crashes.",
        folded=True,
    )
    drawn = [
        Chart(f"risk_{name}", f"{what}, on test rows.", charts.curves(curves, column("coverage"), column(name), series))
        for name, what in risks.items()
    ]
    return Section("Risk and coverage", [*drawn, table])


def calibration(run: RunRecord) -> Section:
    stages = {"scaled": "After scaling", "raw": "Before scaling"}
    bins = run.table("reliability", setting=run.point.setting, predictor=run.point.predictor)
    events = {
        "top": ("The most probable grade", "Stated confidence", "Share that were right"),
        "KA": ("KA alone", "Stated probability of KA", "Share that were KA"),
    }
    drawn = [
        Chart(
            f"reliability_{event.lower()}",
            f"{what}, for {run.point.predictor} on test rows. Larger marks hold more records.",
            charts.reliability(
                bins.filter(event=event).with_columns(series=pl.col("calibration").replace(stages)),
                list(stages.values()),
                *axes,
            ),
        )
        for event, (what, *axes) in events.items()
        if len(bins)
    ]
    raw = run.undeferred.filter(setting=run.point.setting, calibration="raw")
    both = run.predictors.join(raw.rename(_before), on="predictor", maintain_order="left")
    shown = [
        column(n, *stage) for n in ("ece", "log_loss", "brier") for stage in [("_raw", "{}, before"), ("", "{}, after")]
    ]
    note = f"Test rows. ECE is for the most probable grade, in {run.config.evaluation.bins} bins of equal width."
    table = Table("calibration", "Before and after scaling", both, [column("predictor"), *shown], note, folded=True)
    prose = "Can the probabilities be taken at their word? Where they can, the marks lie on the dotted diagonal."
    return Section("Calibration", [prose, *drawn, table])


def _before(name: str) -> str:
    """`ece_low` becomes `ece_raw_low`."""
    stem = name.removesuffix("_low").removesuffix("_high")
    return name if name == "predictor" else f"{stem}_raw{name.removeprefix(stem)}"


def behaviour(run: RunRecord) -> Section:
    gaps = run.predictors.with_columns(gap=pl.col("confidence_right") - pl.col("confidence_wrong"))
    shown = [*columns("predictor", "confidence_right", "confidence_wrong"), Column("gap", "Gap", "+z.3f")]
    blocks: list[Block] = [
        "Deferral works only if a predictor is less sure when it is wrong. The wider the gap, the better.",
        Table("confidence", "Confidence gap", gaps, shown, "Mean confidence on test rows, calibrated."),
    ]
    if len(pairs := run.table("agreement", setting=run.point.setting)):
        shown = [
            *(column("predictor"), Column("other", "Other predictor")),
            *(Column("label_agreement", "Same grade", ".1%"), Column("probability_distance", "Probability distance")),
        ]
        note = "Test rows that both answered. The distance is the mean absolute difference in probability."
        blocks.append(Table("agreement", "Agreement between predictors", pairs, shown, note, folded=True))
    return Section("Agreement and confidence", blocks)


def costs(run: RunRecord) -> Section:
    chosen = run.results.filter(
        setting=run.point.setting, calibration="scaled", policy=run.point.policy.name, coverage=run.point.coverage
    )
    scenarios = [Column(name, f"KA→O {as_o}, KA→BC {as_bc}") for name, (as_o, as_bc) in SCENARIOS.items()]
    matrix = pl.DataFrame(run.config.decision.cost, ["O", "BC", "KA"], orient="row")
    decided = [Column(name, f"Graded {name}", "g") for name in matrix.columns]
    return Section(
        "Cost scenarios",
        [
            "Costs are a judgement. Here the same decisions are priced with severe misses cheaper and dearer.",
            Table(
                "cost_scenarios",
                "Mean cost of the automatic grades",
                chosen,
                [*columns("predictor", "achieved_coverage"), column("cost", "", "This run's matrix"), *scenarios],
                f"Test rows, {POLICIES[run.point.policy.name].lower()} policy at {run.point.coverage:.0%} coverage.",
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


def subgroups(run: RunRecord) -> Section:
    if (every := run.table("subgroups")).is_empty():
        if run.config.evaluation.subgroups:
            return Section("Subgroups", ["This copy holds no figures by subgroup."])
        advice = "To see whether some kinds of crash are served worse, list columns under evaluation.subgroups."
        return Section("Subgroups", [advice] * run.has_models)
    data = run.config.data
    is_personal = pl.col("column").is_in([name for name in (data.id, data.narrative) if name])
    named = every.filter(pl.col("records") >= SMALLEST_SUBGROUP, ~is_personal)
    figures = columns("records", "ka_records", "achieved_coverage", "missed_ka", "false_ka", "cost", "macro_f1")
    blocks: list[Block] = []
    if len(named):
        shown = [Column("column", "Column"), Column("value", "Value"), *figures]
        note = "Test rows. Among many small groups, some will look bad by chance: read the intervals."
        blocks.append(Table("subgroups", "The operating point, by subgroup", named, shown, note))
    if len(named) < len(every):
        blocks.append(
            Note(f"Groups of under {SMALLEST_SUBGROUP} test records are left out, as they could identify someone.")
        )
    return Section("Subgroups", blocks)
