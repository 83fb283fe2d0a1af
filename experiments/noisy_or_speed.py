"""NoisyOR against the same model written with CountVectorizer: python experiments/noisy_or_speed.py [NARRATIVES]

CISS narratives are drawn with replacement and given a made-up street, so that the vocabulary keeps growing as a
state's does. Each side learns the rollover box from three quarters of them and scores the rest.
"""

import sys
import time

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import CountVectorizer
from timing import data_file

from triage.studies.misreporting.config import Model
from triage.studies.misreporting.noisy_or import NoisyOr


def plain(training: list[str], flag: np.ndarray, scored: list[str]) -> np.ndarray:
    # Python counts a fraction such as ¼ as a word; the project's tokeniser does not.
    counter = CountVectorizer(ngram_range=(1, 2), token_pattern=r"[^\W¼½¾]+", min_df=5)
    counts = counter.fit_transform(training)
    p = (counts.T @ flag.astype(int) + 1) / (counts.T @ np.ones(len(flag)) + 2)
    return counter.transform(scored) @ np.where(p >= 0.5, -np.log1p(-p), 0)


def ours(training: pl.Series, flag: np.ndarray, scored: pl.Series) -> np.ndarray:
    model = NoisyOr.fit(training, flag, Model(min_probability=[0.5], min_narratives=[5]))
    return model.occurrences(scored) @ model.weights


def main(size: int) -> None:
    crashes = pl.read_csv(data_file("ciss_2017_2021.csv"), columns=["narrative", "rollover"])
    crashes = crashes.sample(size, with_replacement=True, seed=0)
    streets = pl.Series(np.random.default_rng(0).integers(size // 5, size=size)).cast(pl.String)
    texts, cut = crashes["narrative"] + " On street" + streets, size * 3 // 4
    flag, listed = (crashes["rollover"] == "yes").to_numpy()[:cut], texts.to_list()
    start = time.perf_counter()
    found = ours(texts[:cut], flag, texts[cut:])
    middle = time.perf_counter()
    expected = plain(listed[:cut], flag, listed[cut:])
    own, theirs = middle - start, time.perf_counter() - middle
    print(
        f"{size:,} narratives: {own:.1f} s against {theirs:.1f} s for CountVectorizer, {theirs / own:.1f} times as fast"
    )
    print(f"Largest difference in evidence: {np.abs(found - expected).max():.1e}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300_000)
