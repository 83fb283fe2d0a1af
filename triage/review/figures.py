"""What the reviews show, about the reviewers and about model and people together. Tables in, figures out.

A figure NAME comes with NAME_low and NAME_high, its 95% interval, and is NaN where it is undefined.
"""

import numpy as np
import polars as pl
from scipy import stats

from triage.decision.policies import DEFERRED
from triage.evaluation.bootstrap import LEVEL, Resamples
from triage.evaluation.intervals import Cells, defensible
from triage.evaluation.metrics import confusion, confusion_cells, decision_figures, ratio, tallies, with_intervals
from triage.review.dispatcher import SECONDS_HELD
from triage.review.question import CANNOT_TELL
from triage.review.sample_estimates import Estimate, Sample, judged_count, judged_share, true_count
from triage.severity import Scale
from triage.severity.grading import level_indices

_RESAMPLES = 1000
_SYSTEM_FIGURES = ("accuracy", "cost", "missed_ka")


def _cells(name: str, estimate: Estimate) -> Cells:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def _share(name: str, hits: pl.Series) -> Cells:
    if hits.is_empty():
        return _cells(name, Estimate(np.nan, np.nan, np.nan))
    test = stats.binomtest(int(hits.sum()), len(hits))
    return _cells(name, Estimate(test.statistic, *map(float, test.proportion_ci(LEVEL))))


def reviewer_figures(answers: pl.DataFrame, scale: Scale) -> Cells:
    """Pace and, where `truth` is known, accuracy. A record left open past its hold was a break, not work."""
    seconds = answers["seconds"].drop_nulls().sort().to_numpy()
    seconds = seconds[seconds <= SECONDS_HELD]
    # The median's distribution-free interval.
    rank = int(stats.binom.ppf((1 - LEVEL) / 2, len(seconds), 0.5))
    limits = (seconds[rank - 1], seconds[-rank]) if rank else (np.nan, np.nan)
    median = float(np.median(seconds)) if len(seconds) else np.nan
    known = answers.filter(pl.col("truth").is_not_null(), pl.col("grade") != CANNOT_TELL)
    return {
        "answers": len(answers),
        "cannot_tell": int((answers["grade"] == CANNOT_TELL).sum()),
        "after_suggestion": int(answers["informed"].sum()),
        "timed": len(seconds),
        "hours": float(seconds.sum()) / 3600 if len(seconds) else np.nan,
        **defensible(_cells("median_seconds", Estimate(median, *map(float, limits)))),
        "with_truth": len(known),
        **_share("accuracy", known["grade"] == known["truth"]),
        "confusion": [
            [len(known.filter(truth=truth, grade=given)) for given in scale.levels] for truth in scale.levels
        ],
    }


def agreement(answers: pl.DataFrame, values: list[str]) -> Cells:
    """Between each record's first two answers. Kappa is Fleiss's, since the pairs of people vary."""
    index = pl.col("grade").cast(pl.Enum(values)).to_physical().cast(pl.Int64)
    pairs = answers.group_by("item").agg(a=index.first(), b=index.get(1, null_on_oob=True)).drop_nulls().sort("item")
    kappa, kinds = np.full(2, np.nan), len(values)
    if len(pairs):
        cell = (pairs["a"] * kinds + pairs["b"]).to_numpy()
        resamples = Resamples.draw(np.arange(len(pairs)), _RESAMPLES, 0)
        table = resamples.totals((cell, np.ones(len(pairs)), kinds**2))[0].reshape(-1, kinds, kinds)
        table /= table.sum(axis=(1, 2), keepdims=True)
        chance = (((table.sum(axis=1) + table.sum(axis=2)) / 2) ** 2).sum(axis=1)
        kappa = ratio(np.trace(table, axis1=1, axis2=2) - chance, 1 - chance)
    cells = defensible(with_intervals({"kappa": kappa}))
    return {"pairs": len(pairs)} | _share("agreement", pairs["a"] == pairs["b"]) | cells


