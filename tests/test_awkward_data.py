"""Data that is valid but degenerate gives right figures, undefined ones or a message."""

import gzip

import numpy as np
import polars as pl
import pytest

import triage
from triage import InputError
from triage.checks.replay import replay
from triage.external import as_given
from triage.severity import DEFAULT_SCALE

P = ["p_O", "p_BC", "p_KA"]
ROW = pl.int_range(pl.len())
IS_KA = pl.col("severity").is_in(["K", "A"])
TRUTH = np.resize([0, 0, 0, 1, 1, 2], 300)


@pytest.fixture(scope="module")
def table(crashes):
    return crashes.head(400).select("crash_id", "severity", "narrative", "speed_limit", "driver_age", "light")


@pytest.fixture
def run_on(quick_run):
    return lambda table, **overrides: quick_run(table, None, settings=["redacted"], **overrides)


@pytest.fixture
def evaluate(tmp_path):
    def call(probabilities, truth=TRUTH, overrides=None, **columns):
        given = pl.from_numpy(probabilities, P, orient="row")
        given = given.with_columns(record_id=ROW, truth=np.array(DEFAULT_SCALE.levels)[truth], **columns)
        quick = {"tracking.enabled": False, "evaluation.resamples": 100}
        return triage.evaluate(given, out=tmp_path / "run", overrides=quick | (overrides or {}))

    return call


def informative(truth=TRUTH):
    odds = np.exp(np.eye(3)[truth] + np.random.default_rng(0).normal(size=(len(truth), 3)))
    return odds / odds.sum(axis=1, keepdims=True)


def at_its_point(run):
    point = run.default_point
    stated = {"calibration": "scaled", "policy": point.policy.name, "coverage": point.coverage}
    return run.results.filter(**run.key._asdict(), **stated).row(0, named=True)


def assert_figures_follow_from_the_decisions(run):
    tested, figures = run.predictions.filter(part="test", **run.key._asdict()), at_its_point(run)
    severe, kept = tested.filter(truth="KA"), tested.filter(deferred=False)
    missed = severe.filter(pl.col("decision") != "KA", deferred=False)
    np.testing.assert_allclose(tested.select(P).to_numpy().sum(axis=1), 1)
    assert figures["achieved_coverage"] == pytest.approx(len(kept) / len(tested))
    assert figures["accuracy"] == pytest.approx((kept["decision"] == kept["truth"]).mean())
    assert figures["missed_ka"] == pytest.approx(len(missed) / len(severe) if len(severe) else None)


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["train", "validation", "test"])
def test_a_class_missing_from_a_part_is_warned_of(run_on, table, lacking):
    parts = ["train", "train", "validation", "test"]
    others = [part for part in parts if part != lacking]
    part = pl.when(IS_KA).then(pl.Series(np.resize(others, 400))).otherwise(pl.Series(np.resize(parts, 400)))
    run = run_on(table.with_columns(part=part), split__by="column", split__column="part")
    assert run.findings.parts[lacking]["KA"] == 0
    assert any(lacking in warning and "KA" in warning for warning in run.findings.warnings)
    assert_figures_follow_from_the_decisions(run)


def test_a_class_missing_from_a_subgroup_has_no_rate_there(evaluate):
    area = np.where((TRUTH < 2) & (np.arange(300) < 150), "town", "country")
    found = evaluate(informative(), subgroup_area=area).table("subgroups")
    rates = dict(found.select("value", "missed_ka").rows())
    assert rates["town"] is None
    assert 0 <= rates["country"] <= 1


