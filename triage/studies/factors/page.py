"""The factors study in words, tables and charts."""

from collections.abc import Sequence

import altair as alt
import polars as pl
from scipy.special import ndtri

from triage.report.page import Block, Chart, Column, Facts, Fraction, Note, PageSection, Table
from triage.studies.factors.comparison import MARGIN
from triage.studies.factors.config import Config
from triage.studies.factors.crashes import ALL
from triage.studies.factors.effects import AS_OBSERVED
from triage.studies.factors.group import Analysed
from triage.studies.intervals import interval_chart
from triage.studies.wording import KABCO, OF_THIS_SAMPLE, VIF

_CHARTED = 20
_CAUTION = (
    "These are associations among the crashes in this table, not causes. A condition that goes with milder crashes "
    "may still make crashes more likely."
)
_NO_BETTER = (
    "Nothing is found: on held-out crashes the model does no better than giving each the overall shares of the "
    "severities, so the effects below may be chance."
)
_CLEAR = (
    "The opening names an effect only if it is beyond chance after allowing for the number of terms tried, so an "
    "interval below can leave out 0 for a term that it does not name."
)
_SPREADS = (
    "An SD cannot be negative, so an interval above 0 is no proof of variation. The held-out comparison is the test."
)


def answer(groups: Sequence[Analysed], config: Config) -> list[str]:
    leaders, paragraphs, terms_tried = {}, [], sum(len(group.tables["terms"]) for group in groups)
    for group in groups:
        worst, crashes = group.tables["severities"].row(-1)
        total, effects = int(group.numbers["crashes"]), _clear_effects(group, terms_tried)
        # Ranking by the cautious end keeps a rare level with a wild estimate from leading the answer.
        raising = effects.filter(pl.col("effect_low") > 0).sort("effect_low", descending=True).head(3)
        lowering = effects.filter(pl.col("effect_high") < 0).sort("effect_high").head(2)
        where = "" if group.name == ALL else f" where {config.data.group} is {group.name}"
        found = [
            f"That chance is {way} with {_listed(rows)}."
            for way, rows in {"higher": raising, "lower": lowering}.items()
            if len(rows)
        ]
        opening = (
            f"In this sample{where}, {crashes:,} of {total:,} crashes, or {crashes / total:.1%}, are {worst}, the "
            "worst severity."
        )
        nothing = "No covariate clearly changes that chance." if _beats_class_shares(group) else _NO_BETTER
        paragraphs.append(" ".join([opening, *(found or [nothing])]))
        if len(raising):
            leaders[where] = f'"{raising["term"][0]}"'
    if len(leaders) == len(groups) > 1 and len(set(leaders.values())) == 1:
        leaders = {" in every group": leaders.popitem()[1]}
    leading = "; ".join(term + where for where, term in leaders.items())
    headline = (
        f"In this sample, the clearest sign of a worse crash is {leading}."
        if leaders
        else "Nothing in this sample clearly goes with worse crashes."
    )
    return [headline, *paragraphs, _CAUTION]


def definitions(config: Config) -> list[str]:
    if config.data.levels:
        grades = f"From the mildest, the severities are {', '.join(config.levels)}."
        if any(map(config.scale.meaning, config.levels)):
            grades += f" {KABCO}"
    else:
        grades = f"Crashes are graded {config.scale.describe()}."
    return [grades, OF_THIS_SAMPLE, _CLEAR]


def sections(groups: Sequence[Analysed], config: Config) -> list[PageSection]:
    parts = {"Effects": _effects, "Narratives": _narratives, "Model and checks": _model}
    return [
        PageSection(
            title if group.name == ALL else f"{title}: {config.data.group} {group.name}", part(group, f"g{number}")
        )
        for number, group in enumerate(groups, 1)
        for title, part in parts.items()
    ]


def _contrasts(group: Analysed) -> pl.DataFrame:
    step = pl.col("unit").round_sig_figs(3).cast(pl.String).str.strip_suffix(".0")
    against = pl.coalesce(pl.format("against {}", "reference"), pl.format("higher by {}", step))
    return group.tables["effects"].join(
        group.tables["terms"].select("term", against=against), on="term", maintain_order="left"
    )


def _worst_effects(group: Analysed) -> pl.DataFrame:
    return _contrasts(group).filter(severity=group.tables["severities"]["severity"][-1])


def _beats_class_shares(group: Analysed) -> bool:
    return group.numbers["held_out_log_loss"] < group.numbers["held_out_log_loss_class_shares"]


def _clear_effects(group: Analysed, terms_tried: int) -> pl.DataFrame:
    """Effects on the worst severity that pass Bonferroni's correction, in a model that predicts held-out crashes."""
    is_clear = pl.col("estimate").abs() > float(ndtri(1 - 0.025 / terms_tried)) * pl.col("sd")
    clear = group.tables["estimates"].filter(is_clear, _beats_class_shares(group), kind="coefficient")
    return _worst_effects(group).join(clear, "term", "semi", maintain_order="left")


def _listed(effects: pl.DataFrame) -> str:
    rows = effects.select("term", "against", "effect").rows()
    return "; ".join(f"{term}, {against} ({100 * effect:+.1f} points)" for term, against, effect in rows)