def system_figures(table: pl.DataFrame, cost: np.ndarray, scale: Scale) -> Cells | None:
    """The model alone, and model and people, on the same records with known truth.

    An open record keeps its provisional decision. One that lacks even that is left out of accuracy and cost, and is
    not counted as missed, except in `missed_ka_at_worst`, where every open KA crash is.
    """
    if (known := table.drop_nulls("truth")).is_empty():
        return None
    truth = level_indices(known["truth"], scale)
    weight = known.get_column("weight", default=pl.ones(len(known), eager=True)).to_numpy()
    unit = known["unit"].to_numpy() if "unit" in known.columns else np.arange(len(known))
    resamples = Resamples.draw(unit, _RESAMPLES, 0)

    def measured(grades: pl.Series) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        action = np.where(grades.is_null(), DEFERRED, level_indices(grades.fill_null(scale.levels[0]), scale))
        cell, shape = confusion_cells(truth, action, scale)
        figures = decision_figures(
            resamples.totals((cell, weight, int(np.prod(shape))))[0].reshape(-1, *shape), cost, scale
        )
        return {name: figures[name] for name in _SYSTEM_FIGURES}, tallies(confusion(truth, action, scale), scale)

    final = known["grade"].fill_null(known["decision"])
    (model, model_tally), (system, system_tally) = measured(known["decision"]), measured(final)
    at_worst, _ = measured(known["grade"].fill_null(scale.levels[0]))
    return {
        "records": len(known),
        "ka_records": int((truth >= scale.severe).sum()),
        "open": known["grade"].null_count(),
        "ungraded": final.null_count(),
        "model": defensible(with_intervals(model, model_tally)),
        "model_and_people": defensible(with_intervals(system, system_tally)),
        "difference": defensible(with_intervals({name: system[name] - model[name] for name in _SYSTEM_FIGURES})),
        "missed_ka_at_worst": float(at_worst["missed_ka"][0]),
    }


def service_figures(table: pl.DataFrame, scale: Scale, assumed: np.ndarray | None = None) -> Cells | None:
    """Missed KA among automatic decisions as reviewers judge it, from the part of the sample that they have reached.

    A record in that part that has no grade counts against each limit. `whole_sample` treats the rest so too.
    """
    automatic, deferred = table.filter(~pl.col("deferred")), table.filter("deferred")
    if (sample := automatic.drop_nulls("position")).is_empty():
        return None
    last = sample.filter(pl.col("status") != "open")["position"].max()
    reached = sample.filter(pl.col("position") <= (-1 if last is None else last))

    severe = list(scale.levels[scale.severe :])

    def counted(records: pl.DataFrame, drawn: pl.DataFrame, among: pl.Expr) -> Sample:
        judged, inclusion = drawn.filter(among).select("judged", "inclusion_probability")
        found, unknown = judged.is_in(severe).fill_null(False).to_numpy(), judged.is_null().to_numpy()
        return Sample.weighted(len(records.filter(among)), 1 / inclusion.to_numpy(), found, unknown)

    below = ~pl.col("decision").is_in(severe)
    lower = counted(automatic, reached, below)
    share = judged_share(lower, counted(automatic, reached, ~below), counted(deferred, deferred, pl.lit(True)))
    if (deferred["status"] == "open").any():  # They are served worst first, so those answered do not speak for them.
        share = share._replace(value=np.nan)
    return {
        "automatic": len(automatic),
        "sampled": len(sample),
        "inclusion_probability": len(sample) / len(automatic),
        "reached": len(reached),
        "without_grade": reached["judged"].null_count(),
        "automatic_o_or_bc": lower.records,
        "judged_o_or_bc": reached.filter(below)["judged"].count(),
        "judged_ka": int(reached.filter(below)["judged"].is_in(severe).sum()),
        **_cells("reviewer_judged_missed", judged_count(lower)),
        **_cells("reviewer_judged_missed_ka", share),
        **_cells("whole_sample", judged_count(counted(automatic, sample, below))),
        **({} if assumed is None else _cells("corrected_missed", true_count(lower, assumed, scale.severe))),
    }
