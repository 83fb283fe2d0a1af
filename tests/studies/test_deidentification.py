import polars as pl
import pytest

from triage.studies.deidentification import Roster, redact


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("DOB 03/14/1985, or 1985-03-14, or March 14th, 1985.", "DOB [date], or [date], or [date]."),
        ("Call 512-555-0142 or a.b@example.org on plate ABC1234.", "Call [id] or [id] on plate [id]."),
        (
            "Officer Quill spoke to driver Ada Quorn and MR. VEX.",
            "Officer [name] spoke to driver [name] and MR. [name].",
        ),
    ],
)
def test_dates_identifiers_and_titled_names_go(written, kept):
    assert redact(pl.Series([written]))[0] == kept


def test_evidence_stays():
    text = "V1 on I-35 at 55 mph, BAC 0.15, 30 weeks pregnant. OFFICER SMELLED BEER. Driver may 20 times have texted."
    assert redact(pl.Series([text, None])).to_list() == [text, ""]


def test_peoples_names_leave_only_their_own_crash_and_the_rosters_leave_all(tmp_path):
    (roster := tmp_path / "officers.txt").write_text("Zyx")
    texts = pl.Series(["JOSE BEER'S car, per Zyx", "Open beer, per ZYX", None, "O'Lane left"])
    cleaned = redact(texts, pl.Series(["José Beer", None, "Al", "O'Lane"]), Roster(path=str(roster)))
    assert cleaned.to_list() == ["[name] [name]'S car, per [name]", "Open beer, per [name]", "", "O'[name] left"]