def _effects(group: Analysed, key: str) -> list[Block]:
    largest = _worst_effects(group).top_k(_CHARTED, by=pl.col("effect").abs()).sort("effect", descending=True)
    worst = group.tables["severities"]["severity"][-1]
    chart = interval_chart(largest, "term", "effect", f'Change in the chance of "{worst}"', "+.0%")
    shares = group.tables["severities"].with_columns(
        total=pl.sum("crashes"), share=pl.col("crashes") / pl.sum("crashes")
    )
    shares = shares.join(
        group.tables["probabilities"].filter(scenario=AS_OBSERVED), on="severity", maintain_order="left"
    )
    severity, chance = Column("severity", "Severity"), Column("probability", "Modelled", ".1%")
    observed = Column("share", "Observed", ".1%", fraction=Fraction("crashes", "total"))
    return [
        Chart(f"{key}_largest", "The largest effects on the worst severity, with 95% intervals", chart),
        Table(
            f"{key}_effects",
            "Average change in each severity's chance",
            _contrasts(group),
            [Column("term", "Term"), Column("against", "Change"), severity, Column("effect", "Effect", "+.1%")],
            folded=True,
        ),
        Table(
            f"{key}_shares",
            "Severities, observed and modelled",
            shares,
            [severity, Column("crashes", "Crashes"), Column("total", "Out of"), observed, chance],
        ),
        Table(
            f"{key}_scenarios",
            "Chances if every crash had one circumstance",
            group.tables["probabilities"],
            [Column("scenario", "Scenario"), severity, chance],
            folded=True,
        ),
    ]


def _narratives(group: Analysed, key: str) -> list[Block]:
    tables = group.tables
    if "keywords" not in tables:
        return []
    words = [Column("word", "Word"), Column("weight", "Prominence (mean TF-IDF)"), Column("narratives", "Narratives")]
    if tables["keywords"]["theme"].is_not_null().any():
        words.append(Column("theme", "Theme", missing=""))
    blocks: list[Block] = [Table(f"{key}_keywords", "Keywords", tables["keywords"], words, folded="topics" in tables)]
    if "topics" in tables:
        columns = [Column("topic", "Topic"), Column("share", "Share", ".0%"), Column("words", "Leading words")]
        note = "In the model, a topic's share rises at the expense of topic 1."
        line = alt.Chart(tables["coherence"]).mark_line(point=True)
        line = line.encode(
            alt.X("topics:O", title="Topics").axis(labelAngle=0), alt.Y("npmi:Q", title="Coherence (mean NPMI)")
        )
        blocks.insert(0, Table(f"{key}_topics", "Topics", tables["topics"], columns, note))
        blocks.append(
            Chart(
                f"{key}_coherence",
                "How often a topic's words occur together, by the number of topics; the highest is used",
                line,
            )
        )
    return blocks


def _model(group: Analysed, key: str) -> list[Block]:
    tables = group.tables
    comparison = [
        Column("model", "Model"),
        Column("held_out", "Held out"),
        Column("log_loss", "Log loss (lower is better)", ".4f"),
        Column("against", "Compared with", missing=""),
        Column("gain", "Gain", "+.4f", ""),
        Column("gain_se", "Standard error", ".4f", ""),
        Column("kept", "Reported"),
    ]
    columns = [
        Column("kind", "Parameter"),
        Column("term", "Term"),
        Column("estimate", "Estimate"),
        Column("sd", "Standard error"),
    ]
    if "draws" in tables:
        columns += [Column("r_hat", "R-hat (1 is converged)"), Column("ess_bulk", "Effective sample size", ",.0f")]
    terms = [Column("term", "Term"), Column("crashes", "Crashes"), Column("vif", "VIF", ".2f")]
    rule = (
        "Class shares gives every crash the overall share of each severity. The fixed model has one coefficient for "
        f"each term. A richer model must gain {MARGIN} standard errors, or be named in the config's keep."
    )
    labels = {
        "log_likelihood": "Log-likelihood at the mode",
        "waic": "Marginal WAIC (lower is better)",
        "max_r_hat": "Largest R-hat",
    }
    blocks: list[Block] = [
        Table(f"{key}_comparison", "Models on held-out crashes", tables["comparison"], comparison, rule),
        Table(f"{key}_estimates", "Parameters; positive is more severe", tables["estimates"], columns, folded=True),
    ]
    if tables["estimates"]["kind"].is_in(["coefficient SD", "gap SD"]).any():
        blocks.append(Note(_SPREADS))
    blocks += [
        Table(f"{key}_terms", "Overlap among terms", tables["terms"], terms, VIF, folded=True),
        Facts({label: group.numbers[name] for name, label in labels.items() if name in group.numbers}),
    ]
    if "draws" in tables:
        traces = alt.Chart(tables["draws"], height=50).mark_line(strokeWidth=0.8)
        traces = traces.encode(
            alt.X("draw:Q", title="Draw"),
            alt.Y("value:Q", title=None).scale(zero=False),
            alt.Color("chain:N", title="Chain"),
        )
        facets = traces.facet(alt.Facet("parameter:N", title=None), columns=1).resolve_scale(y="independent")
        blocks.append(Chart(f"{key}_traces", "The parameters that mixed worst. No transition diverged", facets))
    return blocks
