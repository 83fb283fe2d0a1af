import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from triage.config.loading import load_config
from triage.config.plan import Plan
from triage.evaluation import probe as probe_module
from triage.evaluation.bootstrap import Resamples
from triage.evaluation.probe import Probe, auc_draws
from triage.leakage.control import fit_control
from triage.predictors.protocol import Inputs
from triage.severity import DEFAULT_SCALE
from triage.severity.grading import level_indices

ENDINGS = {"O": "No injuries were reported.", "BC": "He had minor injuries.", "KA": "He was killed instantly."}


def cohort(records=900):
    """Only the last sentence says anything of severity."""
    random = np.random.default_rng(0)
    truth = random.choice(list(ENDINGS), records)
    text = [f"Car {random.integers(10**6)} hit pole {random.integers(30)} today. {ENDINGS[name]}" for name in truth]
    return pl.DataFrame({"narrative": text, "truth": truth, "unit": range(records), "record_id": range(records)})


def probed(records, settings):
    config = Plan.settled(load_config("sgo", {"settings": settings}), {"scale": DEFAULT_SCALE})
    parts = {"train": records[: len(records) * 2 // 3], "validation": records[len(records) * 2 // 3 :]}
    probe, train = Probe(parts, config), parts["train"]
    for setting in settings:
        options = config.leakage.model_copy(update={"mined_per_class": 0})
        control = fit_control(setting, train["narrative"], level_indices(train["truth"], DEFAULT_SCALE), options)
        inputs = {k: Inputs(v["record_id"], pl.DataFrame(), control.apply(v["narrative"])) for k, v in parts.items()}
        probe.read(setting, inputs)
    return probe.findings()


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=30))
def test_auc_agrees_with_scikit_learn_in_every_resample(rows):
    scores, positive = map(np.array, zip(*rows, (1, True), (2, False), strict=True))
    resamples = Resamples.draw(np.arange(len(scores)), 3, 0)
    for found, weight in zip(
        auc_draws(scores, positive, resamples), [positive * 0 + 1, *resamples.counts[:, resamples.block]], strict=True
    ):
        if weight[positive].any() and weight[~positive].any():
            assert found == pytest.approx(roc_auc_score(positive, scores, sample_weight=weight))
        else:
            assert np.isnan(found)


def test_the_probe_sees_through_a_mask_but_not_through_redaction():
    full, masked, redacted = probed(cohort(), ["masked", "redacted"]).probe
    assert full.auc == masked.auc == masked.ka_auc == 1
    assert {"minor", "reported", "instantly"} & {found.phrase for found in masked.phrases}
    assert redacted.auc_low < 0.5 < redacted.auc_high
    assert redacted.auc_drop == pytest.approx(1 - redacted.auc, abs=1e-5)
    assert redacted.text_kept == pytest.approx(0.6)


def test_a_phrase_from_one_much_copied_narrative_is_never_shown():
    copies = cohort(80).with_columns(narrative=pl.lit("Jane Roe drove."), truth=pl.lit("KA"))
    (full,) = probed(pl.concat([copies, cohort()]), ["full"]).probe
    assert full.phrases
    assert not any("roe" in found.phrase or found.support < 50 for found in full.phrases)


def test_a_large_table_is_sampled(monkeypatch):
    monkeypatch.setattr(probe_module, "MOST_RECORDS", {"train": 200, "validation": 100})
    findings = probed(cohort(), ["full"])
    assert (findings.training_records, findings.validation_records, findings.probe[0].auc) == (200, 100, 1)


@pytest.mark.parametrize("records", [cohort(12), cohort().with_columns(narrative=pl.lit(""))])
def test_too_little_to_measure_gives_no_figure(records):
    assert "too few" in probed(records, ["redacted"]).verdict