def test_one_class_alone_gives_no_missed_ka_and_no_guarantee(evaluate):
    run = evaluate(informative(), truth=TRUTH * 0)
    assert_figures_follow_from_the_decisions(run)
    with pytest.raises(InputError, match="0 KA records"):
        run.choose(max_missed_ka=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("narrative", [None, "The driver was killed."], ids=["blank", "all redacted"])
def test_without_any_words_the_fields_decide(run_on, table, narrative):
    run = run_on(table.with_columns(narrative=pl.lit(narrative, pl.String)), data__narrative="narrative")
    assert at_its_point(run)["failures"] == 0
    assert_figures_follow_from_the_decisions(run)
    assert replay(run).ok


def test_a_record_with_nothing_to_read_is_deferred_at_any_coverage(small_run, crashes):
    emptied = crashes.head(2).with_columns(pl.when(ROW == 0).then(pl.exclude("crash_id")).name.keep())
    assert small_run.score(emptied, coverage=1)["reason"].to_list() == [None, "nothing to read"]


def test_a_file_whose_narratives_were_stripped_is_pointed_out(small_run, crashes, tmp_path):
    crashes.head(50).with_columns(narrative=None).write_csv(tmp_path / "new.csv")
    drift = small_run.score_file(tmp_path / "new.csv", tmp_path / "graded.csv").facts.drift
    assert (drift.unseen[0].field, drift.unseen[0].records) == ("narrative", 50)
    assert "narrative" in drift.warnings[-1]


@pytest.mark.slow
def test_constant_and_empty_columns_change_no_prediction(run_on, table):
    padded = table.with_columns(state=pl.lit("TX"), unused=None, lanes=2, width=None)
    stated = {"data__categorical": ["state", "unused"], "data__numeric": ["lanes", "width"], "data__others": "infer"}
    assert run_on(padded, **stated).predictions.equals(run_on(table).predictions)


def test_a_table_in_which_nothing_varies_is_refused(run_on, table):
    with pytest.raises(InputError, match="no usable field"):
        run_on(table.select("severity", state=pl.lit("TX"), unused=None))


def test_unseen_categories_are_all_alike_and_move_no_other_record(small_run, crashes):
    few = crashes.head(20)
    first, second = (
        small_run.score(few.with_columns(light=pl.when(ROW < 10).then(pl.lit(code)).otherwise("light")))
        for code in ("Aurora", "99")
    )
    assert first.equals(second)
    assert first.tail(10).equals(small_run.score(few).tail(10))
    np.testing.assert_allclose(first.select(P).to_numpy().sum(axis=1), 1)


@pytest.mark.parametrize(("shift", "accuracy", "brier"), [(0, 1, 0), (1, 0, 2)], ids=["right", "wrong"])
def test_probabilities_of_exactly_0_and_1(evaluate, shift, accuracy, brier):
    run = evaluate(np.eye(3)[(TRUTH + shift) % 3])
    given = as_given(run).row(0, named=True)
    assert (given["accuracy"], given["brier"], given["ece"]) == pytest.approx((accuracy, brier, shift), abs=1e-4)
    assert run.results["log_loss"].is_finite().all()
    assert_figures_follow_from_the_decisions(run)


def test_tied_confidences_share_one_fate_and_the_achieved_coverage_says_so(evaluate):
    run = evaluate(np.full((300, 3), 1 / 3))
    assert run.predictions.select("decision", "deferred").n_unique() == 1
    assert at_its_point(run)["achieved_coverage"] in (0, 1)
    assert_figures_follow_from_the_decisions(run)
    assert run.choose(capacity=5, of=100).figures["test"]["achieved_coverage"] == 1


@pytest.mark.parametrize("coverage", [0, 1])
def test_coverage_0_defers_everything_and_1_nothing(evaluate, small_run, crashes, coverage):
    run = evaluate(informative(), overrides={"decision.coverage": coverage})
    assert at_its_point(run)["achieved_coverage"] == coverage
    assert_figures_follow_from_the_decisions(run)
    scored = small_run.score(crashes, coverage=coverage)
    unguarded = scored.filter(~pl.col("reason").fill_null("").str.contains("^(lost input|stated outcome)"))
    assert scored["reason"].str.starts_with("lost input").sum() < 0.02 * len(scored)
    assert unguarded["deferred"].mean() == 1 - coverage


def test_a_weight_too_large_to_sum_is_refused(evaluate):
    with pytest.raises(InputError, match='"weight": some weights are over'):
        evaluate(informative(), weight=pl.when(ROW == 1).then(1e200).otherwise(1))


def test_options_for_a_misspelt_predictor_are_refused(run_on, table):
    with pytest.raises(InputError, match='Did you mean "catboost"'):
        run_on(table, models__catbost__depth=3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda text: gzip.compress(text)[:-200], "cut short"), (lambda text: text + b'X,"Unit 1\n', "not closed")],
    ids=["truncated gzip", "unclosed quote"],
)
def test_a_file_that_ends_badly_gives_no_run_and_no_grades(small_run, crashes, tmp_path, spoil, message):
    (path := tmp_path / "new.csv").write_bytes(spoil(crashes.write_csv().encode()))
    with pytest.raises(InputError, match=message):
        triage.run(data=path, out=tmp_path / "run")
    with pytest.raises(InputError, match=message):
        small_run.score_file(path, tmp_path / "graded.csv")
    assert [found.name for found in tmp_path.glob("[!.]*")] == ["new.csv"]
