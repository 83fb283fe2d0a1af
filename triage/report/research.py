"""The sections that a paper's reviewers ask for: leads, what drives severity, ablations, tuning and conformal sets."""

import polars as pl

from triage.audit import layout
from triage.evaluation.leads import SIGNIFICANCE
from triage.report import charts
from triage.report.counts import out_of, tested_records, weight_of
from triage.report.labels import column, columns, difference
from triage.report.page import Block, Chart, Column, Note, PageSection, Table
from triage.report.phrases import without_names
from triage.runs.run import Run

INPUTS_DRAWN = 12
NOT_CAUSES = (
    "These are associations that the model learnt, and not causes. An input may stand in for others that go with it, "
    "and inputs that say the same thing share their importance."
)


def splits_in_words(run: Run) -> str:
    split = run.plan.split
    if split.folds:
        return f"{split.folds} folds"
    if split.years:
        return f"the last {split.years} years, each tested on models of the years before it"
    return f"{split.repeats} splits"


def leads(run: Run) -> list[Block]:
    if (table := run.figures("leads")).is_empty():
        return []
    sentences = []
    for (figure,), rows in table.partition_by("figure", as_dict=True).items():
        close = rows.filter(~pl.col("beyond_chance"))["other"].to_list()
        verdict = "its lead over every other predictor is beyond chance"
        if close:
            verdict = f"its lead over {', '.join(close)} could be chance"
        sentences.append(f"{column(figure).label}: {rows['best'][0]} does best, and {verdict}.")
    labels = {figure: column(figure).label for figure in table["figure"]}
    shown = [
        *(Column("figure", "Figure"), Column("best", "Best"), Column("other", "Against")),
        *(
            Column("lead", "Lead", "+z.4f"),
            Column("adjusted_p", "Adjusted p", least=0.001),
            Column("beyond_chance", "Beyond chance"),
        ),
    ]
    note = (
        f"{_tested(run)}, paired. Intervals and p-values are corrected by Bonferroni's method for all "
        f"{table['comparisons'][0]} comparisons that could have been made. A lead is beyond chance where its interval "
        f"leaves out 0, which is at an adjusted p below {SIGNIFICANCE}."
    )
    named = table.with_columns(pl.col("figure").replace(labels))
    return [" ".join(sentences), Table("leads", "Is the lead real?", named, shown, note)]


def pooled(run: Run) -> list[Block]:
    if (table := run.figures("pooled")).is_empty():
        return []
    shown = columns("predictor", "accuracy", "macro_f1", "ka_recall", "cost", "log_loss", "brier", "ece")
    note = f"{table['records'][0]:,} test predictions, each calibrated within its own split. Nothing is deferred."
    is_answered, is_severe = pl.col("answered"), pl.col("truth").is_in(run.scale.levels[run.scale.severe :])
    table = _with_weights(table, run, answered=weight_of(is_answered), severe=weight_of(is_answered, is_severe))
    table = out_of(table, accuracy=pl.col("answered"), ka_recall=pl.col("severe"))
    return [Table("predictors_pooled", f"Pooled over {splits_in_words(run)}", table, shown, note)]


def discrimination(run: Run) -> list[Block]:
    if (table := run.figures("discrimination")).is_empty():
        return []
    shown = [
        *(column("predictor"), Column("at_least", "At least"), Column("share", "Share of records", ".1%")),
        *(Column("roc_auc", "ROC area"), Column("average_precision", "Precision-recall area")),
    ]
    note = f"{_tested(run)}. With no model, the ROC area is 0.5 and the precision-recall area is the share of records."
    table = out_of(_with_weights(table, run, answered=weight_of(pl.col("answered"))), share=pl.col("answered"))
    return [
        Table("discrimination", "Telling the levels apart, at each cut of the scale", table, shown, note, folded=True)
    ]


