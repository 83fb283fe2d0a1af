import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from triage.config import Leakage
from triage.data.demo import DEMO_SEED, demo_cohort
from triage.leakage.control import fit_control
from triage.leakage.screen import screen_columns


@pytest.fixture(scope="module")
def cohort():
    return demo_cohort()


@pytest.fixture(scope="module")
def truth(cohort):
    return cohort["severity"].replace_strict({"O": 0, "C": 1, "B": 1, "A": 2, "K": 2}).to_numpy()


def test_the_cohort_has_the_published_shape(cohort, truth):
    assert cohort.shape == (4781, 4 + 25)
    assert cohort.columns[:4] == ["crash_id", "year", "severity", "narrative"]
    numeric = cohort.drop("year").select(pl.selectors.numeric()).columns
    assert numeric == ["speed_limit", "driver_age", "hour", "vehicles", "vehicle_year"]
    assert [(truth == level).mean() for level in range(3)] == pytest.approx([0.37, 0.53, 0.10], abs=0.005)
    assert cohort["crash_id"].is_unique().all()
    assert cohort["crash_id"].str.starts_with("SYN-").all()


def test_the_seed_alone_decides_the_cohort(cohort):
    assert demo_cohort(DEMO_SEED).equals(cohort)
    assert not demo_cohort(1).equals(cohort)


@pytest.mark.parametrize("records", [0, 1, 2, 7])
def test_any_size_has_the_same_columns(cohort, records):
    for seed in range(5):
        small = demo_cohort(seed, records)
        assert (small.height, small.schema) == (records, cohort.schema)


def test_narratives_are_varied_and_speak_of_dementia(cohort):
    narratives = cohort["narrative"]
    assert narratives.n_unique() > 0.99 * len(narratives)
    assert narratives.str.contains("(?i)dementia|alzheimer").all()
    assert 0.1 < narratives.str.contains("^[A-Z0-9 ]+$").mean() < 0.2


def test_no_predictor_is_an_outcome(cohort, truth):
    assert screen_columns(cohort.drop("severity", "narrative"), truth, []) == []


def test_narratives_hold_honest_signal_and_leak_more(cohort, truth):
    def macro_f1(setting, training=3346):
        control = fit_control(setting, cohort["narrative"][:training], truth[:training], Leakage())
        text = control.apply(cohort["narrative"])
        features = TfidfVectorizer().fit(text[:training]).transform(text)
        model = LogisticRegression(class_weight="balanced", max_iter=500).fit(features[:training], truth[:training])
        return f1_score(truth[training:], model.predict(features[training:]), average="macro")

    masked = macro_f1("masked")
    assert 0.45 < masked < 0.57
    assert macro_f1("full") > masked + 0.03
