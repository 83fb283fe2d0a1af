"""From probabilities, findings and codes to how doubtful each code is."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from triage.severity import Scale

# What is assumed of coders before looking. Injuries that come to light later make a low code the commoner mistake.
CODED_TOO_LOW, CODED_TOO_HIGH = 0.08, 0.002
# A mistake that hides no severe crash counts for this much.
OTHER_MISTAKES = 0.5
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


def weigh(probabilities: np.ndarray, findings: pl.DataFrame, coded: np.ndarray, scale: Scale) -> Doubts:
    """`probabilities` are out of fold, and every record here has a code."""
    levels, rows = np.arange(scale.size), np.arange(len(coded))
    expected = _stacked(probabilities, findings, coded, scale.size)
    truth = _normalised(expected * _coding_chances(scale.size).T[coded])

    # A plain contradiction stands even where the same mistake is so common that a model would learn to expect it.
    against = findings.filter(pl.col("least") > coded[findings["item"].to_numpy()])
    strongest = against.sort("least", "trust").unique("item", keep="last")
    item, least, trust = (strongest[name].to_numpy() for name in ("item", "least", "trust"))
    shown = _normalised(expected[item] * (levels >= least[:, None]))
    truth[item] += trust[:, None] ** 2 * (shown - truth[item])

    truth[rows, coded] = 0
    hides_severe = (coded[:, None] < scale.severe) & (levels >= scale.severe)
    doubt = (truth * np.where(hides_severe, 1, OTHER_MISTAKES)).sum(axis=1)
    return Doubts(expected, truth.sum(axis=1), doubt, truth.argmax(axis=1))


def _stacked(probabilities: np.ndarray, findings: pl.DataFrame, coded: np.ndarray, levels: int) -> np.ndarray:
    """One small regression of the codes on the models' log probabilities and on each kind of finding."""
    from sklearn.linear_model import LogisticRegression

    kind = findings.select(pl.struct("source", "kind").rank("dense")).to_series().to_numpy().astype(np.int64)
    places, shape = (findings["item"].to_numpy(), kind), (len(coded), kind.max(initial=0) + 1)
    features = sparse.hstack(
        [sparse.csr_array(np.log(probabilities + _SMALLEST)), sparse.csr_array((np.ones(len(kind)), places), shape)],
        format="csr",
    )
    # Every record of a rare level is kept for the fit, and stands for itself alone.
    share = np.minimum(MOST_STACKED / levels / np.bincount(coded)[coded], 1)
    fitted = np.flatnonzero(np.random.default_rng(0).random(len(coded)) < share)
    model = LogisticRegression(C=3, max_iter=500).fit(features[fitted], coded[fitted], 1 / share[fitted])
    expected = np.full((len(coded), levels), _SMALLEST)
    expected[:, model.classes_] += model.predict_proba(features)
    return _normalised(expected)


def _coding_chances(levels: int) -> np.ndarray:
    """Rows are the true level, and columns the code given."""
    lower, higher = np.tri(levels, k=-1), np.tri(levels, k=-1).T
    chances = CODED_TOO_LOW * _normalised(lower) + CODED_TOO_HIGH * _normalised(higher)
    return chances + np.diag(1 - chances.sum(axis=1))


def _normalised(table: np.ndarray) -> np.ndarray:
    totals = table.sum(axis=1, keepdims=True)
    return table / np.where(totals > 0, totals, 1)
