import json

import polars as pl
import pytest

import triage
from triage.audit import layout
from triage.checks.explain import explain
from triage.checks.export import export
from triage.errors import InputError
from triage.severity import DEFAULT_SCALE


@pytest.fixture(scope="module")
def hurt(small_run):
    """A test record whose narrative speaks of the outcome."""
    records = small_run.folder.read_table(layout.DATA).filter(pl.col("narrative").str.contains("hospital"))
    return small_run.predictions.filter(part="test").join(records, on="record_id", how="semi")["record_id"][0]


def test_the_path_ends_at_the_sealed_decision(light_run):
    rows = light_run.predictions.filter(part="test").group_by("deferred", maintain_order=True).head(3)
    for row in rows.iter_rows(named=True):
        found = explain(light_run, row["record_id"])
        (opinion,), outcome = found.opinions, found.outcome
        assert opinion.logits == [row[name] for name in DEFAULT_SCALE.logit_columns]
        assert opinion.probabilities == pytest.approx([row[name] for name in DEFAULT_SCALE.probability_columns])
        assert (outcome.decision, outcome.deferred, found.truth) == (row["decision"], row["deferred"], row["truth"])
        assert outcome.deferred == (outcome.risk > outcome.policy.threshold)
        assert outcome.expected_costs[("O", "BC", "KA").index(outcome.decision)] == pytest.approx(row["expected_cost"])


def test_what_was_removed_is_shown_with_its_term(small_run, hurt):
    found = explain(small_run, hurt)
    assert "hospital" in found.input.narrative
    assert "hospital" not in found.input.controlled
    assert any("hospital" in span.text and span.matches for span in found.input.hidden)
    assert {opinion.predictor for opinion in found.opinions} == set(small_run.predictions["predictor"])
    assert any(opinion.evidence for opinion in found.opinions)


def test_a_training_record_is_scored_and_said_to_be_one(light_run, crashes):
    record = light_run.folder.read_table(layout.SPLITS).filter(part="train")["record_id"][0]
    found, scored = explain(light_run, record, coverage=1), light_run.score(crashes.filter(crash_id=record), coverage=1)
    assert "in no figure" in found.notes[0]
    assert (found.part, found.outcome.decision, found.outcome.deferred) == ("train", scored["decision"][0], False)


def test_an_export_explains_from_the_logits_on(light_run, tmp_path):
    record = light_run.predictions["record_id"][0]
    found = explain(triage.load(export(light_run.path, tmp_path / "a.zip").path), record)
    assert (found.input, found.outcome) == (None, explain(light_run, record).outcome)


def test_an_unknown_record_is_bad_input(light_run):
    with pytest.raises(InputError, match='no record "7"'):
        explain(light_run, 7)


@pytest.mark.slow
def test_the_command_prints_each_step(small_run, hurt, cli):
    shown = cli("explain", small_run.path, hurt).stdout
    steps = ["(synthetic)", "Narrative", "removed", "Logits", "Strongest evidence", "expected cost", "threshold"]
    assert [step for step in steps if step not in shown] == []
    assert json.loads(cli("explain", small_run.path, hurt, "--json").stdout)["record_id"] == hurt
