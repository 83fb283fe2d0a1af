import polars as pl
import pytest

from triage.data.written_names import written_as_names

WORDS = {"okonkwo", "brown", "rolled", "the", "hospital", "vehicle"}
TEXTS = [
    "The vehicle rolled. Report by Officer Okonkwo.",
    "Rolled twice, said J. Brown. The driver went to the hospital.",
    "A witness, Ann Brown, saw the vehicle. The officer rolled it over.",
    "OFC. T. OKONKWO WENT TO THE HOSPITAL. THE VEHICLE ROLLED.",
]


def test_a_name_is_known_by_its_title_or_its_capital():
    assert written_as_names(WORDS, pl.Series(TEXTS)) == {"okonkwo", "brown"}
    assert written_as_names(WORDS, pl.Series([None, ""], dtype=pl.String)) == set()


@pytest.mark.parametrize("signature", ["Report taken by Officer Okonkwo.", "OFC OKONKWO 4471"])
def test_the_officer_of_the_severe_crashes_is_not_named_in_the_report(quick_run, crashes, signature):
    is_theirs = (pl.col("severity").is_in(["K", "A", "KA"]) & (pl.int_range(pl.len()) % 2 == 0)) | (
        pl.int_range(pl.len()) % 6 == 0
    )
    signed = pl.when(is_theirs).then(pl.col("narrative") + " " + signature).otherwise("narrative")
    run = quick_run(crashes.with_columns(narrative=signed), predictors=["narrative"], settings=["redacted"])
    assert any("okonkwo" in found.phrase for row in run.findings.leakage.probe for found in row.phrases)
    page = (run.path / "report.html").read_text().lower()
    assert "what the probe relies on" in page
    assert "okonkwo" not in page
