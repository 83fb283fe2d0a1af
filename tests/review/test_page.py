from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from triage.data.demo import demo_cohort
from triage.data.reader import read_table
from triage.review.opening import open_queue
from triage.review.queue import Submission

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)
MARKUP = '<script>document.title = "ran"</script><img src=x onerror="document.title = `ran`"> {{ 7 * 7 }}'


def opened(browser, link):
    page = browser.new_page(viewport={"width": 1366, "height": 800})
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("request", lambda sent: urlsplit(sent.url).netloc == urlsplit(link).netloc or page.faults.append(sent.url))
    page.goto(link)
    expect(page.locator("#yours")).to_contain_text("answered")
    return page


def press(page, key, answered):
    record_id = page.inner_text("#record-id")
    page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.locator("#yours")).to_have_text(f"· {answered} answered")
    return record_id


def test_two_reviewers_and_an_adjudicator_reach_the_final_table_by_keyboard(browser, cli, small_run, served, tmp_path):
    demo_cohort(seed=3, records=12).write_csv(tmp_path / "new.csv")
    cli("score", small_run.path, "new.csv", "--out", "batch.csv")
    queued = len(read_table(tmp_path / "batch.csv").filter(deferred="true")) + 1
    team = "--reviewer=ana", "--reviewer=ben", "--adjudicator=cy"
    links = served(tmp_path / "batch.csv", *team, "--twice=1", "--sample=1")
    ana, ben = opened(browser, links["ana"]), opened(browser, links["ben"])
    assert "model said" not in ana.inner_text("body")

    disputed = press(ana, "o", 1)
    expect(ana.locator("#last")).to_contain_text("The model said")
    ana.screenshot(path=tmp_path / "review.png")
    press(ana, "z", 0)
    for key in ("/", *"ok, bad", "Enter"):
        ana.keyboard.press(key)
    assert press(ana, "k", 1) == disputed
    for page, start in ((ana, 1), (ben, 0)):
        for answered in range(start, queued):
            press(page, "b", answered + 1)
        expect(page.locator("#idle")).to_be_visible()

    cy = opened(browser, links["cy"])
    expect(cy.locator("#answers li")).to_have_text(["ana answered KA: “ok, bad”", "ben answered BC"])
    cy.screenshot(path=tmp_path / "adjudication.png")
    assert press(cy, "3", 1) == disputed
    expect(cy.locator("#idle-title")).to_have_text("All done")
    assert ana.faults + ben.faults + cy.faults == []

    assert f"On {queued} records graded twice" in cli("review", "results", "batch.csv", "--out", "final.csv").stdout
    final = read_table(tmp_path / "final.csv")
    assert final.filter(source="adjudicated").select("record_id", "grade", "notes").rows() == [
        (disputed, "KA", "ok, bad")
    ]
    assert final.filter(source="reviewer")["grade"].to_list() == ["BC"] * (queued - 1)
    assert len(final.filter(source="model")) == 12 - queued


def test_markup_stays_text_and_an_answer_outlasts_a_killed_server(browser, queue_of, served):
    columns = {"narrative": [MARKUP, ""], f"field.{MARKUP}": [MARKUP, None], "highlight": ["document.title", None]}
    queue = queue_of([MARKUP, "b"], columns=columns)
    page = opened(browser, link := served(queue.path)["reviewer"])
    assert [page.inner_text(part) for part in ("#narrative", "#record-id", "dt", "dd")] == [MARKUP] * 4
    assert page.locator("mark").all_inner_texts() == ["document.title"] * 2
    assert (page.locator("img").count(), page.title(), page.faults) == (0, "Crash review: reviewer", [])

    served.servers[0].kill()
    served.servers[0].wait()
    page.keyboard.press("u")
    expect(page.locator("#problem")).to_contain_text("not answering")
    served(queue.path, f"--port={urlsplit(link).port}")
    expect(page.locator("#record-id")).to_have_text("b")
    assert queue.answers()["grade"].to_list() == ["cannot tell"]


def test_each_unit_of_a_crash_stands_apart_with_its_values(browser, queue_of, served):
    units = ["Type: Car; Light: Dark; unlit; Time: 10: 30\nType: <b>Tree</b>"]
    queue = queue_of(1, columns={"field.Rows of units": units, "field.road": ["Main"]})
    with browser.new_page() as page:
        page.goto(served(queue.path)["reviewer"])
        page.wait_for_selector("#note:enabled")
        shown = [row.locator("span").all_text_contents() for row in page.locator("[data-rows] li").all()]
        assert shown == [["Type Car", "Light Dark; unlit", "Time 10: 30"], ["Type <b>Tree</b>"]]
        assert page.locator("dl").inner_text().split() == ["road", "Main"]


def test_a_row_that_could_not_be_read_says_so(browser, small_run, crashes, served, tmp_path):
    lines = crashes.head(3).write_csv().splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:2], '9001,too,few,"cells"' + ",x" * 40, *lines[2:], ""]))
    batch = small_run.score_file(tmp_path / "new.csv", tmp_path / "batch.csv")
    with closing(open_queue(batch.path, twice=0)) as queue:  # The order is partly random, so only that row is left.
        queue.record("other", [Submission(item, "O") for item in queue.settled()["item"] if item != 1])
    page = opened(browser, served(tmp_path / "batch.csv")["reviewer"])
    expect(page.locator("#narrative")).to_contain_text("could not be read from the file: data row 2")


def test_links_keep_their_port_and_those_shut_out_are_named(cli, queue_of, served, capfd):
    queue = queue_of(1)
    links = served(queue.path, "--reviewer=ana", "--reviewer=ben")
    port = urlsplit(links["ana"]).port
    assert f"lead to port {port}, which is in use" in cli("review", "serve", queue.path, status=2).stderr
    served.servers[0].kill()
    served.servers[0].wait()
    assert served(queue.path, "--reviewer=ana", port=None)["ana"] == links["ana"]
    assert "The links of ben no longer work" in capfd.readouterr().err
