"""From models' estimates, findings and codes to how doubtful each code is."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from triage.rechecking.findings import LEAST_TRUST
from triage.severity import Scale

# What is assumed of coders. Most mistakes are of one step, and the commonest is a severe injury that only the hospital
# finds. Each further step down is so much rarer.
SEVERE_CODED_LOWER, CODED_LOWER, EACH_FURTHER_STEP, CODED_HIGHER = 0.15, 0.05, 0.1, 0.002
# So many rightly coded records are imagined beside those that show how often a level is coded too low.
IMAGINED_RIGHT = 10
# How much each mistake matters, where one that hides a severe crash counts as 1.
TOO_LOW_MATTERS, TOO_HIGH_MATTERS = 0.5, 0.1
MOST_STACKED = 200_000
_SMALLEST = 1e-4


@dataclass(frozen=True)
class Doubts:
    expected: np.ndarray
    """By record and level, the probability of that code among records like it."""
    wrong: np.ndarray
    """The estimated chance that the code is wrong."""
    doubt: np.ndarray
    suggested: np.ndarray
    """The likeliest level other than the code."""


def doubt_from(expected: np.ndarray, findings: pl.DataFrame, coded: np.ndarray, scale: Scale) -> Doubts:
    """By Bayes' rule, from `expected_codes` and the chances of each mistake. Every record here has a code."""
    levels, rows = np.arange(scale.size), np.arange(len(coded))
    strongest = _strongest(findings)
    chances = _coding_chances(strongest["least"].to_numpy(), coded[strongest["item"].to_numpy()], scale)
    truth = _normalised(expected / chances.diagonal() * chances.T[coded])

    # A plain contradiction stands even where it is too rare for a model to learn what it means.
    trusted = _strongest(findings.filter(pl.col("trust") >= LEAST_TRUST))
    against = trusted.filter(pl.col("least") > coded[trusted["item"].to_numpy()])
    item, least, trust = (against[name].to_numpy() for name in ("item", "least", "trust"))
    shown = _normalised(expected[item] * (levels >= least[:, None]))
    truth[item] += trust[:, None] ** 2 * (shown - truth[item])

    truth[rows, coded] = 0
    hides_severe = (coded[:, None] < scale.severe) & (levels >= scale.severe)
    matters = np.select([hides_severe, levels > coded[:, None]], [1, TOO_LOW_MATTERS], TOO_HIGH_MATTERS)
    return Doubts(expected, truth.sum(axis=1), (truth * matters).sum(axis=1), truth.argmax(axis=1))


def expected_codes(signals: np.ndarray, findings: pl.DataFrame, coded: np.ndarray, levels: int) -> np.ndarray:
    """One small regression of the codes on the signals and on each kind of finding.

    `signals` are numbers that were worked out without the record's own code.
    """
    from sklearn.linear_model import LogisticRegression

    kind = findings.select(pl.struct("source", "kind").rank("dense")).to_series().to_numpy().astype(np.int64)
    places, shape = (findings["item"].to_numpy(), kind), (len(coded), kind.max(initial=0) + 1)
    has_finding = sparse.csr_array((np.ones(len(kind)), places), shape)

    def features(rows: np.ndarray) -> np.ndarray:
        return np.hstack([signals[rows], has_finding[rows].toarray()])

    # Every record of a rare level is kept for the fit, and stands for itself alone.
    share = np.minimum(MOST_STACKED / levels / np.bincount(coded)[coded], 1)
    fitted = np.flatnonzero(np.random.default_rng(0).random(len(coded)) < share)
    model = LogisticRegression(C=3, solver="newton-cholesky").fit(features(fitted), coded[fitted], 1 / share[fitted])
    expected = np.full((len(coded), levels), _SMALLEST)
    for rows in np.array_split(np.arange(len(coded)), math.ceil(len(coded) / MOST_STACKED)):
        expected[np.ix_(rows, model.classes_)] += model.predict_proba(features(rows))
    return _normalised(expected)


def _strongest(findings: pl.DataFrame) -> pl.DataFrame:
    """Each record's finding of the worst level."""
    return findings.select("item", "least", "trust").sort("least", "trust").unique("item", keep="last")


def _coding_chances(shown: np.ndarray, coded: np.ndarray, scale: Scale) -> np.ndarray:
    """By true level and code given. The assumed chance of a low code rises to what this table's findings show.

    `shown` and `coded` are the levels of the records that have a finding.
    """
    true, given = np.indices((scale.size, scale.size))
    one_step = np.where(true >= scale.severe, SEVERE_CODED_LOWER, CODED_LOWER)
    assumed = one_step * EACH_FURTHER_STEP ** (true - given - 1.0)
    seen = np.zeros((scale.size, scale.size))
    np.add.at(seen, (shown, coded), 1)
    measured = seen / (seen.sum(axis=1, keepdims=True) + IMAGINED_RIGHT)
    mistakes = np.tril(np.maximum(assumed, measured), -1) + CODED_HIGHER * _normalised((given > true).astype(float))
    return mistakes + np.diag(np.maximum(1 - mistakes.sum(axis=1), _SMALLEST))


def _normalised(table: np.ndarray) -> np.ndarray:
    totals = table.sum(axis=1, keepdims=True)
    return table / np.where(totals > 0, totals, 1)
