import json
import re
import shutil
from html import unescape

import numpy as np
import polars as pl
import pytest

import triage
from triage.checks.export import export
from triage.config import Review
from triage.errors import CheckFailed, InputError
from triage.report import rows
from triage.report.labels import against_chance
from triage.report.page import Facts, Table, Widget
from triage.report.rebuild import rebuild, report_page
from triage.report.run_page import render

SMALL = {"settings": ["redacted"], "predictors": ["late_fusion"]}
COLUMN = "<img src=x onerror=alert(1)>\\input{a}_$"
VALUES = ['=hyperlink("a")', "</script><b>bold</b>", "50% & {more} | *x*"]


def sealed_text(run):
    html = (run.path / "report.html").read_text(encoding="utf-8")
    return unescape(re.sub(r"<(script|style)\b.*?</\1>|<[^>]+>", " ", html, flags=re.DOTALL))


def tables(run, review=None):
    return {table.name: table for table in report_page(run, review).blocks(Table)}


@pytest.fixture(scope="module")
def marked_run(quick_run, crashes):
    """Weighted, with markup in a column's name and values and in the ids, a rare value and a rare phrase."""
    row = pl.int_range(pl.len())
    table = crashes.with_columns(
        pl.when(row % 20 == 0)
        .then(pl.lit("Zzyzx Lane"))
        .otherwise(pl.lit(pl.Series(VALUES)).gather(row % 3))
        .alias(COLUMN),
        crash_id="<i>=" + pl.col("crash_id"),
        weight=1.0 + row % 7,
        narrative=pl.when(pl.col("severity").is_in(["K", "A"]), row % 2 == 0)
        .then(pl.col("narrative") + " Quillfeather was transported to hospital.")
        .otherwise("narrative"),
    )
    return quick_run(table, data__weight="weight", evaluation__subgroups=[COLUMN], leakage__min_support=5, **SMALL)


def test_the_sealed_page_can_be_made_again_from_a_moved_folder(small_run, tmp_path):
    moved = triage.load(shutil.copytree(small_run.path, tmp_path / "moved"))
    assert render(moved) == (small_run.path / "report.html").read_text(encoding="utf-8")


def test_the_command_rebuilds_beside_the_seal_and_quotes_the_digest(small_run, cli, tmp_path):
    shutil.copytree(small_run.path, tmp_path / "my run")
    written = json.loads(cli("report", "my run", "--json").stdout)
    html = unescape((tmp_path / "my run.report/report.html").read_text(encoding="utf-8"))
    assert small_run.digest in html and 'triage choose "my run" --coverage 0.7' in html
    assert {name.rpartition(".")[2] for name in written["files"]} == {"csv", "md", "tex", "svg", "pdf", "bib"}
    table = pl.read_csv(tmp_path / "my run.report/tables/predictors.csv")
    expected = small_run.results.filter(setting="redacted", calibration="scaled", policy="confidence", coverage=1)
    assert table.rows() == expected.select(table.columns).rows()
    cli("verify", "my run")


@pytest.mark.parametrize("name", ["", "paper", "report.html"])
def test_nothing_is_written_into_a_sealed_folder(small_run, name):
    with pytest.raises(InputError, match="sealed folder"):
        rebuild(small_run, small_run.path / name)


def test_an_edited_table_is_not_reported(small_run, tmp_path):
    copy = shutil.copytree(small_run.path, tmp_path / "copy")
    with (copy / "tables/frontier.csv").open("a") as table:
        table.write("\n")
    with pytest.raises(CheckFailed, match=r"frontier\.csv is changed"):
        rebuild(triage.load(copy))


def test_markup_in_names_and_values_stays_text_in_every_output(marked_run, tmp_path, browser):
    rebuild(marked_run, tmp_path)
    page = browser.new_page()
    page.goto((marked_run.path / "report.html").as_uri())
    assert set(page.locator("#subgroups tbody th").all_text_contents()) == {COLUMN}
    assert set(page.locator("#subgroups tbody td:nth-child(2)").all_text_contents()) == set(VALUES)
    assert page.locator("img, td b").count() == 0
    assert f"'{VALUES[0]}" in pl.read_csv(tmp_path / "tables/subgroups.csv")["value"]
    assert r"50% \& \{more\} \| \*x\*" in (tmp_path / "tables/subgroups.md").read_text(encoding="utf-8")
    latex = (tmp_path / "tables/subgroups.tex").read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{a\}\_\$ & 50\% \& \{more\} \textbar{}" in latex


