import re
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from triage.audit.folder import open_folder
from triage.audit.mirror import mirror
from triage.audit.mirror.browsing import serving
from triage.config import Tracking
from triage.errors import InputError


@pytest.mark.slow
def test_the_ui_compares_predictors_and_shows_the_report(small_run, browser, tmp_path):
    mirror(open_folder(shutil.copytree(small_run.path, tmp_path / "old" / "run")), Tracking())
    (tmp_path / "old").rename(tmp_path / "moved")
    command = [sys.executable, "-m", "triage", "browse", tmp_path / "moved", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as served:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", served.stdout.readline())[0]
            home, elsewhere = address.partition("/#")[0], []
            page = browser.new_page(viewport={"width": 2400, "height": 1400})
            page.set_default_timeout(90_000)
            page.route(lambda url: not url.startswith(home), lambda route: elsewhere.append(route.request.url))
            page.goto(address)
            for name in ("predictor", "setting", "coverage", "missed_ka"):
                expect(page.get_by_role("columnheader").filter(has_text=name).first).to_be_visible(timeout=90_000)
            expect(page.get_by_text("catboost, full, split 0 (synthetic)").first).to_be_visible(timeout=30_000)
            page.screenshot(path=tmp_path / "runs.png")
            status = mirror(open_folder(tmp_path / "moved" / "run"), Tracking())
            page.goto(f"{address.partition('?')[0]}/{status.run_id}/artifacts/report.html")
            expect(page.frame_locator("iframe").get_by_role("heading").first).to_be_visible(timeout=90_000)
            page.screenshot(path=tmp_path / "report.png")
            page.close()
            assert elsewhere == []
        finally:
            served.terminate()
    with pytest.raises(ConnectionError):
        socket.create_connection(("127.0.0.1", urlsplit(home).port))


def test_a_missing_store_or_a_taken_port_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="triage mirror"), serving(tmp_path / "runs", 0):
        pass
    (tmp_path / "mlflow.db").touch()
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="--port"),
        serving(tmp_path, taken.getsockname()[1]),
    ):
        pass


def test_without_the_whole_of_mlflow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    with pytest.raises(InputError, match='the "mlflow" extra'), serving(tmp_path, 0):
        pass
