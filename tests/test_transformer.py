import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from triage import InputError, LeakageControl


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_it_drops_outcome_columns_and_outcome_sentences(crashes, library):
    code = pl.col("severity").replace({"O": "1", "C": "2", "B": "2", "A": "3", "K": "3"})
    table = crashes.with_columns(code_7=code).drop("severity")
    new = table[:1].with_columns(narrative=pl.lit("Unit 1 struck a pole. The driver died at the scene."))
    if library == "pandas":
        table, new = table.to_pandas(), new.to_pandas()
    control = clone(LeakageControl()).fit(table, crashes["severity"])
    found = control.transform(new)
    assert type(found) is type(new) and list(found.columns) == list(control.get_feature_names_out())
    assert list(control.withheld_) == ["code_7"] and "code_7" not in found.columns and "speed_limit" in found.columns
    assert list(found["narrative"]) == ["Unit 1 struck a pole."]
    with pytest.raises(InputError, match="lacks the columns"):
        control.transform(new[["narrative"]])


def test_in_a_pipeline_it_takes_away_the_accuracy_that_leaked(crashes):
    texts, severe = crashes["narrative"].fill_null("").to_list(), crashes["severity"].is_in(["K", "A"]).to_numpy()
    steps = TfidfVectorizer(), LogisticRegression()
    models = make_pipeline(*steps), make_pipeline(LeakageControl(severity_map={True: "K", False: "O"}), *steps)
    leaking, controlled = (cross_val_score(model, texts, severe, cv=2, scoring="roc_auc").mean() for model in models)
    assert 0.5 < controlled < leaking - 0.05
