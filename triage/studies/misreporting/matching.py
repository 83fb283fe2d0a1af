"""Linking two tables of people, by keyed tokens or by Fellegi and Sunter's weights.

Tables hold text, null where it is missing. Links are rows of `left` and `right`, the positions in each table. If
both tables have a `day`, the right one's must fall within `window` days of the left one's.
"""

import hmac
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from triage.errors import InputError, import_extra

SIMILAR = 0.88
LEVELS = ("same", "similar", "different")
RANDOM_PAIRS = 200_000
MAX_PAIRS = 30_000_000


def soundex(names: pl.Series) -> pl.Series:
    """American Soundex of each name's letters, without their accents; null if there are none."""
    jellyfish = import_extra("jellyfish", "studies")
    letters = names.str.normalize("NFKD").str.to_uppercase().str.replace_all("[^A-Z]", "")
    distinct = letters.drop_nulls().unique()
    coded = pl.Series([jellyfish.soundex(name) or None for name in distinct], dtype=pl.String)
    return letters.replace_strict(distinct, coded, default=None, return_dtype=pl.String)


def keyed_tokens(parts: Sequence[pl.Series], key: bytes) -> pl.Series:
    """HMAC-SHA-256 of the parts joined by |, in hexadecimal; null if any is missing. A plain hash could be guessed."""
    joined = pl.select(pl.concat_str([pl.lit(part) for part in parts], separator="|")).to_series()
    return pl.Series("token", [text and hmac.digest(key, text.encode(), "sha256").hex() for text in joined], pl.String)


def candidate_pairs(
    left: pl.DataFrame, right: pl.DataFrame, blocks: Sequence[str], window: tuple[int, int] = (0, 1)
) -> pl.DataFrame:
    """Pairs that agree on any of the `blocks`, with the `gap` in days. Blanks agree with nothing."""
    dated = "day" in left.columns and "day" in right.columns
    left, right = left.with_row_index("left"), right.with_row_index("right")
    if not dated:
        left, right, window = left.with_columns(day=0), right.with_columns(day=0), (0, 0)
    found, size = [], 0
    for block in blocks:
        for gap in range(window[0], window[1] + 1):
            ours, theirs = left.select("left", block, pl.col("day") + gap), right.select("right", block, "day")
            sizes = ours.group_by(block, "day").len().join(theirs.group_by(block, "day").len(), [block, "day"])
            if (size := size + int((sizes["len"].cast(pl.Int64) * sizes["len_right"]).sum())) > MAX_PAIRS:
                raise InputError(f'Blocking on "{block}" gives over {MAX_PAIRS:,} pairs. Block on finer fields.')
            found.append(ours.join(theirs, [block, "day"]).select("left", "right", gap=abs(gap)))
    return pl.concat(found).unique().sort("gap", "left", "right")


def one_to_one(pairs: pl.DataFrame) -> pl.DataFrame:
    """Each pair in turn, unless one of its two is taken."""
    lefts, rights, kept = set(), set(), []
    for at, (left, right) in enumerate(pairs.select("left", "right").iter_rows()):
        if left not in lefts and right not in rights:
            lefts.add(left)
            rights.add(right)
            kept.append(at)
    return pairs[kept]


