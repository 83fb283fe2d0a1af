"""Runs that users already hold must keep working."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import triage
from triage.checks.replay import replay
from triage.checks.verify import verify

GOLDEN = Path(__file__).with_name("format-1.zip")


@pytest.fixture(scope="module")
def run():
    return triage.load(GOLDEN)


def test_the_golden_run_opens_and_verifies(run):
    assert (run.folder.manifest.format_version, run.config.data.synthetic) == (1, True)
    assert verify(GOLDEN).passed == ["files", "splits"]


def test_the_golden_run_grades_new_records_as_it_did(run):
    expected = pl.read_csv(GOLDEN.with_suffix(".grades.csv"))
    assert_frame_equal(run.score(GOLDEN.with_suffix(".records.csv")), expected, check_dtypes=False, abs_tol=1e-5)


def test_the_golden_run_replays_from_its_models(run):
    found = replay(run, models=True)
    assert found.differences == []
    assert {"records", "figures", "models"} <= set(found.passed)
