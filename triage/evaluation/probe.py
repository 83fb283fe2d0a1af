"""How much of the outcome a text model still reads after each leakage setting. It never sees a test row."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy import sparse

from triage.config.plan import Plan
from triage.data.records import OutcomeClass, outcome_classes
from triage.evaluation.bootstrap import Resamples, interval
from triage.evaluation.intervals import defensible
from triage.leakage.control import MASK
from triage.predictors.protocol import Inputs
from triage.predictors.vocabulary import Vocabulary
from triage.threads import one_blas_thread

MOST_RECORDS = {"train": 12_000, "validation": 3_000}
FEWEST_RECORDS = 5
"""With fewer records on either side of a contrast, its AUC is undefined."""
LEAST_SUPPORT = 50
"""A phrase that this many different narratives share cannot identify anyone."""
PHRASES = 8
MIN_RECORDS = 3  # As the text predictors' default, so that they and the probe share one TF-IDF.
CONTRASTS = {"auc": OutcomeClass.INJURY, "ka_auc": OutcomeClass.SEVERE}


class SurvivingPhrase(BaseModel):
    phrase: str
    points_to: str
    """One of: injury, no injury, KA."""
    coefficient: float
    support: int
    """The different training narratives that hold it."""


class ProbedSetting(BaseModel):
    """`auc` tells injury from none and `ka_auc` KA from the rest. A drop is from `full`, and paired."""

    setting: str
    text_kept: float | None
    """The share of the narratives' words that remain."""
    auc: float | None = None
    auc_low: float | None = None
    auc_high: float | None = None
    auc_drop: float | None = None
    auc_drop_low: float | None = None
    auc_drop_high: float | None = None
    ka_auc: float | None = None
    ka_auc_low: float | None = None
    ka_auc_high: float | None = None
    ka_auc_drop: float | None = None
    ka_auc_drop_low: float | None = None
    ka_auc_drop_high: float | None = None
    phrases: list[SurvivingPhrase] = []


class LeakageFindings(BaseModel):
    """Empty where there is no narrative."""

    probe: list[ProbedSetting] = []
    verdict: str = ""
    training_records: int = 0
    validation_records: int = 0
    injury_records: int = 0
    """Among the validation records, as are `ka_records`."""
    ka_records: int = 0


@dataclass(frozen=True)
class _Reading:
    draws: dict[str, np.ndarray]
    words: int
    phrases: list[SurvivingPhrase]


class Probe:
    """Reads each setting's inputs while a split is fitted, and then compares the settings."""

    def __init__(self, parts: Mapping[str, pl.DataFrame], plan: Plan) -> None:
        random = np.random.default_rng(plan.seed)
        self._rows = {part: np.sort(random.permutation(len(parts[part]))[:n]) for part, n in MOST_RECORDS.items()}
        self._parts = {part: parts[part][rows] for part, rows in self._rows.items()}
        self._truth = {part: outcome_classes(records, plan.scale) for part, records in self._parts.items()}
        units = self._parts["validation"]["unit"].to_numpy()
        self._resamples = Resamples.draw(units, min(plan.evaluation.resamples, 1000), plan.seed)
        self._plan = plan
        self._readings: dict[str, _Reading] = {}
        if plan.data.narrative is not None:
            import_module("sklearn.linear_model")  # Now, as settings are read on several threads.

    def read(self, setting: str, inputs: Mapping[str, Inputs]) -> None:
        """`inputs` holds each part's records under this setting."""
        if self._plan.data.narrative is not None:
            self._readings[setting] = self._fit(*(_sampled(inputs[part], rows) for part, rows in self._rows.items()))

    def findings(self) -> LeakageFindings:
        if not self._readings:
            return LeakageFindings()
        full = self._readings.get("full") or self._fit(
            *(Inputs(records["record_id"], pl.DataFrame(), records["narrative"]) for records in self._parts.values())
        )
        groups, readings = self._parts["validation"]["unit"].n_unique(), {"full": full}
        readings |= {setting: self._readings[setting] for setting in self._plan.settings}
        rows = {name: _compare(name, reading, full, groups) for name, reading in readings.items()}
        truth = self._truth["validation"]
        return LeakageFindings(
            probe=list(rows.values()),
            verdict=_verdict(rows[self._plan.scoring_setting], rows["full"]),
            training_records=len(self._truth["train"]),
            validation_records=len(truth),
            injury_records=int((truth >= OutcomeClass.INJURY).sum()),
            ka_records=int((truth == OutcomeClass.SEVERE).sum()),
        )

    def _fit(self, train: Inputs, validation: Inputs) -> _Reading:
        vocabulary = Vocabulary.fit(train, MIN_RECORDS)
        features, held_out = vocabulary.transform(train), vocabulary.transform(validation)
        distinct = features[self._parts["train"]["narrative"].is_first_distinct().to_numpy()]
        support = np.bincount(distinct.indices, minlength=features.shape[1])
        draws, phrases = {}, []
        for figure, level in CONTRASTS.items():
            positive, observed = (truth >= level for truth in self._truth.values())
            if min(np.bincount(side, minlength=2).min() for side in (positive, observed)) < FEWEST_RECORDS:
                continue
            coefficients = fit_text_model(features, positive)
            draws[figure] = auc_draws(held_out @ coefficients, observed, self._resamples)
            for points_to, sign in (
                {"KA": 1} if level == OutcomeClass.SEVERE else {"injury": 1, "no injury": -1}
            ).items():
                strength = np.where(support >= LEAST_SUPPORT, sign * coefficients, 0)
                phrases += [
                    SurvivingPhrase(
                        phrase=vocabulary.name(column),
                        points_to=points_to,
                        coefficient=round(coefficients[column], 3),
                        support=support[column],
                    )
                    for column in np.argsort(-strength, kind="stable")[:PHRASES]
                    if strength[column] > 0
                ]
        return _Reading(draws, words_in(validation.narrative), phrases)


