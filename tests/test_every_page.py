"""What holds for every page that the product writes, as a browser shows it."""

import re

import polars as pl
import pytest

import triage
from triage.history import history_page
from triage.report.publish import publish
from triage.studies import run_study
from triage.studies.running import STUDIES

pytestmark = pytest.mark.slow
PAGES = ["run", "weighted run", "evaluation", "comparison", "history", *STUDIES]
NUMBER = r"[+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?%?"
INTERVALS = [
    rf"({NUMBER}) \[({NUMBER}), ({NUMBER})\]",
    rf"({NUMBER}) \((?:95% interval )?({NUMBER}) to ({NUMBER})\)",
    rf"({NUMBER}), with a 95% interval of ({NUMBER}) to ({NUMBER})",
]
# Shares that a model gives or the user assumes. Any other in a study's table must show what it is made of.
NOT_COUNTED = r"p_above|at_average|probability|effect|prevalence|own_weight|smoothed|with_losses_.*"
READ_TABLES = """tables => tables.map((table) => ({
  id: table.id,
  headings: [...table.tHead.rows[0].cells].map((cell) => ({ ...cell.dataset, label: cell.textContent })),
  rows: [...table.tBodies[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent.split(" [")[0].trim())),
}))"""
TEXT_SIZES = """all => all.map((text) =>
  parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))"""


@pytest.fixture(scope="module")
def written(tmp_path_factory, small_run, quick_run, crashes):
    """Makes each page when it is first asked for."""
    folder, quiet, made = tmp_path_factory.mktemp("pages"), {"tracking.enabled": False}, {"run": small_run.path}

    def make(name):
        if name == "weighted run":
            table = crashes.with_columns(weight=1.0 + pl.int_range(pl.len()) % 7)
            stated = {"settings": ["redacted"], "predictors": ["narrative"], "evaluation__subgroups": ["light", "area"]}
            return quick_run(table, data__weight="weight", **stated).path
        if name == "evaluation":
            given = small_run.forecast(small_run.key).rows.select("record_id", "truth", "p_O", "p_BC", "p_KA")
            return triage.evaluate(given, out=folder / name, overrides=quiet).path
        if name == "comparison":
            comparison = triage.compare(small_run, triage.load(path("weighted run").parent))
            return publish(comparison.page(), folder / name / "report.html")[0].parent
        if name == "history":
            crashes.write_csv(folder / "month.csv")
            batch = small_run.score_file(folder / "month.csv", folder / "graded.csv")
            return publish(history_page([batch.path]), folder / name / "report.html")[0].parent
        quicker = {"method": "ml", "data.groups": ["drowsy"], "text.topics": [3]} if name == "factors" else {}
        return run_study(name, out=folder / name, overrides=quiet | quicker).path

    def path(name):
        if name not in made:
            made[name] = make(name)
        return made[name] / "report.html"

    return path


@pytest.fixture(scope="module", params=PAGES)
def page(request, browser, written):
    with browser.new_page() as opened:
        opened.goto(written(request.param).as_uri())
        opened.eval_on_selector_all("details", "all => all.forEach((details) => (details.open = true))")
        opened.name = request.param
        yield opened


def span(shown):
    """The least and the most that a rounded number can stand for."""
    digits = shown.replace(",", "").removesuffix("%")
    half, unit = 0.5 * 10 ** -len(digits.partition(".")[2]), 100 if shown.endswith("%") else 1
    return (float(digits) - half) / unit, (float(digits) + half) / unit


def divides(rate, numerator, denominator, per=1):
    (low, high), top, bottom = span(rate), span(numerator), span(denominator)
    return per * top[0] / bottom[1] <= high and (bottom[0] <= 0 or low <= per * top[1] / bottom[0])


def rates_in_tables(tables):
    for table in tables:
        keys = [heading.get("key") for heading in table["headings"]]
        for at, heading in enumerate(table["headings"]):
            if "fraction" in heading:
                numerator, denominator, per = heading["fraction"].split()
                for row in table["rows"]:
                    if re.fullmatch(NUMBER, row[at]):
                        yield row[at], row[keys.index(numerator)], row[keys.index(denominator)], int(per)