def test_no_output_holds_a_narrative_an_id_a_rare_phrase_or_a_rare_subgroup(marked_run, crashes, tmp_path):
    assert "zzyzx lane" in marked_run.table("subgroups")["value"]
    assert "quillfeather" in (marked_run.path / "leakage/split-0/redacted.json").read_text(encoding="utf-8")
    paths = [marked_run.path / "report.html", *rebuild(marked_run, tmp_path)]
    everything = " ".join(path.read_text(encoding="utf-8") for path in paths if path.suffix != ".pdf").lower()
    assert not re.search("zzyzx|quillfeather|syn-0", everything)
    assert not any(narrative[:40].lower() in everything for narrative in crashes["narrative"].drop_nulls())


def test_assumed_reviewers_are_marked_and_follow_the_weights(marked_run):
    assert "assumed_workload" not in tables(marked_run)
    review = Review(minutes=6, confusion=np.eye(3).tolist())
    page = report_page(marked_run, review)
    assert "Assumptions, not measurements: a review takes 6 minutes" in page.html()
    own = marked_run.table("frontier").filter(part="validation", policy="cautious", coverage=0.7).row(0, named=True)
    now = next(page.blocks(Widget)).context["now"]
    # Reviewers who never err add no cost and miss nothing.
    assert now["validation.ours.assumed_hours_per_1000"] == f"{100 * (1 - own['achieved_coverage']):.1f}"
    assert now["validation.ours.assumed_system_cost"] == f"{own['cost'] * own['achieved_coverage']:.3f}"
    assert now["validation.ours.assumed_system_missed_ka"] == f"{own['missed_ka']:.1%}"


@pytest.mark.parametrize(
    ("review", "shown"),
    [(Review(minutes=3), "assumed_hours_per_1000"), (Review(confusion=np.eye(3).tolist()), "assumed_system_cost")],
)
def test_either_assumption_can_stand_alone(small_run, review, shown):
    assert shown in [column.key for column in tables(small_run, review)["assumed_workload"].shown]


def test_a_weighted_runs_confusion_table_gives_its_weighted_figures(marked_run):
    row = marked_run.results.filter(**marked_run.key._asdict(), calibration="scaled", policy="cautious", coverage=0.7)
    counts = tables(marked_run)["confusion"].frame.drop("truth").to_numpy()
    assert counts.sum() == pytest.approx(row["records"].item())
    assert np.trace(counts) / counts[:, :3].sum() == pytest.approx(row["accuracy"].item())
    assert counts[2, :2].sum() / counts[2].sum() == pytest.approx(row["missed_ka"].item())


def test_an_export_is_reported_without_what_it_withholds(marked_run, tmp_path):
    export(marked_run.path, tmp_path / "run.zip")
    html = rebuild(triage.load(tmp_path / "run.zip"), tmp_path / "page.html")[0].read_text(encoding="utf-8")
    assert "This copy holds no figures by subgroup" in html and "hyperlink" not in html
    assert report_page(marked_run).answer in unescape(html)


@pytest.mark.slow
def test_without_severe_test_records_their_figures_are_undefined(quick_run, crashes):
    part = pl.lit(pl.Series(["train", "train", "validation", "test"])).gather(pl.int_range(pl.len()) % 4)
    table = crashes.with_columns(part=part).filter((pl.col("part") == "train") | ~pl.col("severity").is_in(["K", "A"]))
    run = quick_run(table, split__by="column", split__column="part", **SMALL)
    assert "How many severe ones are missed is undefined" in sealed_text(run)
    now = next(report_page(run).blocks(Widget)).context["now"]
    assert now["test.ours.missed_ka"] == now["validation.no_model.missed_ka"] == "undefined"
    assert not re.search(r"\b(nan|None|inf)\b", sealed_text(run))


@pytest.mark.slow
def test_the_paper_recipe_over_repeated_splits_shows_their_means(quick_run, crashes):
    run = quick_run(crashes, recipe="paper", split__repeats=2, predictors=["narrative", "early_fusion"])
    found = tables(run)
    assert len(found["predictors"].frame) == len(found["predictors_splits"].frame) == 2
    each = run.results.filter(setting="masked", calibration="scaled", policy="confidence", coverage=1)
    assert found["predictors_splits"].frame["cost"].mean() == pytest.approx(each["cost"].mean())
    assert "undefined" not in {cell.text for row in found["comparison_splits"].cells for cell in row}


