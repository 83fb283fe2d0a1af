import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, log_loss

import triage
from triage.errors import InputError
from triage.external import as_given
from triage.probability import softmax
from triage.severity import DEFAULT_SCALE

P = ["p_O", "p_BC", "p_KA"]
QUICK = {"tracking.enabled": False, "evaluation.resamples": 100}
ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def table():
    """A model that is twice as sure as it should be."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(3000, 3))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    given = pl.from_numpy(softmax(2 * logits), P, orient="row")
    return given.with_columns(record_id=pl.format("c{}", ROW), truth=np.array(DEFAULT_SCALE.levels)[truth])


@pytest.fixture
def evaluate(tmp_path):
    def call(table, **overrides):
        stated = {key.replace("__", "."): value for key, value in overrides.items()}
        return triage.evaluate(table, out=tmp_path / str(len(list(tmp_path.iterdir()))), overrides=QUICK | stated)

    return call


def changed(table, row, **cells):
    return table.with_columns(pl.when(row == ROW).then(pl.lit(v)).otherwise(k).alias(k) for k, v in cells.items())


def test_figures_as_given_agree_with_scikit_learn_and_calibration_finds_the_overconfidence(table, evaluate):
    run = evaluate(table.to_pandas())
    given, truth = as_given(run).row(0, named=True), table["truth"].replace_strict(DEFAULT_SCALE.levels, range(3))
    assert given["records"] == 3000
    assert given["log_loss"] == pytest.approx(log_loss(truth, table[P]), abs=1e-6)
    assert given["macro_f1"] == pytest.approx(f1_score(truth, table[P].to_numpy().argmax(1), average="macro"), abs=1e-6)
    assert run.calibrator(run.key).temperature[0] == pytest.approx(2, abs=0.3)
    assert set(run.findings.parts) == {"validation", "guarantee", "test"}


def test_stated_parts_are_kept_and_test_labels_change_no_decision(table, evaluate):
    parts = table.with_columns(Part=pl.Series(["train", "Val", "test"] * 1000))
    run, flipped = (
        evaluate(parts),
        evaluate(parts.with_columns(truth=pl.when(Part="test").then(pl.lit("K")).otherwise("truth"))),
    )
    assert {part: sum(n.values()) for part, n in run.findings.parts.items()} == {"validation": 1000, "test": 1000}
    assert run.findings.set_aside == {"used to train the model": 1000}
    assert run.predictions.drop("truth").equals(flipped.predictions.drop("truth"))


def test_blanks_are_deferred_zeros_are_survived_and_unknown_truth_is_set_aside(table, evaluate):
    table = changed(changed(table, 0, p_KA=None), 1, p_O=1.0, p_BC=0.0, p_KA=0.0, truth="K")
    run = evaluate(changed(table, 2, truth="Unknown").with_columns(pl.col(P).round(2)))
    assert run.predictions.select("deferred", "reason", "decision").row(0) == (True, "no probabilities given", None)
    assert run.findings.set_aside == {"unknown severity": 1}
    assert any("rules out the true class" in warning for warning in run.findings.warnings)
    assert run.results["log_loss"].is_finite().all()


def test_predictors_are_compared_on_the_same_records_whatever_their_order(table, evaluate):
    guess = table.with_columns(predictor=pl.lit("A guess"), **dict.fromkeys(P, 1 / 3)).reverse()[10:]
    run = evaluate(pl.concat([table.with_columns(predictor=pl.lit("mine")), guess]))
    assert run.key.predictor == "mine"
    assert as_given(run).select("predictor", "failures").rows() == [("mine", 0), ("A_guess", 10)]
    assert run.results.filter(predictor="A_guess", calibration="scaled")["log_loss_vs_reference_low"].min() > 0


def test_groups_stay_whole_and_weights_and_subgroups_are_used(table, evaluate):
    weight = pl.when(truth="O").then(8).otherwise(1)
    run = evaluate(table.with_columns(group=ROW % 40, weight=weight, subgroup_sex=ROW % 2, extra=1))
    assert run.predictions.group_by("unit").agg(pl.col("part").n_unique())["part"].to_list() == [1] * 40
    assert np.average(run.predictions["p_O"], weights=run.predictions["weight"]) == pytest.approx(0.8, abs=0.03)
    assert run.table("subgroups")["column"].to_list() == ["subgroup_sex"] * 2
    assert "No guarantee applies" in run.findings.guarantee
    assert any(note.startswith("Not used: extra") for note in run.findings.notes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop("p_KA"), 'no column "p_KA"'),
        (lambda t: t.with_columns(pl.col(P) * 100), "percentages"),
        (lambda t: changed(t, 4, p_O=-0.2, p_BC=0.6, p_KA=0.6), "data row 5 .* outside 0 to 1"),
        (lambda t: changed(t, 4, p_O=0.5, p_BC=0.4, p_KA=0.4), "data row 5 .* sum to 1"),
        (lambda t: changed(t.cast(pl.String), 4, p_O="high"), "not a number"),
        (lambda t: changed(t, 4, record_id="c0"), 'share an id, such as "c0"'),
        (lambda t: changed(t, 4, record_id=None), "data row 5 is blank"),
        (lambda t: t.with_columns(truth=ROW % 3), "severity_map"),
        (lambda t: t.with_columns(part=pl.lit("holdout")), 'holds "holdout"'),
        (lambda t: t.with_columns(part=pl.lit("validation")), "test part is empty"),
        (lambda t: t.with_columns(p_O=None), "no probabilities for any"),
        (lambda t: t.with_columns(predictor=ROW % 2, record_id=ROW // 2), "must agree in truth"),
        (lambda t: t.with_columns(group=1), "part is empty"),
        (lambda t: t[:1], "part is empty"),
        (lambda t: t[:0], "no records"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, evaluate, tmp_path, spoil, message):
    with pytest.raises(InputError, match=message):
        evaluate(spoil(table))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_other_commands_work_on_an_evaluation(table, cli, tmp_path):
    table.write_csv(tmp_path / "given.csv", separator=";", decimal_comma=True)
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    assert "as given" in cli("evaluate", "given.csv", "--out", "run", "--details", *quick).stdout
    assert json.loads(cli("evaluate", "given.csv", "--out", "again", "--json", *quick).stdout)["as_given"]
    for command in (["verify"], ["replay"], ["report"], ["choose", "--max-missed-ka", "0.2"]):
        cli(command[0], "run", *command[1:])
    assert "no model" in cli("score", "run", "given.csv", "--out", "batch.csv", status=2).stderr
