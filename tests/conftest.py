import gc
import io
import logging
import os
import shutil
import subprocess
import sys
import warnings
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # The manual's examples load MLflow itself.
if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores. Threads of their own would spin while they wait for one that has no core.
    os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    os.environ["OMP_WAIT_POLICY"] = "passive"
gc.set_threshold(100_000)  # As the command does: the libraries' many objects are slow to search.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets."""
    if not (folder := os.environ.get("TRIAGE_DATA_DIR")):
        pytest.skip("TRIAGE_DATA_DIR does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def crashes():
    """A small synthetic table."""
    from triage.data.demo import demo_cohort

    return demo_cohort(seed=1, records=900)


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """Runs the demo config on a table, without MLflow and with few resamples and trees."""
    import triage

    def run(table, config="demo", **overrides):
        quick = {
            "tracking.enabled": False,
            "evaluation.resamples": 100,
        }
        quick |= {f"models.{name}.iterations": 40 for name in ("catboost", "stacked_trees", "word_trees")}
        stated = {key.replace("__", "."): value for key, value in overrides.items()}
        return triage.run(config, data=table, out=tmp_path_factory.mktemp("runs") / "run", overrides=quick | stated)

    return run


@pytest.fixture(scope="session")
def small_run(quick_run, crashes):
    """A sealed run of the default recipe. Copy it before changing it."""
    return quick_run(crashes)


@pytest.fixture(scope="session")
def is_private():
    """Whether a file or folder is closed to other users."""

    def check(path):
        if sys.platform != "win32":
            return path.stat().st_mode & 0o077 == 0
        import win32security as security

        found = security.GetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, security.DACL_SECURITY_INFORMATION)
        entries = found.GetSecurityDescriptorDacl()
        allowed = {security.ConvertSidToStringSid(entries.GetAce(n)[-1]) for n in range(entries.GetAceCount())}
        return len(allowed - {"S-1-5-18"}) == 1 and "S-1-1-0" not in allowed  # The system itself, and everyone.

    return check


@pytest.fixture
def cli(tmp_path):
    """Runs the command in `tmp_path`, and checks its exit status. It is a call, which spares seconds of imports."""
    from triage.cli import main

    def call(*arguments, status=0):
        words, output, errors = ["triage", *map(str, arguments)], io.StringIO(), io.StringIO()
        logger = logging.getLogger("triage")
        with ExitStack() as stack:
            for context in (chdir(tmp_path), redirect_stdout(output), redirect_stderr(errors)):
                stack.enter_context(context)
            stack.enter_context(warnings.catch_warnings(action="default"))
            stack.enter_context(mock.patch.object(sys, "argv", words))
            stack.enter_context(mock.patch.object(logger, "handlers", []))
            stack.callback(logger.setLevel, logger.level)
            with pytest.raises(SystemExit) as ending:
                main()
        done = subprocess.CompletedProcess(words, ending.value.code or 0, output.getvalue(), errors.getvalue())
        return ended_with(status, done)

    return call


@pytest.fixture
def cli_process(tmp_path):
    """The same in a fresh process: for its environment, its fresh state, or what native libraries print."""

    def call(*arguments, status=0):
        command = [sys.executable, "-m", "triage", *map(str, arguments)]
        return ended_with(status, subprocess.run(command, cwd=tmp_path, capture_output=True, text=True))

    return call


def ended_with(status, done):
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright holds an event loop while open, so it is closed after each module."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def accessibility_faults():
    """What axe-core finds wrong with an open page."""
    from axe_playwright_python.sync_playwright import Axe

    def check(page):
        found = Axe().run(page).response["violations"]
        return [(fault["id"], fault["nodes"][0]["html"][:200]) for fault in found]

    return check


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI, a test that lacks its data, model or browser fails instead of skipping."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[-1]}"
    return report
