"""The promises that every predictor keeps. A new one joins by adding its options to CASES."""

import pickletools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from triage import InputError
from triage.config_loading import load_config
from triage.data.reader import read_table
from triage.data.records import class_indices, labelled_records
from triage.data.roles import resolve_roles
from triage.fitting import fit_split, screen
from triage.predictors.registry import BUILT_IN, build, line_up
from triage.probability import softmax

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
NEURAL = {
    "encoder": {"model": MINI_LM, "layers": 1, "epochs": 2, "learning_rate": 5e-4},
    "embedding": {},
    "llm": {"cache": False, "fields": False},
}
# "distilbert" is a second name for "encoder".
CASES = {name: {} for name in BUILT_IN if name != "distilbert"} | {"ordered_probit": {}} | NEURAL
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name in NEURAL)) for name in CASES]


def fit(crashes, name, classes=("O", "BC", "KA")):
    table = read_table(crashes)
    config = load_config("demo", {"predictors": [name], "settings": ["full"], "models": {name: CASES[name]}})
    config = resolve_roles(table, config)[0]
    records = labelled_records(table, config, "crashes")
    train = records[:600].filter(pl.col("truth").is_in(classes))
    parts = {"train": train, "validation": records[600:750], "guarantee": records[:0], "test": records[750:]}
    if name == "llm":
        parts |= {"validation": records[600:601], "test": records[750:758]}
    (fitted,) = fit_split(parts, screen(train, config).fields, config, 0)
    return fitted.pipeline, parts["test"]


@pytest.fixture(scope="module", params=NAMES)
def case(request, crashes):
    pipeline, records = fit(crashes, request.param)
    return request.param, pipeline, records, pipeline.predict(records)[request.param].logits


def test_logits_are_in_the_order_o_bc_ka(case):
    name, _, records, logits = case
    assert (logits.shape, logits.dtype) == ((len(records), 3), np.float64)
    truth, probabilities = class_indices(records["truth"]), softmax(logits)
    if name == "majority":
        assert probabilities[0].argsort().tolist() == [2, 0, 1]
    elif name != "llm":  # It learns nothing from labels; neural/ checks its order against transformers.
        assert all(probabilities[truth == c, c].mean() > probabilities[truth != c, c].mean() for c in (0, 2))


def test_a_record_does_not_depend_on_its_batch(case):
    name, pipeline, records, logits = case
    backwards, alone = (pipeline.predict(rows)[name].logits for rows in (records.reverse(), records[7]))
    for found, expected in [(backwards[::-1], logits), (alone[0], logits[7])]:
        assert np.abs(softmax(found) - softmax(expected)).max() <= (1e-3 if name in NEURAL else 0)
        assert name in NEURAL or np.array_equal(found, expected)


def test_a_saved_predictor_answers_alike_and_holds_no_pickle(case, tmp_path):
    name, pipeline, records, logits = case
    pipeline.predictors[name].save(tmp_path)
    loaded = build(name, pipeline.config)
    loaded.load(tmp_path)
    restored = replace(pipeline, predictors=pipeline.predictors | {name: loaded})
    assert np.array_equal(restored.predict(records)[name].logits, logits)
    for file in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"."):
            list(pickletools.genops(file.read_bytes()))


def test_unseen_and_missing_values_still_get_an_answer(case):
    name, pipeline, records, _ = case
    fields = pl.selectors.starts_with("field.")
    unseen = records[:1].with_columns((fields & pl.selectors.string()) + "?", narrative=pl.lit("zzz"))
    blank = records.clear(1).with_columns(narrative=pl.lit(""))
    prediction = pipeline.predict(pl.concat([unseen, blank]))[name]
    assert np.isfinite(prediction.logits).all()
    assert list(prediction.failures) == [None, "nothing to read"]


def test_evidence_is_finite_and_by_class(case):
    name, pipeline, records, _ = case
    evidence = pipeline.predictors[name].evidence(pipeline.inputs(records[:1]))
    assert all(len(item.effect) == 3 and np.isfinite(item.effect).all() for item in evidence)
    assert evidence or name == "llm" or not pipeline.predictors[name].reads


@pytest.mark.parametrize("name", [name for name in NAMES if name.values != ("llm",)])
def test_a_class_absent_from_training_keeps_its_column(crashes, name):
    pipeline, records = fit(crashes, name, classes=("O", "KA"))
    logits = pipeline.predict(records)[name].logits
    assert np.isfinite(logits).all()
    assert pipeline.predictors[name].members or softmax(logits)[:, 1].mean() < 0.02


def test_members_come_first_and_a_cycle_is_refused():
    config = load_config({"models": {"loop": {"kind": "late_fusion", "members": ["loop"]}}})
    assert list(line_up(["late_fusion"], config, {"fields", "narrative"})) == ["catboost", "narrative", "late_fusion"]
    with pytest.raises(InputError, match="its own members"):
        line_up(["loop"], config, {"fields"})
