import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="package")
def planted():
    """Severity follows from speed, less from the road, and from one phrase. The other columns are noise."""
    random, records = np.random.default_rng(2024), 3000
    speed, road = random.uniform(20, 80, records), random.choice(["urban", "rural", "motorway"], records)
    rolled = random.random(records) < 0.3
    risk = (speed - 50) / 22 + 0.8 * (road == "rural") + 0.8 * rolled + random.logistic(size=records)
    fillers = random.choice(["north", "south", "east", "west", "slowly", "again", "nearby", "ahead"], (records, 6))
    narratives = [
        f"Unit went {' '.join(words)} and {'overturned' if over else 'stopped'}."
        for words, over in zip(fillers, rolled, strict=True)
    ]
    narratives[:8] = [f"{text} Quillfeather drove." for text in narratives[:8]]
    return pl.DataFrame(
        {
            "crash_id": [f"c{number}" for number in range(records)],
            "year": random.integers(2019, 2023, records),
            "speed": speed.round(1),
            "road": road,
            "noise": random.normal(size=records).round(3),
            "colour": random.choice(["red", "blue", "grey"], records),
            "narrative": narratives,
            "severity": np.array(["O", "B", "K"])[np.searchsorted([0.3, 1.6], risk)],
        }
    )


@pytest.fixture(scope="package")
def planted_run(quick_run, planted):
    from lightgbm import LGBMClassifier
    from sklearn.naive_bayes import GaussianNB
    from xgboost import XGBClassifier

    classifiers = [LGBMClassifier(n_estimators=25, num_leaves=6), XGBClassifier(n_estimators=15, max_depth=2)]
    predictors = ["majority", "early_fusion", "late_fusion", *classifiers, GaussianNB(var_smoothing=0.5), "pooled"]
    explained = ["late_fusion", "LGBMClassifier", "GaussianNB"]
    options = {"settings": ["redacted"], "split__test": 0.3, "importance__predictors": explained}
    return quick_run(planted, None, predictors=predictors, split__separate_narratives=False, **options)
