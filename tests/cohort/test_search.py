import json
import random
import shutil

import polars as pl
import pytest

from triage.cohort import confirmation_queue, confirmed, find_cohort, write_confirmed
from triage.config import ReadOptions
from triage.data.digests import file_digest
from triage.data.reader import read_table
from triage.data.terms import TermList
from triage.errors import InputError

FIRST = """Crash ID,Severity,Officer Narrative
007,K,"The driver, who has dementia, left the road."
008,O,Unit 1 struck a deer on the county road.
009,O,
010,B,=Driver reports no history of Alzheimer's or dementia.
"""
SECOND = (
    "officer_narrative;Speed;crash_id\nHis wife has dimentia and grabbed the wheel;1,5;011\nUnit 1 hit a pole;2;012\n"
)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "a.csv").write_text(FIRST)
    (tmp_path / "b.csv").write_text(SECOND)
    return [tmp_path / "a.csv", tmp_path / "b.csv"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_hits_keep_their_whole_rows_and_marks_drop_none(files, tmp_path, suffix):
    cohort = find_cohort(files, "dementia", tmp_path / f"hits.{suffix}")
    hits = read_table(cohort.path)
    assert hits.drop("Officer Narrative", "cohort_context").rows() == [
        ("007", "K", None, "a.csv", "1", "dementia*", "false", "false"),
        ("010", "B", None, "a.csv", "4", "alz*; dementia*", "true", "false"),
        ("011", None, "1.5", "b.csv", "1", "dimenti*", "false", "true"),
    ]
    assert hits["Officer Narrative"][1].startswith("=Driver")
    funnel = cohort.funnel
    assert (funnel.records, funnel.with_narrative, funnel.hits, funnel.negated, funnel.other_person) == (6, 5, 3, 1, 1)
    yields = {term.term: (term.records, term.only) for term in funnel.terms}
    assert (yields["dementia*"], yields["alz*"], yields["senile"]) == ((2, 1), (1, 0), (0, 0))
    inputs = [(source.sha256, source.rows) for source in cohort.folder.manifest.inputs]
    assert inputs == [(file_digest(files[0]), 4), (file_digest(files[1]), 2)]
    assert not any("left the road" in file.read_text() for file in cohort.folder.path.iterdir())


def test_it_finds_what_pandas_finds_across_many_blocks(crashes, tmp_path, monkeypatch):
    monkeypatch.setattr("triage.data.delimited.BLOCK_BYTES", 30_000)
    crashes.write_csv(tmp_path / "all.csv")
    (tmp_path / "terms.txt").write_text("tree\nutility pole\nguard*\n")
    hits = read_table(find_cohort(tmp_path / "all.csv", tmp_path / "terms.txt", tmp_path / "hits.csv").path)
    wanted = crashes.to_pandas()["narrative"].str.contains(r"\b(?:tree|utility pole|guard\w*)\b", case=False)
    assert hits["cohort_row"].cast(int).to_list() == [row + 1 for row in wanted[wanted].index]
    assert hits.select(crashes.columns).equals(read_table(crashes).filter(wanted.to_numpy()))


@pytest.mark.parametrize("seed", range(4))
def test_skimming_raw_bytes_finds_what_parsing_every_row_does(tmp_path, monkeypatch, caplog, seed):
    rng, prose = random.Random(seed), "Unit 1 was northbound on the county road and left it on the right. " * 3
    odd = ["", " " * 200, "DEMENTIA", "ſenile", 'a ""memory\nloss"", too', "démence", "-" * 200, "Alz"]
    other_rows = [",,", "id,narrative,light", "Total,1,2", f"{' ' * 150},{' ' * 150},"]
    rows = [f'{n},"{prose * (rng.random() < 0.9)}{rng.choice(odd) * (rng.random() < 0.1)}",dark' for n in range(3000)]
    for row in other_rows * 3:
        rows.insert(rng.randrange(len(rows)), row)
    (file := tmp_path / "a.csv").write_text("\n".join(["id,narrative,light", *rows, "Source: police,,"]), "utf-8")
    terms = TermList.parse("dementia\nsenile\nmemory loss\ndémence\nalz*")
    monkeypatch.setattr("triage.data.delimited.BLOCK_BYTES", 400_000)
    skimmed = find_cohort(file, terms, tmp_path / "skimmed.csv", text="narrative")
    monkeypatch.setattr("triage.data.delimited.skimmed", lambda blocks, *_: blocks)
    parsed = find_cohort(file, terms, tmp_path / "parsed.csv", text="narrative")
    assert skimmed.funnel == parsed.funnel and parsed.funnel.hits > 50
    assert skimmed.path.read_bytes() == parsed.path.read_bytes()
    assert caplog.text.count("row 3,014: left out") == 2


@pytest.mark.parametrize("source", ["", "years.zip"])
def test_a_folder_or_zip_is_searched_where_its_tables_have_text(files, tmp_path, caplog, source):
    (tmp_path / "units.csv").write_text("crash_id,age\n007,81\n")
    if source:
        shutil.make_archive(tmp_path.with_name(f"{tmp_path.name}-years"), "zip", tmp_path)
    named = tmp_path.with_name(f"{tmp_path.name}-{source}") if source else tmp_path
    cohort = find_cohort(named, "dementia", tmp_path / "hits.csv")
    assert read_table(cohort.path)["cohort_file"].to_list() == ["a.csv", "a.csv", "b.csv"]
    assert sum(file.rows for file in cohort.folder.manifest.inputs) == 6
    assert "units.csv is not searched" in caplog.text


def test_no_hits_give_a_header_and_a_funnel(files, tmp_path):
    cohort = find_cohort(files[0], "dementia", tmp_path / "hits.csv", text="severity")
    assert cohort.funnel.hits == 0
    assert cohort.path.read_text().startswith("Crash ID,Severity,Officer Narrative,cohort_file")


def test_bad_input_is_named_and_nothing_is_written(files, tmp_path):
    out = tmp_path / "hits.csv"
    (tmp_path / "codes.csv").write_text("id,light\n1,dark\n2,day\n")
    (tmp_path / "ragged.csv").write_text(FIRST + "011,O,He has dementia, they said\n")
    for sources, options, message in [
        (files, {"text": "story"}, 'no column "story"'),
        ([files[0], shutil.copy(files[0], tmp_path / "copy.csv")], {}, "count twice"),
        (tmp_path / "codes.csv", {}, "--text"),
        (tmp_path / "ragged.csv", {}, "row 6"),
    ]:
        with pytest.raises(InputError, match=message):
            find_cohort(sources, "dementia", out, **options)
    with pytest.raises(InputError, match="also an input"):
        find_cohort(files, "dementia", files[1])
    assert not list(tmp_path.glob("*hits*"))


def test_decimal_commas_are_written_as_points_and_ids_are_left_alone(tmp_path):
    (file := tmp_path / "a.csv").write_text("crash_id;cost;speed;narrative\n1.234;15.000;2,5;He has dementia.\n")
    cohort = find_cohort(file, "dementia", tmp_path / "hits.csv", text="narrative", read=ReadOptions(decimal=","))
    assert read_table(cohort.path).row(0)[:3] == ("1.234", "15000", "2.5")


def test_only_confirmed_hits_go_on_and_only_once_all_are_settled(files, tmp_path):
    hits = find_cohort(files, "dementia", tmp_path / "hits.csv")
    with pytest.raises(InputError, match="Nobody has reviewed"):
        confirmed(hits.path)
    queue = confirmation_queue(hits.path)
    queue.record("simulated", {"007": "yes", "010": "no"})
    with pytest.raises(InputError, match="1 of 3 hits are not settled"):
        confirmed(hits.path)
    queue.record("simulated", {"011": "cannot tell"})
    cohort = write_confirmed(hits.path, tmp_path / "cohort.csv")
    assert read_table(cohort.path)["Crash ID"].to_list() == ["007"]
    assert cohort.folder.manifest.parents == [hits.folder.digest]
    assert cohort.funnel.confirmation.model_dump(exclude={"reviews"}) == {"yes": 1, "no": 1, "cannot_tell": 1}
    assert find_cohort(files, "dementia", hits.path).folder.digest == hits.folder.digest
    with pytest.raises(InputError, match="under review"):
        find_cohort(files[0], "dementia", hits.path)


@pytest.mark.slow
def test_a_run_cites_its_cohort_and_learns_nothing_from_the_marks(cli, crashes, quick_run, tmp_path):
    crashes.write_csv(tmp_path / "all.csv")
    found = json.loads(cli("cohort", "all.csv", "--terms", "dementia", "--out", "hits.csv", "--json").stdout)
    assert found["hits"] == len(pl.read_csv(tmp_path / "hits.csv")) > 300
    run = quick_run(tmp_path / "hits.csv", config=None, data__target="severity", settings=["full"])
    assert run.folder.manifest.parents == [found["digest"]]
    assert run.plan.data.narrative == "narrative"
    assert not [field for field in run.plan.data.fields if field.startswith("cohort")]
