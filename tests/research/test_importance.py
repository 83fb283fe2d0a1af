import numpy as np
import polars as pl
import pytest

from triage.checks.explain import explain
from triage.checks.export import export
from triage.predictors.protocol import Inputs
from triage.research.shap_values import Explainer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")]
LOGITS = ["logit_O", "logit_BC", "logit_KA"]


def explained(run, name, records=40):
    explainer = Explainer.of_run(run, run.pipeline(0, "redacted", [name]))
    inputs = explainer.pipeline.inputs(run.folder.read_table("data.parquet")[:records])
    return explainer, inputs, explainer.pipeline.predictors[name]


@pytest.mark.parametrize("name", ["pooled", "late_fusion", "LGBMClassifier", "GaussianNB"])
def test_a_planted_cause_ranks_first_and_planted_noise_covers_zero(planted_run, name):
    rows = {row["input"]: row for row in planted_run.table("importance").filter(predictor=name).to_dicts()}
    assert next(iter(rows)) == "speed" and rows["speed"]["importance_low"] > 0
    assert rows["speed"]["direction"] == "higher is more severe"
    assert rows["road"]["direction"].startswith('most severe for "rural"')
    for noise in ("noise", "colour"):
        assert (rows[noise]["importance_low"] or 0) <= 0 <= (rows[noise]["importance_high"] or 0)


def test_the_planted_phrase_is_the_strongest_and_a_rare_one_is_never_named(planted_run, tmp_path):
    phrases = planted_run.table("phrases").filter(predictor="pooled")
    assert "overturned" in phrases["phrase"][0] and phrases["effect"][0] > 0
    page = (planted_run.path / "report.html").read_text(encoding="utf-8")
    assert "overturned" in page and "not causes" in page and "quillfeather" not in page.lower()
    assert {"tables/importance.csv", "tables/phrases.csv"} <= set(export(planted_run.path, tmp_path / "a.zip").withheld)


@pytest.mark.parametrize("name", ["pooled", "late_fusion", "XGBClassifier", "GaussianNB", "majority"])
def test_a_records_shap_values_add_up_to_its_sealed_logits(planted_run, name):
    summed = planted_run.shap_values(predictor=name, permutations=2).group_by("record_id").agg(pl.col(LOGITS).sum())
    sealed = planted_run.predictions.filter(predictor=name, part="test")
    assert summed.sort("record_id")[LOGITS].to_numpy() == pytest.approx(
        sealed.sort("record_id")[LOGITS].to_numpy(), abs=1e-4
    )


def test_explain_covers_the_predictor_that_decides(planted_run):
    opinions = {opinion.predictor: opinion for opinion in explain(planted_run, "c0").opinions}
    assert "speed" in [found.feature for found in opinions["pooled"].evidence]


@pytest.mark.parametrize("name", ["catboost", "LGBMClassifier", "XGBClassifier", "early_fusion"])
def test_exact_values_agree_with_the_shap_package(planted_run, name):
    import shap

    explainer, inputs, predictor = explained(planted_run, name)
    if name == "early_fusion":
        matrix, background = (predictor._features(given).toarray() for given in (inputs, explainer.background))
        masker = shap.maskers.Independent(background, max_samples=len(background))
        theirs = shap.LinearExplainer((predictor.weights.T, predictor.intercept), masker).shap_values(matrix)
        sources = ["narrative"] * len(predictor.vocabulary.idf) + predictor.coding.sources(splines=True)
    else:
        matrix = predictor._matrix(inputs) if name == "catboost" else predictor.features.matrix(inputs)
        theirs = shap.TreeExplainer(predictor.model).shap_values(matrix.toarray() if "LGBM" in name else matrix)
        sources = predictor._sources() if name == "catboost" else predictor.features.sources()
    for source, ours in explainer.contributions(name, inputs).by_input.items():
        assert ours == pytest.approx(theirs[:, np.array(sources) == source].sum(axis=1), abs=1e-5)


@pytest.mark.parametrize("name", ["pooled", "GaussianNB"])
def test_other_values_are_near_the_shap_packages_for_a_black_box(planted_run, name):
    import shap

    explainer, inputs, _ = explained(planted_run, name, records=15)
    fields = pl.concat([inputs.fields, explainer.background.fields])
    narratives = pl.concat([inputs.narrative, explainer.background.narrative])

    def severe_against_mildest(rows):
        """Each cell names the record that the input is taken from."""
        rows = rows.astype(int).T
        mixed = pl.DataFrame([column.gather(own) for column, own in zip(fields, rows[:-1], strict=True)])
        logits = explainer._logits(name, Inputs(pl.Series(rows[0]), mixed, narratives.gather(rows[-1])))
        return logits[:, 2] - logits[:, 0]

    rows = np.tile(np.arange(len(fields))[:, None], fields.width + 1).astype(float)
    theirs = shap.KernelExplainer(severe_against_mildest, rows[15:47]).shap_values(rows[:15], silent=True, l1_reg=0)
    found = explainer.contributions(name, inputs).by_input
    ours = np.column_stack([found[source] @ [-1, 0, 1] for source in (*fields.columns, "narrative")])
    assert np.corrcoef((ours - ours.mean(axis=0)).ravel(), (theirs - theirs.mean(axis=0)).ravel())[0, 1] > 0.98