def drivers(run: Run) -> PageSection:
    if (table := run.figures("importance")).is_empty():
        return PageSection("What drives severity", [])
    own = table.filter(predictor=run.plan.scoring_predictor)
    measure = Column("importance", "Rise in log loss when shuffled", "+z.4f")
    blocks: list[Block] = [Note(NOT_CAUSES)]
    if len(own):
        top = own.head(INPUTS_DRAWN).with_columns(series="predictor")
        caption = f"The inputs that {run.plan.scoring_predictor} would miss most, with 95% intervals."
        spec = charts.intervals(top, "input", measure, [run.plan.scoring_predictor])
        blocks.append(Chart("importance", caption, spec))
    severe = run.scale.severe_name
    shown = [column("predictor"), Column("input", "Input"), measure, Column("mean_abs_shap", "Mean size of SHAP value")]
    note = (
        f"{table['records'][0]:,} test records of the split that scores. An input whose interval covers 0 has not been "
        f"shown to help, so it is given no direction. SHAP values and directions are for the log odds of {severe}."
    )
    table = table.with_columns(direction=pl.when(pl.col("importance_low") > 0).then("direction"))
    shown.append(Column("direction", "Direction", missing=""))
    blocks.append(Table("importance", "Importance of each input", table, shown, note, folded=True))
    if len(phrases := run.figures("phrases")):
        phrases = without_names(phrases, run)
        shown = [
            column("predictor"),
            Column("phrase", "Phrase"),
            Column("effect", "Effect", "+z.2f"),
            column("records"),
        ]
        note = (
            f"How much more the narrative adds to the log odds of {severe} in test records that hold the phrase than "
            "in the others. Names and rare phrases are left out."
        )
        blocks.append(Table("strongest_phrases", "The strongest phrases", phrases, shown, note, folded=True))
    return PageSection("What drives severity", blocks)


def refits(run: Run) -> PageSection:
    blocks: list[Block] = []
    if len(ablations := run.figures("ablations")):
        changes = [difference(name, "_change") for name in ("log_loss", "macro_f1", "ka_recall", "cost")]
        shown = [column("predictor"), Column("without", "Without"), column("log_loss"), *changes]
        note = f"Each predictor fitted again without those inputs, less itself with them. {_tested(run)}, paired."
        blocks.append(Table("ablations", "Ablations", ablations, shown, note))
    if len(curve := run.figures("learning_curve")):
        share, names = Column("share", "Share of training records", ".0%"), curve["predictor"].unique().sort().to_list()
        spec = charts.curves(curve.with_columns(series="predictor"), share, column("log_loss"), names, from_zero=False)
        blocks.append(Chart("learning_curve", "Test log loss as the training records grow.", spec))
        change = Column("log_loss_change", "Δ Log loss", "+z.3f", missing="")
        shown = [column("predictor"), share, *columns("log_loss", "macro_f1"), change]
        note = f"{_tested(run)}. Differences are from the fit on all training records, and are paired."
        blocks.append(Table("learning_curve", "Learning curve", curve, shown, note, folded=True))
    return PageSection("Ablations and learning curves", blocks)


def tuning(run: Run) -> PageSection:
    if not run.files.has(layout.TRIALS):
        return PageSection("Tuning", [])
    trials, loss, study = run.files.read_table(layout.TRIALS), pl.col("validation_log_loss"), ("split", "predictor")
    chosen = trials.with_columns(trials=pl.len().over(study), untuned=loss.first().over(study)).filter("chosen")
    shown = [
        *(Column("split", "Split"), column("predictor"), Column("trials", "Trials")),
        *(Column("untuned", "Log loss, as stated", ".4f"), Column("validation_log_loss", "Log loss, tuned", ".4f")),
        Column("options", "Options chosen"),
    ]
    note = "On validation rows, which chose the options, so the gain is flattered. Test rows played no part."
    return PageSection("Tuning", [Table("tuning", "The best trial of each split", chosen, shown, note, folded=True)])


def conformal_sets(run: Run) -> PageSection:
    if (table := run.figures("sets")).is_empty():
        return PageSection("Conformal sets", [])
    shown = [
        Column("level", "True level"),
        *(Column("covered", "In its set", ".1%"), Column("mean_size", "Mean levels in a set", ".2f")),
    ]
    prose = (
        f"In place of one grade, {run.plan.scoring_predictor} can give a range of adjacent levels that is meant to "
        f"hold the true one {table['confidence'][0]:.0%} of the time, whichever level that is."
    )
    note = f"{_tested(run)}. Thresholds were set on {table['calibrated_on'][0]} rows."
    own = tested_records(run).filter(predictor=run.plan.scoring_predictor)
    by_level = own.select(weight_of(pl.col("truth") == level).alias(level) for level in run.scale.levels)
    table = out_of(table, covered=pl.col("level").replace_strict(by_level.row(0, named=True)))
    return PageSection(
        "Conformal sets", [prose, Table("sets", "Coverage of each level", table, shown, note, folded=True)]
    )


def _with_weights(table: pl.DataFrame, run: Run, **weights: pl.Expr) -> pl.DataFrame:
    """Add these weights of each predictor's test records."""
    return table.join(tested_records(run).group_by("predictor").agg(**weights), "predictor", maintain_order="left")


def _tested(run: Run) -> str:
    return f"Test rows, pooled over {splits_in_words(run)}" if run.plan.split.repeats > 1 else "Test rows"
