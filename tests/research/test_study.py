"""A run with every research option on."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
import yaml
from lightgbm import LGBMClassifier

import triage
from triage.checks.export import export
from triage.checks.replay import replay
from triage.checks.verify import verify

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
EVERYTHING = {
    "predictors": [LGBMClassifier(n_estimators=8, num_leaves=4), "ordinal"],
    "settings": ["redacted"],
    "tuning": {"predictors": ["ordinal", "LGBMClassifier"], "trials": 5, "seconds": 3600},
    "ablations": ["speed", "narrative"],
    "learning_curve": [0.1],
}
SMALL = {"predictors": ["ordinal"], "settings": ["redacted"]}


@pytest.fixture(scope="module")
def study(quick_run, planted):
    return quick_run(planted[:1500], None, split__folds=3, **EVERYTHING)


def test_folds_test_each_record_once_and_are_pooled(study):
    tested = study.predictions.filter(part="test", predictor="ordinal")
    assert len(tested) == tested["record_id"].n_unique() == 1500
    assert study.table("pooled")["records"].to_list() == [1500, 1500]
    assert "Pooled over 3 folds" in (study.path / "report.html").read_text(encoding="utf-8")


def test_ablations_and_the_learning_curve_show_what_was_planted(study):
    losses = {row["without"]: row for row in study.table("ablations").filter(predictor="ordinal").to_dicts()}
    assert losses["speed"]["log_loss_change_low"] > losses["narrative"]["log_loss_change"] > 0
    curve = study.table("learning_curve").filter(predictor="ordinal")
    assert curve["share"].to_list() == [0.1, 1] and curve["log_loss_change_low"][0] > 0


def test_each_trial_is_recorded_and_the_best_is_the_model_that_scores(study, planted):
    trials = study.table("trials")
    assert len(trials) == 3 * 2 * 5 and trials["chosen"].sum() == 3 * 2
    own = trials.filter(split=0, predictor="ordinal")
    assert own.filter("chosen")["validation_log_loss"].item() == own["validation_log_loss"].min()
    chosen = json.loads(own.filter("chosen")["options"].item())
    loaded = triage.load(study.path)
    assert (
        chosen
        and chosen.items() <= dict(loaded.pipeline(0, "redacted", ["ordinal"]).predictors["ordinal"].options).items()
    )
    sealed = study.predictions.filter(**study.key._asdict()).join(loaded.score(planted), on="record_id")
    assert sealed["p_KA"].equals(sealed["p_KA_right"])


def test_a_spent_budget_leaves_the_predictor_as_stated(quick_run, planted):
    run = quick_run(planted[:400], None, tuning={"predictors": ["ordinal"], "seconds": 1e-9}, **SMALL)
    assert run.table("trials").select("trial", "options", "chosen").rows() == [(0, "{}", True)]


def test_it_verifies_and_replays_and_so_does_its_export(study, tmp_path):
    replayed = replay(study, refit=True)
    assert verify(study.path).ok and replayed.ok, replayed.differences
    assert not {"variants.parquet", "tables/importance.csv", "tables/ablations.csv"} & replayed.unchecked.keys()
    assert replay(triage.load(export(study.path, tmp_path / "run.zip").path)).ok


def test_test_labels_change_no_prediction_trial_or_set(quick_run, planted):
    table = planted[:1200]
    other = pl.col("severity").replace({"O": "K", "B": "O", "K": "B"})
    changed = table.with_columns(severity=pl.when(year=2022).then(other).otherwise("severity"))
    by_year = {"by": "time", "column": "year", "years": 2}
    first, second = (quick_run(given, None, split=by_year, **EVERYTHING) for given in (table, changed))
    years = first.folder.read_table("splits.parquet").join(table, left_on="record_id", right_on="crash_id")
    assert set(years.filter(part="test").select("split", "year").rows()) == {(0, 2022), (1, 2021)}
    assert years.filter(split=1, part="train")["year"].max() == 2020
    assert (first.predictions["truth"] != second.predictions["truth"]).any()
    assert first.predictions.drop("truth").equals(second.predictions.drop("truth"))
    assert first.table("trials").drop("seconds").equals(second.table("trials").drop("seconds"))
    assert first.folder.read_table("variants.parquet").equals(second.folder.read_table("variants.parquet"))
    assert first.score(table, sets=0.9).equals(second.score(table, sets=0.9))
    assert first.shap_values().equals(second.shap_values())


def test_score_adds_the_same_sets_to_a_frame_and_a_file(study, planted, tmp_path):
    (new := planted[1500:]).write_csv(tmp_path / "new.csv")
    scored = study.score(new, sets=0.9)
    study.score_file(tmp_path / "new.csv", tmp_path / "graded.parquet", sets=0.9)
    assert pl.read_parquet(tmp_path / "graded.parquet").equals(scored)
    assert (scored.filter(new["severity"] == "K")["set_high"] == "KA").mean() > 0.8
    assert scored.drop("set_low", "set_high").equals(study.score(new))


def test_the_paper_output_has_methods_and_a_reference_for_each_citation(study, tmp_path):
    study.report(tmp_path)
    methods, references = ((tmp_path / name).read_text(encoding="utf-8") for name in ("methods.md", "references.bib"))
    assert "1,500 crash records" in methods and "3 folds" in methods and study.digest[:12] in methods
    cited = set(re.findall(r"\[@(\w+)\]", methods))
    assert {"ke2017", "akiba2019"} <= cited == set(re.findall(r"^@\w+\{(\w+),", references, re.MULTILINE))
    assert {"importance.pdf", "learning_curve.pdf"} <= {file.name for file in (tmp_path / "figures").iterdir()}


def test_the_citation_file_names_this_version():
    version = re.findall(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(encoding="utf-8"), re.MULTILINE)
    assert [yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))["version"]] == version


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"ablations": ["sped"]}, 'Did you mean "speed"'),
        ({"ablations": {"all": ["fields", "narrative"]}}, "nothing to read"),
        ({"tuning": {"predictors": ["pooled"]}}, "not among the predictors"),
        ({"tuning": {"predictors": ["ordinal"], "space": {"ordinal": {"depth": [1]}}}}, 'no "depth"'),
        ({"split": {"folds": 3, "repeats": 2}}, "only one of"),
        ({"split": {"by": "time", "column": "year", "years": 4}}, "spans 4 years"),
        ({"importance": {"predictors": ["pooled"]}}, "not among the predictors"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(planted, tmp_path, stated, message):
    with pytest.raises(triage.InputError, match=message):
        triage.run(planted[:400], out=tmp_path / "run", **SMALL, **stated)
    assert not (tmp_path / "run").exists()


def test_the_same_call_gives_the_same_run_and_another_overwrites_nothing(planted, tmp_path):
    options = SMALL | {"out": tmp_path / "run", "tracking": {"enabled": False}}
    digest = triage.run(planted[:400], **options).digest
    assert triage.run(planted[:400], **options).digest == digest
    for table, seed in [(planted[:401], 0), (planted[:400], 1)]:
        with pytest.raises(triage.InputError, match="already exists"):
            triage.run(table, seed=seed, **options)
    assert verify(tmp_path / "run").ok


def test_the_tutorial_runs_and_so_does_each_cell_a_second_time(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    notebook.cells = [
        nbformat.v4.new_code_cell(c.source) for c in notebook.cells if c.cell_type == "code" for _ in "12"
    ]
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / "paper/methods.md").exists()
