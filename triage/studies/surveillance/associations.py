"""The regressions on documented cases and a sample of controls."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from triage.data.records import FIELD
from triage.severity import DEFAULT_SCALE
from triage.studies.design import Design
from triage.studies.inputs import references
from triage.studies.logistic import Logit, design, fit_logit, odds_table, with_intercept
from triage.studies.surveillance.config import Config
from triage.studies.surveillance.documentation import bias_grid, fit_case_control, fit_ordinal


@dataclass(frozen=True)
class CaseControl:
    rows: pl.DataFrame
    control_share: float

    @classmethod
    def draw(cls, units: pl.DataFrame, most: int, random: np.random.Generator) -> "CaseControl":
        """Among readable crashes with one eligible person: in others, the narrative may be about either."""
        alone = units.filter(pl.col("record_id").is_unique(), pl.col("status").is_in(["hit", "non-hit"]))
        controls = alone.filter(~pl.col("case"))
        chosen = controls[random.permutation(len(controls))[:most]]
        return cls(pl.concat([alone.filter("case"), chosen]), len(chosen) / max(len(controls), 1))

    def complete(self, factors: list[str], config: Config, *needed: str) -> tuple[pl.DataFrame, Design]:
        """The rows that lack no number, and their design."""
        numbers = [FIELD + name for name in factors if config.factors[name].numeric]
        rows = self.rows.drop_nulls([*numbers, *needed])
        if not factors:
            return rows, Design(np.empty((len(rows), 0)), ())
        return rows, design(rows.select(**{name: FIELD + name for name in factors}), references(config.factors))


def who_is_documented(sample: CaseControl, config: Config) -> tuple[Logit, pl.DataFrame, int, float]:
    """The fit, its table, its rows, and its area under the ROC curve on those rows."""
    from sklearn.metrics import roc_auc_score

    rows, coded = sample.complete(list(config.factors), config)
    names, x = with_intercept(coded)
    case = rows["case"].to_numpy().astype(float)
    fit = fit_case_control(names, x, case, sample.control_share, _counties(rows))
    return fit, odds_table(fit, coded), len(rows), float(roc_auc_score(case, x @ fit.coefficients))


def severity_models(sample: CaseControl, config: Config) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The odds ratio of documentation in the ordinal model and at each cut, and the bias grid."""
    rows, coded = sample.complete(config.adjust_for, config, "severity")
    names, x = with_intercept(coded)
    case, level = rows["case"].to_numpy(), rows["severity"].to_numpy()
    names, x = [names[0], "documented", *names[1:]], np.insert(x, 1, case, axis=1)
    weights, clusters = np.where(case, 1, 1 / sample.control_share), _counties(rows)
    clusters = np.arange(len(rows)) if clusters is None else clusters
    grid = bias_grid(names, x, level >= DEFAULT_SCALE.severe, weights)
    fits = {"any worse grade (ordinal)": fit_ordinal(names, x, level, weights, clusters)}
    for name, cut in {"injury against none": 1, "KA against the rest": DEFAULT_SCALE.severe}.items():
        fits[name] = fit_logit(names, x, (level >= cut).astype(float), weights, clusters)
    tables = (fit.table().filter(term="documented").with_columns(term=pl.lit(name)) for name, fit in fits.items())
    return pl.concat(tables), grid


def _counties(rows: pl.DataFrame) -> np.ndarray | None:
    if "county" not in rows.columns or rows["county"].n_unique() < 2:
        return None
    return rows["county"].fill_null("").rank("dense").to_numpy()
