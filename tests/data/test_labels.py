import zipfile

import polars as pl
import pytest

from triage import InputError
from triage.checks.explain import explain
from triage.checks.export import export
from triage.config.loading import load_config
from triage.data.labels import with_codebook, with_meanings
from triage.predictors.neural.prompts import fields_as_text
from triage.review.opening import open_queue


def test_people_see_a_label_beside_its_code():
    cells = pl.Series(["02", "7", None, "3"])
    assert with_meanings(cells, {"2.0": "Rain", "3": "3"}).to_list() == ["Rain (02)", "7", None, "3"]


def test_a_codebook_beside_the_config_gives_labels_and_stated_ones_win(tmp_path):
    (tmp_path / "codes.csv").write_text("Variable,Value,Meaning\nWEATHER,1,Clear\nWEATHER,2,Wet\nlight,1,Day\n")
    (tmp_path / "c.yaml").write_text("data: {codebook: codes.csv, labels: {weather: {2: Rain}, belt: {0: No}}}")
    labels = with_codebook(load_config(tmp_path / "c.yaml")).data.labels
    assert labels == {"weather": {"1": "Clear", "2": "Rain"}, "light": {"1": "Day"}, "belt": {"0": "No"}}
    (tmp_path / "codes.csv").write_text("a,b\nx,y\n")
    with pytest.raises(InputError, match="needs the columns column, code and label"):
        with_codebook(load_config(tmp_path / "c.yaml"))


def test_a_codebook_may_name_a_column_once_and_store_its_accents_either_way(tmp_path):
    (book := tmp_path / "codes.csv").write_text(
        "column,code,label\nvía,1,Street\n,2,Track\nvi\u0301a,3,Ramp\n", "utf-8"
    )
    config = load_config({"data": {"codebook": str(book)}})
    assert with_codebook(config).data.labels == {"vía": {"1": "Street", "2": "Track", "3": "Ramp"}}
    book.write_text("column,code,label\nroad,1,\n")
    with pytest.raises(InputError, match="a row for each code"):
        with_codebook(config)


@pytest.mark.slow
def test_a_twins_labels_reach_reviewers_prompts_and_explanations_but_no_export(quick_run, crashes, tmp_path):
    code = pl.int_range(pl.len()) % 3
    table = crashes.with_columns(SKY=code, SKYNAME=code.replace_strict({0: "Azure", 1: "Drizzle", 2: "Sleety"}))
    run = quick_run(table, predictors=["catboost"], settings=["redacted"])
    assert "SKYNAME" not in run.plan.data.fields
    assert explain(run, table["crash_id"][1]).input.labels == {"SKY": "Drizzle"}
    inputs = run.pipeline(0, "redacted", ["catboost"]).inputs(run.folder.read_table("data.parquet").head(1))
    assert "SKY Azure" in fields_as_text(inputs)[0]
    with zipfile.ZipFile(export(run.path, tmp_path / "e.zip").path) as archive:
        assert not [name for name in archive.namelist() if b"Drizzle" in archive.read(name)]
    queue = open_queue(run.path)
    assert any(b"Drizzle (1)" in file.read_bytes() for file in queue.path.iterdir() if file.is_file())
