"""An analyst's month in a real browser, against a real server that is killed on the way."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from playwright.sync_api import expect

import triage
from triage.data.reader import read_table

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="It kills a process group.")]
MARKER = "Zebulon"
PATIENCE = {"timeout": 180_000}


@pytest.fixture
def june(data_dir, tmp_path):
    """A run on three months of South Australia's tables, and June's tables as files."""
    folder = data_dir / "agencies/south_australia"
    tables = {name: read_table(folder / f"{name}.csv.gz") for name in ("crash", "units", "casualty")}

    def of(*months):
        ids = tables["crash"].filter(pl.col("Month").is_in(months)).select("REPORT_ID")
        return {name: table.join(ids, "REPORT_ID", "semi", maintain_order="left") for name, table in tables.items()}

    quick = {"tracking.enabled": False, "evaluation.resamples": 100}
    run = triage.run(data=of("March", "April", "May"), predictors=["ordinal"], out=tmp_path / "run", overrides=quick)
    month = of("June")
    month["crash"] = month["crash"].with_columns(
        pl.format(f"{MARKER} {{}}", pl.int_range(pl.len()) % 30).alias("Officer Name")
    )
    for name, table in month.items():
        table.write_csv(tmp_path / f"{name} June.csv")
    return run, month["crash"], [tmp_path / f"{name} June.csv" for name in month]


@pytest.fixture
def servers(tmp_path):
    started = []

    def start(run, port=0):
        command = [sys.executable, "-m", "triage", "serve", str(run.path), "--json", f"--port={port}"]
        with (tmp_path / "server.log").open("a") as log:
            started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, process_group=0))
        with started[-1].stdout as output:
            return json.loads("".join(iter(lambda: output.readline() or "}\n", "}\n")) + "}")["page"]

    def kill():
        with suppress(ProcessLookupError):
            os.killpg(started[-1].pid, signal.SIGKILL)
        started[-1].wait()

    yield start, kill
    kill()


def test_a_month_goes_from_upload_to_counts_through_two_kills_with_nothing_lost(browser, june, servers, tmp_path):
    (run, crashes, files), (start, kill) = june, servers
    link = start(run)
    port = link.split("/")[2].rpartition(":")[2]
    context = browser.new_context()
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(link)
    page.locator("#files").set_input_files(files)
    page.get_by_label("Call it").fill("June 2019")
    page.get_by_role("button", name="Grade these crashes").click()

    status = run.path.with_name("run.served") / "months/1/month.json"
    while not status.exists() or not json.loads(status.read_text())["step"].startswith(("Grading", "Making", "Check")):
        assert not status.exists() or json.loads(status.read_text())["state"] in ("uploading", "working")
        page.wait_for_timeout(20)
    kill()
    expect(page.locator("#offline")).to_be_visible(**PATIENCE)
    assert json.loads(status.read_text())["state"] == "working" and start(run, port) == link
    expect(page.get_by_text(f"{len(crashes):,} crashes were graded")).to_be_visible(**PATIENCE)

    queue = page.locator("[data-queue=grades]")
    queue.get_by_label("Reviewers").fill("Ana, Ben")
    queue.get_by_role("button", name="Make links").click()
    with context.expect_page() as opened:
        queue.get_by_role("link", name="Link for ana").click()
    for _ in range(3):
        with opened.value.expect_response("**/api/answer"):
            opened.value.locator("[data-grade=KA]").click(delay=600)
    kill()
    start(run, port)
    expect(queue).to_contain_text("3 of", **PATIENCE)

    def download(name):
        with page.expect_download(**PATIENCE) as arriving:
            page.get_by_role("button", name=name, exact=True).click()
        arriving.value.save_as(saved := tmp_path / "downloads" / arriving.value.suggested_filename)
        return read_table(saved)

    page.get_by_label("Count by").select_option("Stats Area")
    counts, grades, suspects = download("Counts"), download("Grades"), download("Suspect codes")
    expected = triage.count(status.with_name("grades.csv"), by="Stats Area").table
    assert (
        counts.cast(dict(expected.schema)).equals(expected) and (tmp_path / "downloads/June 2019 counts.xlsx").exists()
    )
    assert expected["estimate"].sum() == pytest.approx(len(crashes), abs=0.5)
    assert grades["record_id"].to_list() == crashes["REPORT_ID"].to_list() and len(suspects) == len(crashes)
    assert grades["decision"].equals(run.score(files)["decision"])
    assert grades.filter(source="reviewer")["grade"].to_list() == ["KA"] * 3

    with context.expect_page() as history:
        page.get_by_role("link", name="History of all months").click()
    expect(history.value.locator("#counts")).to_contain_text("June 2019", **PATIENCE)
    shown = [each.content() for each in context.pages] + [(tmp_path / "server.log").read_text()]
    assert not errors and not any(MARKER.lower() in text.lower() for text in shown)