@pytest.mark.slow
def test_a_table_of_fields_alone_is_reported(quick_run, crashes):
    run = quick_run(crashes.drop("narrative"), data__narrative=None, predictors=["catboost"])
    assert "There is no narrative to give the outcome away" in sealed_text(run)


def test_a_table_of_narratives_alone_is_reported(quick_run, crashes):
    table = crashes.select("crash_id", "severity", "narrative")
    run = quick_run(table, {"data": {"target": "severity"}}, settings=["full"], predictors=["narrative"])
    assert "Outcome language was left in" in sealed_text(run) and "Synthetic" not in sealed_text(run)


def test_someone_elses_probabilities_are_reported_as_unaudited(small_run, tmp_path):
    given = small_run.forecast(small_run.key).rows.select("record_id", "truth", "p_O", "p_BC", "p_KA")
    run = triage.evaluate(given, out=tmp_path / "evaluation", overrides={"tracking.enabled": False})
    assert "made elsewhere, so their inputs cannot be audited" in sealed_text(run)
    assert tables(run)["predictors"].frame["predictor"].to_list() == ["given"]


@pytest.fixture(scope="module")
def changed_run(quick_run, crashes):
    """Trees alone, split by year, with a column excluded and a term added."""
    stated = {"data__excluded": ["season"], "leakage__terms": ["winded"], "split__by": "group", "split__column": "year"}
    return quick_run(crashes, settings=["redacted"], predictors=["catboost"], **stated)


def test_too_few_groups_leave_intervals_undefined_and_say_why(changed_run):
    text = sealed_text(changed_run)
    assert re.search("test rows come from [12] groups? of year, too few", text) and "with no interval" in text
    assert "a difference beyond chance" not in text
    page = report_page(changed_run)
    assert {cell.interval for table in page.blocks(Table) for row in table.cells for cell in row} == {""}


def test_what_the_config_changed_is_shown(changed_run):
    changes = dict(tables(changed_run)["config"].frame.select("key", "run").rows())
    assert "season" in changes["data.excluded"] and "winded" in changes["leakage.terms"]
    assert (changes["predictors"], changes["models.catboost.iterations"]) == ('["catboost"]', "40")
    assert "decision.cost" not in changes and "default, with the changes below" in sealed_text(changed_run)


def test_the_model_card_lists_only_what_the_model_reads(changed_run, small_run):
    def inputs(run):
        return next(facts.values["Inputs"] for facts in report_page(run).blocks(Facts) if "Inputs" in facts.values)

    assert inputs(changed_run).startswith("the fields") and "narrative" not in inputs(changed_run)
    assert "the narrative" in inputs(small_run) and "the fields" in inputs(small_run)


def test_with_tied_risks_the_page_shows_the_coverage_that_is_achieved(tmp_path):
    row = np.arange(600)
    chance = np.where(row % 2, 0.3, 0.05)
    given = pl.DataFrame(
        {
            "record_id": row,
            "truth": np.array(["O", "BC", "KA"])[row % 3],
            "p_O": 0.9 - chance,
            "p_BC": 0.1,
            "p_KA": chance,
        }
    )
    run = triage.evaluate(given, out=tmp_path / "tied", overrides={"tracking.enabled": False})
    page, achieved = report_page(run), f"{rows.at_point(run)['achieved_coverage']:.0%}"
    assert achieved != "70%" and page.answer.startswith(f"With {achieved} graded automatically")
    assert next(page.blocks(Widget)).context["now"]["test.achieved"] == achieved
    assert "The aim was to grade 70%" in sealed_text(run)


def test_the_dials_command_keeps_the_assumptions_about_reviewers(small_run):
    page = report_page(small_run, Review(minutes=4, confusion=np.eye(3).tolist()))
    command = next(page.blocks(Widget)).context["now"]["command"]
    assert command.endswith('--coverage 0.7 --minutes 4 --reviewer-confusion "[[1,0,0],[0,1,0],[0,0,1]]"')


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        ((-0.4, -0.05, 0.125), "chance could explain (McNemar's exact test, p = 0.12)"),
        ((-0.4, -0.05, None), "beyond chance"),
        ((None, None, None), "has no interval"),
    ],
)
def test_a_difference_is_beyond_chance_only_if_every_test_agrees(figures, said):
    assert against_chance(*figures).endswith(said)