def agreement_levels(
    left: pl.DataFrame, right: pl.DataFrame, pairs: pl.DataFrame, fields: Sequence[str], fuzzy: Collection[str]
) -> np.ndarray:
    """(pairs, fields): the position in `LEVELS`, or 3 where either side is blank."""
    process, distance = (import_extra(f"rapidfuzz.{name}", "studies") for name in ("process", "distance"))
    levels = np.empty((len(pairs), len(fields)), np.int8)
    for at, field in enumerate(fields):
        ours, theirs = left[field].gather(pairs["left"]), right[field].gather(pairs["right"])
        levels[:, at] = ((ours != theirs).cast(pl.Int8) * 2).fill_null(3).to_numpy()
        if field in fuzzy:
            for rows in np.array_split(np.flatnonzero(levels[:, at] == 2), 1 + len(pairs) // 500_000):
                texts = ours.gather(rows).to_list(), theirs.gather(rows).to_list()
                similarity = process.cpdist(*texts, scorer=distance.JaroWinkler.similarity, dtype=np.float64)
                levels[rows[similarity >= SIMILAR], at] = 1
    return levels


@dataclass(frozen=True)
class Weights:
    """The chance of each level of each field among matches (m) and among random pairs (u)."""

    m: np.ndarray
    u: np.ndarray
    prior_log_odds: float

    def log_odds(self, levels: np.ndarray) -> np.ndarray:
        weights = np.c_[np.log(self.m / self.u), np.zeros(len(self.m))]
        each = (weight[column] for weight, column in zip(weights, levels.T, strict=True))
        return sum(each, np.full(len(levels), self.prior_log_odds))


def fit_weights(levels: np.ndarray, random_levels: np.ndarray, possible_pairs: int, most_links: int) -> Weights:
    """u from random pairs; m and the share of matches by expectation-maximisation.

    The prior is a share of all possible pairs, not of the blocked ones: u describes the former, and blocking has
    already used the agreement that it would otherwise count a second time.
    """
    packed = levels @ 4 ** np.arange(levels.shape[1])
    _, first, counts = np.unique(packed, return_index=True, return_counts=True)
    patterns, u = levels[first], _shares(random_levels, np.ones(len(random_levels)))
    m, matches = np.tile([0.9, 0.05, 0.05], (len(u), 1)), most_links / 2
    for _ in range(1000):
        weights = Weights(m, u, float(special.logit(matches / (possible_pairs + 1))))
        expected = counts * special.expit(weights.log_odds(patterns))
        m, matches, before = _shares(patterns, expected), min(max(expected.sum(), 0.5), most_links), matches
        if np.abs(m - weights.m).max() < 1e-6 and abs(matches - before) < 1e-3:
            return weights
    raise InputError("Probabilistic linkage did not converge: the fields do not tell people apart. Compare more.")


def link_probably(
    left: pl.DataFrame,
    right: pl.DataFrame,
    fields: Sequence[str],
    fuzzy: Collection[str],
    blocks: Sequence[str],
    window: tuple[int, int] = (0, 1),
    seed: int = 0,
) -> tuple[pl.DataFrame, Weights]:
    """One-to-one links whose `posterior` is a half or more, the likeliest first."""
    if len(fields) < 3:
        raise InputError("Probabilistic linkage is not identified by fewer than three fields. Compare more.")
    if (pairs := candidate_pairs(left, right, blocks, window)).is_empty():
        raise InputError("No pair of people agrees on a blocking field within the window. Check fields and dates.")
    random = np.random.default_rng(seed)
    sides = {"left": left, "right": right}
    at_random = pl.DataFrame({name: random.integers(len(side), size=RANDOM_PAIRS) for name, side in sides.items()})
    levels, random_levels = (agreement_levels(left, right, some, fields, fuzzy) for some in (pairs, at_random))
    weights = fit_weights(levels, random_levels, _possible_pairs(left, right, window), min(len(left), len(right)))
    scored = pairs.with_columns(log_odds=weights.log_odds(levels)).filter(pl.col("log_odds") >= 0)
    links = one_to_one(scored.sort("log_odds", descending=True, maintain_order=True))
    return links.with_columns(posterior=special.expit(links["log_odds"].to_numpy())), weights


def _shares(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.array([np.bincount(column, weights, 4)[:3] for column in levels.T]) + 0.5
    return counts / counts.sum(axis=1, keepdims=True)


def _possible_pairs(left: pl.DataFrame, right: pl.DataFrame, window: tuple[int, int]) -> int:
    if "day" not in left.columns or "day" not in right.columns:
        return len(left) * len(right)
    ours, theirs = left["day"].drop_nulls().to_numpy(), right["day"].drop_nulls().sort().to_numpy()
    return int((np.searchsorted(theirs, ours + window[1], "right") - np.searchsorted(theirs, ours + window[0])).sum())