def rates_in_prose(text):
    for count, total, rate in re.findall(rf"({NUMBER}) of ({NUMBER})[a-z ]*, or ({NUMBER})", text):
        yield rate, count, total
    for rate, count, total in re.findall(
        rf"is ({NUMBER}) \(.*?\) per 1,000 .*? ({NUMBER}) cases among ({NUMBER})", text
    ):
        yield rate, count, total, 1000
    known = rf"({NUMBER})(?: \(95%.*?\))? missed and ({NUMBER}) ticked\. The misses are ({NUMBER}).*? add ({NUMBER})"
    for missed, ticked, share, added in re.findall(known, text):
        yield added, missed, ticked
        yield share, missed, str(int(missed.replace(",", "")) + int(ticked.replace(",", "")))


def rates_on_the_dial(page):
    for percent in [0, 35, 70, 100] if page.locator("#coverage").count() else []:
        page.fill("#coverage", str(percent))
        slots = dict(page.eval_on_selector_all("[data-slot]", "all => all.map(e => [e.dataset.slot, e.textContent])"))
        for part in ("validation", "test"):
            records, severe = re.findall(NUMBER, page.inner_text(f".part.{part} .aside"))[:2]
            for side in ("ours", "no_model"):
                yield slots[f"{part}.{side}.missed_ka"], slots[f"{part}.{side}.severe_missed"], severe
            yield slots[f"{part}.achieved"], str(int(records) - int(slots[f"{part}.ours.reviewed"])), records


def test_each_rate_divides_and_each_estimate_lies_in_its_interval(page):
    tables, text = page.eval_on_selector_all("table[id]", READ_TABLES), " ".join(page.inner_text("body").split())
    rates = [*rates_in_tables(tables), *rates_in_prose(text), *rates_on_the_dial(page)]
    assert rates and [rate for rate in rates if not divides(*rate)] == []
    estimates = [found for pattern in INTERVALS for found in re.findall(pattern, text)]
    assert estimates and [each for each in estimates if not span(each[1]) <= span(each[0]) <= span(each[2])] == []
    if page.name in STUDIES:
        undeclared = {
            (table["id"], heading["key"])
            for table in tables
            for at, heading in enumerate(table["headings"])
            if "per 1,000" in heading["label"].lower() or all(row[at].endswith("%") for row in table["rows"])
            if "fraction" not in heading and not re.fullmatch(NOT_COUNTED, heading["key"])
        }
        assert {(table, key) for table, key in undeclared if not table.endswith("_topics")} == set()


def test_a_page_that_uses_the_grades_defines_them(page):
    if re.search(r"\b(KA|BC|K\+A)\b", page.inner_text("body")):
        assert "O (no apparent injury)" in page.inner_text("header")
    else:
        assert page.name == "carriers"


def test_on_a_phone_nothing_spills_and_charts_stay_readable(page):
    page.set_viewport_size({"width": 360, "height": 640})
    assert min(page.eval_on_selector_all("svg text", TEXT_SIZES), default=12) >= 9
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1280, "height": 720})


@pytest.mark.parametrize("name", ["weighted run", "carriers"])  # Between them they hold every kind of block.
def test_it_is_accessible(browser, written, accessibility_faults, name):
    with browser.new_page() as page:
        page.goto(written(name).as_uri())
        assert accessibility_faults(page) == []


def test_a_weighted_run_beside_an_unweighted_one_gets_a_caution_and_a_verdict(written):
    text = written("comparison").read_text(encoding="utf-8")
    assert "is weighted by weight and run (1) is unweighted" in text
    assert re.search(r"shared test records, run \(2\) misses (as many|.* (chance could explain|beyond chance))", text)


def test_on_a_phone_a_subgroup_keeps_its_name_in_view(browser, written):
    with browser.new_page(viewport={"width": 360, "height": 640}) as page:
        page.goto(written("weighted run").as_uri())
        row = page.locator("#subgroups tbody tr").first
        row.locator("td").last.scroll_into_view_if_needed()
        name = row.locator("th")
        assert name.bounding_box()["x"] >= 0
        value = row.locator("td").first.text_content()
        assert name.evaluate("cell => getComputedStyle(cell, '::after').content") == f'"{value}"'


def test_the_surveillance_demo_shows_the_cases_behind_each_rate(written):
    years = pl.read_csv(written("surveillance").with_name("tables") / "years.csv")
    assert (1000 * years["eligible_cases"] / years["denominator"]).to_list() == pytest.approx(years["rate"].to_list())
    assert (years["eligible_cases"] < years["cases"]).all()


@pytest.mark.parametrize("name", ["surveillance", "misreporting", "factors"])
def test_a_study_of_crashes_says_that_it_describes_its_sample(written, name):
    assert re.search(r'class="answer">[^<]*this sample', written(name).read_text(encoding="utf-8"))
