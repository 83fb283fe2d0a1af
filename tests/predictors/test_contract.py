"""The promises that every predictor keeps on every scale. A new one joins by adding its options to CASES."""

import pickletools
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from triage import InputError
from triage.config.loading import load_config
from triage.predictors.protocol import Examples, Inputs, Training
from triage.predictors.registry import BUILT_IN, build, build_in_order
from triage.probability import softmax
from triage.severity import DEFAULT_SCALE, KNOWN_SCALES
from triage.severity.grading import grade

NEURAL = {
    "encoder": {"epochs": 1, "layers": 1, "learning_rate": 5e-4, "max_tokens": 64},
    "embedding": {"max_tokens": 64},
    "llm": {"cache": False, "fields": False},
}
TREES = {name: {"iterations": 40} for name in ("catboost", "stacked_trees", "word_trees", "field_trees", "wide_trees")}
# "distilbert" is a second name for "encoder".
CASES = {name: {} for name in BUILT_IN if name != "distilbert"} | {"ordered_probit": {}} | TREES | NEURAL
NAMES = [pytest.param(name, marks=pytest.mark.slow) if name in NEURAL else name for name in CASES]
CONFIG = load_config({"models": CASES})


def truth_of(crashes, scale):
    return grade(crashes["severity"], scale, "crashes").to_numpy().astype(np.int64)


def inputs_of(crashes):
    fields = crashes.drop("crash_id", "year", "severity", "narrative")
    fields = fields.with_columns(pl.selectors.numeric().cast(pl.Float64), (~pl.selectors.numeric()).cast(pl.String))
    return Inputs(pl.int_range(len(crashes), eager=True).cast(pl.String), fields, crashes["narrative"].fill_null(""))


@dataclass
class Fitted:
    name: str
    config: object
    predictors: dict
    records: pl.DataFrame

    @property
    def predictor(self):
        return self.predictors[self.name]

    def logits(self, records, **replaced):
        inputs = inputs_of(records)
        for name, predictor in (self.predictors | replaced).items():
            inputs.upstream[name] = predictor.predict(inputs).logits
        return inputs.upstream[self.name]


def fit(request, crashes, name, scale, absent=None):
    config = CONFIG
    if name in ("encoder", "embedding"):
        config = load_config({"models": {name: CASES[name] | {"model": request.getfixturevalue("shallow_encoder")}}})
    train = crashes[:600].filter(truth_of(crashes[:600], scale) != absent)
    parts = [Examples(inputs_of(rows), truth_of(rows, scale), np.ones(len(rows))) for rows in (train, crashes[600:750])]
    predictors = build_in_order([name], config, {"fields", "narrative"})
    for member, predictor in predictors.items():
        predictor.scale = scale
        predictor.fit(Training(*parts, scale=scale))
        if member != name:
            parts[1].inputs.upstream[member] = predictor.predict(parts[1].inputs).logits
    return Fitted(name, config, predictors, crashes[750:758] if name == "llm" else crashes[750:])


@pytest.fixture(scope="module", params=["ka", "ka_bc_o", "kabco"])
def scale(request):
    return KNOWN_SCALES[request.param]


@pytest.fixture(scope="module", params=NAMES)
def case(request, crashes, scale):
    fitted = fit(request, crashes, request.param, scale)
    return fitted, fitted.logits(fitted.records)


def test_logits_run_from_the_mildest_level_to_the_worst(case, scale, crashes):
    fitted, logits = case
    assert (logits.shape, logits.dtype) == ((len(fitted.records), scale.size), np.float64)
    truth, probabilities = truth_of(fitted.records, scale), softmax(logits)
    if fitted.name == "majority":
        assert probabilities[0] == pytest.approx(np.bincount(truth_of(crashes[:600], scale)) / 600)
    elif fitted.name != "llm":  # It learns nothing from labels; neural/ checks its order against transformers.
        for levels in ([0], range(scale.severe, scale.size)):  # K alone has only four records here.
            share, inside = probabilities[:, levels].sum(axis=1), np.isin(truth, levels)
            assert share[inside].mean() > share[~inside].mean()


def test_a_record_does_not_depend_on_its_batch(case):
    fitted, logits = case
    backwards, alone = fitted.logits(fitted.records.reverse()), fitted.logits(fitted.records[7])
    for found, expected in [(backwards[::-1], logits), (alone[0], logits[7])]:
        assert np.abs(softmax(found) - softmax(expected)).max() <= 1e-3
        assert fitted.name in NEURAL or np.array_equal(found, expected)


def test_a_saved_predictor_answers_alike_and_holds_no_pickle(case, scale, tmp_path):
    fitted, logits = case
    fitted.predictor.save(tmp_path)
    loaded = build(fitted.name, fitted.config)
    loaded.scale = scale
    loaded.load(tmp_path)
    assert np.array_equal(fitted.logits(fitted.records, **{fitted.name: loaded}), logits)
    for file in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"."):
            list(pickletools.genops(file.read_bytes()))


def test_unseen_and_missing_values_still_get_an_answer(case):
    fitted, _ = case
    unseen = fitted.records[:1].with_columns(pl.selectors.string() + "?").with_columns(narrative=pl.lit("zzz"))
    assert np.isfinite(fitted.logits(unseen)).all()
    assert fitted.name == "llm" or np.isfinite(fitted.logits(fitted.records.clear(1))).all()


def test_evidence_is_finite_and_by_level(case, scale):
    fitted, _ = case
    evidence = fitted.predictor.evidence(inputs_of(fitted.records[:1]))
    assert all(len(item.effect) == scale.size and np.isfinite(item.effect).all() for item in evidence)
    assert evidence or fitted.name in ("llm", "sklearn") or not fitted.predictor.reads


def test_contributions_add_up_to_the_logits(case, crashes):
    fitted, logits = case
    inputs, background, found = inputs_of(fitted.records), inputs_of(crashes[:50]), {}
    for name, predictor in fitted.predictors.items():
        found[name] = predictor.contributions(inputs, background, found)
    if found[fitted.name] is None:
        assert fitted.name in (*NEURAL, "majority", "ordered_probit")
    else:
        assert found[fitted.name].total == pytest.approx(logits, abs=1e-6)
        assert found[fitted.name].by_input.keys() <= {"narrative", *inputs.fields.columns}


@pytest.mark.parametrize("name", [name for name, case in zip(NAMES, CASES, strict=True) if case != "llm"])
def test_a_level_absent_from_training_keeps_its_column(request, crashes, name):
    fitted = fit(request, crashes, name, DEFAULT_SCALE, absent=1)
    logits = fitted.logits(fitted.records)
    assert np.isfinite(logits).all()
    assert fitted.predictor.members or softmax(logits)[:, 1].mean() < 0.02


def test_members_come_first_and_a_cycle_is_refused():
    config = load_config({"models": {"loop": {"kind": "late_fusion", "members": ["loop"]}}})
    assert list(build_in_order(["late_fusion"], config, {"fields", "narrative"})) == [
        "catboost",
        "narrative",
        "late_fusion",
    ]
    with pytest.raises(InputError, match="its own members"):
        build_in_order(["loop"], config, {"fields"})
