"""What holds for every page that the product writes, as a browser shows it."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import polars as pl
import pytest

import triage
from triage.config import Review
from triage.history import history_page
from triage.report.publish import publish
from triage.report.rebuild import rebuild
from triage.review.opening import open_queue
from triage.studies import run_study
from triage.studies.running import STUDIES

pytestmark = pytest.mark.slow
RUNS = ["run", "weighted run", "evaluation"]
PAGES = [*RUNS, "comparison", "history", "serve", "review", *STUDIES]
NUMBER = r"[+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?%?"
INTERVALS = [
    rf"({NUMBER}) \[({NUMBER}), ({NUMBER})\]",
    rf"({NUMBER})[A-Za-z ]* \((?:95% interval )?({NUMBER}) to ({NUMBER})\)",
    rf"({NUMBER}), with a 95% interval of ({NUMBER}) to ({NUMBER})",
    rf"(?:O|BC|KA) ({NUMBER}) ({NUMBER}) to ({NUMBER})",
]
# A share in any table must show what it is made of, unless it is one of these.
NOT_COUNTED = [
    r"coverage|promised|learning_curve\.share|prevalence|assumed_.*|with_losses_.*",  # Aimed at, or assumed.
    r"p_above|at_average|probability|effect|own_weight|smoothed|.*_topics\.share|missed\.missed_share",  # Modelled.
    r".*_difference|.*_splits\..*",  # Differences and means of rates.
    r"text_kept",  # A share of words, and not of records.
]
READ_TABLES = """tables => tables.map((table) => ({
  id: table.id,
  headings: [...table.tHead.rows[0].cells].map((cell) => ({ ...cell.dataset, label: cell.textContent })),
  rows: [...table.tBodies[0].rows].map((row) => [...row.cells].map((cell) => ({
    text: cell.firstChild?.textContent.trim() ?? "",
    counts: cell.querySelector(".counts")?.textContent.split(" of "),
  }))),
}))"""
TEXT_SIZES = """all => all.map((text) =>
  parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))"""


def answer_half(path, crashes):
    """As a reviewer who agrees with the table's severities, but for calling every tenth crash KA."""
    told = pl.when(pl.int_range(pl.len()) % 10 == 0).then(pl.lit("K")).otherwise("severity")
    grades = dict(crashes.select("crash_id", told).rows())
    with closing(open_queue(path)) as queue:
        ids = queue.settled().sort("position")["record_id"]
        queue.record("ana", {name: queue.question.read(grades[name]) for name in ids.head(len(ids) // 2)})


@contextmanager
def started(*arguments):
    """A server on a free loopback port, and what it prints."""
    command = [sys.executable, "-m", "triage", *map(str, arguments), "--json", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield json.loads("".join(iter(lambda: server.stdout.readline() or "}\n", "}\n")) + "}")
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def written(tmp_path_factory, small_run, quick_run, crashes):
    """Makes each page when it is first asked for."""
    folder, quiet, made = tmp_path_factory.mktemp("pages"), {"tracking.enabled": False}, {"run": small_run.path}

    def make(name):
        if name == "weighted run":
            table = crashes.with_columns(weight=1.0 + pl.int_range(pl.len()) % 7)
            stated = {"settings": ["redacted"], "evaluation__subgroups": ["light", "area"]}
            stated |= {"predictors": ["narrative", "ordinal"], "split__repeats": 2, "learning_curve": [0.5]}
            return quick_run(table, data__weight="weight", **stated).path
        if name == "evaluation":
            given = small_run.forecast(small_run.key).rows.select("record_id", "truth", "p_O", "p_BC", "p_KA")
            evaluation = triage.evaluate(given, out=folder / "evaluated", overrides=quiet)
            reviewers = Review(minutes=4, confusion=[[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]])
            return rebuild(evaluation, folder / name / "report.html", reviewers)[0].parent
        if name == "comparison":
            comparison = triage.compare(small_run, triage.load(path("weighted run").parent))
            return publish(comparison.page(), folder / name / "report.html")[0].parent
        if name == "history":
            crashes.write_csv(folder / "month.csv")
            batch = small_run.score_file(folder / "month.csv", folder / "graded.csv")
            answer_half(batch.path, crashes)
            return publish(history_page([batch.path]), folder / name / "report.html")[0].parent
        quicker = {"method": "ml", "data.groups": ["drowsy"], "text.topics": [3]} if name == "factors" else {}
        return run_study(name, out=folder / name, overrides=quiet | quicker).path

    def path(name):
        if name not in made:
            made[name] = make(name)
        return made[name] / "report.html"

    return path


@pytest.fixture(scope="module", params=PAGES)
def page(request, browser, written, small_run, crashes, tmp_path_factory):
    with browser.new_page() as opened, ExitStack() as servers:
        opened.name = request.param
        if opened.name == "serve":
            run = shutil.copytree(small_run.path, tmp_path_factory.mktemp("served") / "run")
            opened.goto(servers.enter_context(started("serve", run))["page"])
            add_reviewed_month(opened, crashes, run.with_name("run.served") / "months/1")
        elif opened.name == "review":
            batch = written("history").parents[1] / "graded.csv"
            opened.goto(servers.enter_context(started("review", "serve", batch))["links"]["reviewer"])
            opened.wait_for_selector("#note:enabled")
        else:
            opened.goto(written(opened.name).as_uri())
        opened.eval_on_selector_all("details", "all => all.forEach((details) => (details.open = true))")
        yield opened


def add_reviewed_month(page, crashes, folder):
    month = crashes.with_columns(crash_id="new-" + pl.col("crash_id"))
    file = {"name": "crashes.csv", "mimeType": "text/csv", "buffer": month.write_csv().encode()}
    page.locator("#files").set_input_files(file)
    page.get_by_label("Call it").fill("March")
    page.get_by_role("button", name="Grade these crashes").click()
    page.get_by_text("crashes were graded").wait_for(timeout=180_000)
    for queue in folder.glob("*.review"):
        answer_half(queue, month)
    page.get_by_text("of all the codes are wrong").wait_for()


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
        for row in table["rows"]:
            for heading, cell in zip(table["headings"], row, strict=True):
                if cell["counts"]:
                    yield cell["text"], *cell["counts"]
                elif "fraction" in heading and re.fullmatch(NUMBER, cell["text"]):
                    numerator, denominator, per = heading["fraction"].split()
                    texts = {key: other["text"] for key, other in zip(keys, row, strict=True)}
                    yield cell["text"], texts[numerator], texts[denominator], int(per)


def rates_without_counts(tables):
    for table in tables:
        for at, heading in enumerate(table["headings"]):
            key, cells = heading["key"], [row[at] for row in table["rows"] if re.fullmatch(NUMBER, row[at]["text"])]
            name = f"{table['id']}.{key}"
            is_rate = "per 1,000" in heading["label"].lower() or all(cell["text"].endswith("%") for cell in cells)
            is_rate |= bool(re.fullmatch("(accuracy|ka_precision|ka_recall)(_published)?", key))
            is_exempt = any(re.fullmatch(pattern, text) for pattern in NOT_COUNTED for text in (key, name))
            if is_rate and not is_exempt and "fraction" not in heading and not all(cell["counts"] for cell in cells):
                yield name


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
            decided = int(records) - int(slots[f"{part}.ours.reviewed"])
            if decided and page.name != "weighted run":  # Rounded weighted cells need not add up.
                right = sum(int(slots[f"{part}.ours.w_{level}_as_{level}"]) for level in ("O", "BC", "KA"))
                yield slots[f"{part}.ours.accuracy"], str(right), str(decided)
            yield slots[f"{part}.achieved"], str(decided), records


def words(page):
    return " ".join(page.inner_text("body").split())


def test_each_rate_shows_its_counts_and_divides(page):
    tables = page.eval_on_selector_all("table[id]", READ_TABLES)
    rates = [*rates_in_tables(tables), *rates_in_prose(words(page)), *rates_on_the_dial(page)]
    assert [rate for rate in rates if not divides(*rate)] == []
    assert list(rates_without_counts(tables)) == []
    assert rates or page.name in ("serve", "review")  # These two show counts and estimates.
    if page.name in ("run", "evaluation"):
        # A numerator that was worked out from a wrong denominator would not be whole. No model's are expected counts.
        counted = rates_in_tables(table for table in tables if table["id"] != "dial")
        assert [rate for rate in counted if "." in rate[1] + rate[2]] == []


def test_each_estimate_lies_in_its_interval(page):
    text = words(page)
    estimates = [found for pattern in INTERVALS for found in re.findall(pattern, text)]
    assert [each for each in estimates if not span(each[1]) <= span(each[0]) <= span(each[2])] == []
    assert estimates or page.name == "review"
    unread = re.sub("|".join(INTERVALS), "", text)
    assert re.findall(rf".{{30}}\((?:95% interval )?{NUMBER} to {NUMBER}\)", unread) == []
    assert len(re.findall(INTERVALS[0], text)) >= page.locator("td small", has_text="[").count()


@pytest.mark.parametrize("name", RUNS)
def test_the_top_of_a_report_says_what_its_dial_does(browser, written, name):
    with browser.new_page() as page:
        page.goto(written(name).as_uri())
        top = page.locator("#headline tbody td").all_text_contents()
        assert top == page.locator(".part.test .lines td > span").all_text_contents()[: len(top)]


def test_no_two_parts_of_a_page_share_a_name(page):
    """A table's name is also that of its files, so a second one would overwrite the first."""
    names = page.eval_on_selector_all("[id]", "all => all.map((part) => part.id)")
    assert sorted(names) == sorted(set(names))


def test_a_page_that_uses_the_grades_defines_them(page):
    if re.search(r"\b(KA|BC|K\+A)\b", page.inner_text("body")):
        served = page.name in ("serve", "review")
        assert re.search(r"\bO \(?no apparent injury", words(page) if served else page.inner_text("header"), re.I)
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
