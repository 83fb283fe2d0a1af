"""The sealed report.html, in Chromium, against the run's own tables."""

import io
import shlex

import polars as pl
import pytest
from pypdf import PdfReader

from triage.report.page import Page, PageSection, Table
from triage.scoring.point import OperatingPoint

FORMS = {"missed_ka": ".1%", "accuracy": ".1%", "cost": ".3f"}


@pytest.fixture
def page(browser, small_run):
    """Fails the test on any console message, script error, or request but for the page itself."""
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "request"):
        page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    page.goto(address := (small_run.path / "report.html").as_uri())
    yield page
    page.close()
    assert events == [address]


def slots(page):
    return dict(page.eval_on_selector_all("[data-slot]", "all => all.map(e => [e.dataset.slot, e.textContent])"))


def cells(page, key):
    position = page.locator(f"#predictors th[data-key={key}]").evaluate("heading => heading.cellIndex") + 1
    return page.locator(f"#predictors tbody tr > :nth-child({position})").all_text_contents()


def shown_as(row):
    counts = {f"w{name[1:]}": count for name, count in row.items() if name.startswith("n_")}
    counts |= {
        "reviewed": row["records"] - row["kept"],
        "severe_reviewed": row["n_KA_deferred"],
        "severe_missed": row["n_KA_as_O"] + row["n_KA_as_BC"],
        "flags": row["n_O_as_KA"] + row["n_BC_as_KA"] + row["n_KA_as_KA"],
        "right_flags": row["n_KA_as_KA"],
        "too_high": row["n_O_as_BC"] + row["n_O_as_KA"] + row["n_BC_as_KA"],
    }
    figures = {name: "undefined" if row[name] is None else format(row[name], form) for name, form in FORMS.items()}
    return figures | {name: f"{count:,}" for name, count in counts.items()}


def results_of(run, **wanted):
    return pl.read_csv(run.path / "results.csv").filter(setting=run.key.setting, calibration="scaled", **wanted)


def test_the_page_opens_with_the_finding_and_the_dial_at_the_runs_own_point(page, small_run):
    row = results_of(small_run, predictor=small_run.key.predictor, policy="cautious", coverage=0.7).row(0, named=True)
    workload = 1000 * (1 - row["achieved_coverage"])
    assert page.inner_text(".answer").startswith(f"At 70% coverage, {workload:.0f} of 1,000 crashes go")
    assert page.inner_text("#headline tbody td >> nth=0") == shown_as(row)["reviewed"]
    assert "published" not in page.inner_text("header").lower()
    assert f"{row['missed_ka']:.1%}, with a 95% interval of {row['missed_ka_low']:.1%}" in page.inner_text("header")
    assert slots(page)["test.ours.missed_ka"] == shown_as(row)["missed_ka"]


def test_the_dial_shows_the_test_figures_of_results_csv(page, small_run):
    rows = results_of(small_run, predictor=small_run.key.predictor, policy="cautious").to_dicts()
    assert len(rows) == 4
    for row in rows:
        page.fill("#coverage", str(round(row["coverage"] * 100)))
        assert {f"test.ours.{name}": text for name, text in shown_as(row).items()}.items() <= slots(page).items()


@pytest.mark.parametrize("percent", [0, 37, 100])
def test_the_dial_keeps_parts_and_policies_apart(page, small_run, percent):
    page.fill("#coverage", str(percent))
    shown = slots(page)
    for part in ("validation", "test"):
        (row,) = small_run.table("frontier").filter(part=part, policy="cautious", coverage=percent / 100).to_dicts()
        assert {f"{part}.ours.{name}": text for name, text in shown_as(row).items()}.items() <= shown.items()
        assert shown[f"{part}.no_model.reviewed"] == shown[f"{part}.ours.reviewed"]
        assert shown[f"{part}.no_model.missed_ka"] == f"{row['achieved_coverage']:.1%}"
        assert page.locator(f".part.{part} [data-slot]:not([data-slot^={part}])").count() == 0


def test_the_dials_command_gives_the_point_that_it_shows(page, small_run, cli, tmp_path):
    page.fill("#coverage", "57")
    shown = slots(page)
    assert shown["command"] == "triage choose RUN --coverage 0.57"
    cli(*(small_run.path if word == "RUN" else word for word in shlex.split(shown["command"])[1:]), "--out", "p.json")
    chosen = OperatingPoint.load(tmp_path / "p.json").figures["validation"]
    assert {f"validation.ours.{name}": text for name, text in shown_as(chosen).items()}.items() <= shown.items()


def test_the_keyboard_moves_the_dial_and_the_charts_marker(page):
    page.focus("#coverage")
    page.keyboard.press("ArrowLeft")
    assert slots(page)["coverage"] == page.get_attribute("#coverage", "aria-valuetext") == "69%"
    page.keyboard.press("End")
    plot = page.locator("#figure-dial_cost .background").first.bounding_box()
    marker = page.locator("#figure-dial_cost .dial_marks line").bounding_box()
    assert marker["x"] + marker["width"] / 2 == pytest.approx(plot["x"] + plot["width"], abs=2)


def test_the_predictor_table_holds_results_csv_and_sorts_by_value(page, small_run):
    results = results_of(small_run, policy="confidence", coverage=1)
    assert cells(page, "macro_f1") == [
        "{:.3f} [{:.3f}, {:.3f}]".format(*row) for row in results.select("^macro_f1(_low|_high)?$").rows()
    ]
    button = page.locator("#predictors th[data-key=log_loss] button")
    button.click()
    assert cells(page, "predictor") == results.sort("log_loss")["predictor"].to_list()
    button.press("Enter")
    assert cells(page, "predictor") == results.sort("log_loss", descending=True)["predictor"].to_list()
    assert page.get_attribute("#predictors th[data-key=log_loss]", "aria-sort") == "descending"


def test_undefined_figures_sort_last_either_way(page):
    for _ in range(2):
        page.click("#predictors th[data-key=ka_precision] button")
        undefined = [text == "undefined" for text in cells(page, "ka_precision")]
        assert any(undefined) and undefined == sorted(undefined)


def test_nothing_spills_over_a_phones_edge(page):
    page.set_viewport_size({"width": 340, "height": 700})
    page.eval_on_selector_all("details", "all => all.forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_printing_opens_every_folded_table_and_cuts_none_off(page):
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 less its margins.
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details").count() == page.locator("details[open]").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 718


def sheets(page):
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="Letter"))).pages]


def test_the_top_prints_as_one_sheet_for_a_director(page):
    first, second, *_ = sheets(page)
    assert "Severe crashes missed" in first and "Before you act" in first and len(first.split()) < 500
    assert second.startswith("Choose how much to automate")


def test_a_long_table_keeps_its_headings_on_every_sheet(browser):
    table = Table("long", "Long", pl.DataFrame({"Step": range(150), "Count": range(150)}))
    with browser.new_page() as page:
        page.set_content(Page("Title", "Answer", [PageSection("Section", [table])]).html())
        printed = sheets(page)
    assert len(printed) > 1 and all("Step" in sheet and "Count" in sheet for sheet in printed)


@pytest.mark.slow
def test_the_keyboards_focus_is_never_under_the_dial(page):
    page.set_viewport_size({"width": 360, "height": 640})
    page.locator("#section-1 summary").last.focus()
    for _ in range(4):
        page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 100)")
        page.keyboard.press("Shift+Tab")
        dial = page.locator(".control").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= dial["y"] + dial["height"]