def fit_text_model(features: sparse.csr_array, positive: np.ndarray) -> np.ndarray:
    """The coefficients of a balanced logistic regression. Its ridge is light, as giveaway words are often rare."""
    from sklearn.linear_model import LogisticRegression

    if not features.shape[1]:
        return np.zeros(0)
    model = LogisticRegression(C=10, class_weight="balanced", solver="newton-cg", tol=1e-3)
    with one_blas_thread():
        return model.fit(features, positive).coef_[0]


def auc_draws(scores: np.ndarray, positive: np.ndarray, resamples: Resamples) -> np.ndarray:
    """The observed AUC, followed by each resample's. A tie counts half."""
    drawn = np.vstack([np.ones(resamples.counts.shape[1], dtype=np.float32), resamples.counts]).T
    order = np.argsort(scores[~positive])
    others, hits = scores[~positive][order], drawn[resamples.block[positive]]
    below = np.vstack([np.zeros(drawn.shape[1]), drawn[resamples.block[~positive][order]].cumsum(axis=0)])
    beaten = (
        below[others.searchsorted(scores[positive], "left")] + below[others.searchsorted(scores[positive], "right")]
    )
    pairs = hits.sum(axis=0) * below[-1]
    return (hits * beaten).sum(axis=0) / np.where(pairs > 0, 2 * pairs, np.nan)


def words_in(narratives: pl.Series) -> int:
    """Words, apart from masks."""
    return int((narratives.str.count_matches(r"\w+") - narratives.str.count_matches(MASK, literal=True)).sum())


def _sampled(inputs: Inputs, rows: np.ndarray) -> Inputs:
    return inputs if len(rows) == len(inputs) else Inputs(inputs.ids[rows], pl.DataFrame(), inputs.narrative[rows])


def _compare(setting: str, reading: _Reading, full: _Reading, groups: int) -> ProbedSetting:
    figures = dict(reading.draws)
    if setting != "full":
        figures |= {f"{name}_drop": full.draws[name] - draws for name, draws in reading.draws.items()}
    found = {
        name + end: round(float(value), 6)
        for name, draws in figures.items()
        for end, value in zip(("", "_low", "_high"), (draws[0], *interval(draws)), strict=True)
    }
    cells: dict[str, Any] = {name: value for name, value in defensible(found, groups).items() if np.isfinite(value)}
    kept = round(reading.words / full.words, 6) if full.words else None
    return ProbedSetting(setting=setting, text_kept=kept, phrases=reading.phrases, **cells)


def _verdict(scoring: ProbedSetting, full: ProbedSetting) -> str:
    if scoring.auc is None or scoring.text_kept is None:
        return "The validation records are too few, or hold too little text, to measure what leakage remains."
    start = f"A text model tells injury crashes from the rest with an AUC of {full.auc:.2f} on full narratives"
    if scoring is full:
        return f"{start}. Nothing is hidden from the models, so they may be reading the outcome."
    return f"{start} and {scoring.auc:.2f} on {scoring.setting} ones, which keep {scoring.text_kept:.1%} of the words."
