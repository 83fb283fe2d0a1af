"""The manual's commands and examples run as written, each page in a folder of its own."""

import doctest
import importlib
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import triage
from triage.cli import app
from triage.config.loading import load_config, parse_assignments
from triage.data.demo import demo_cohort
from triage.review.queue import Queue
from triage.studies.carriers.demo import demo_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need a cluster, a model, a fixed port or a whole public data set. Their features have tests of their own.
ONLY_PARSED = re.compile(r"--ray|--public-url|^browse|^run (ciss|paper_tables)|^study \w+ \w+_\w+|^study NAME")
WITH_EXAMPLES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts)
    for file in sorted((ROOT / "triage").rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [block for language, block in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").replace(".venv/bin/triage", "triage").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("triage ")]


def pages(having):
    return pytest.mark.parametrize("page", [page for page in PAGES if having(page)], ids=lambda page: page.stem)


def probabilities(records=3000):
    random = np.random.default_rng(0)
    p = random.dirichlet([1, 1, 1], records)
    truth = np.array(["O", "BC", "KA"])[(p.cumsum(axis=1) < random.random((records, 1))).sum(axis=1)]
    return pl.DataFrame(p, schema=["p_O", "p_BC", "p_KA"]).with_row_index("record_id").with_columns(truth=truth)


@pytest.fixture
def named_files(small_run, tmp_path):
    """What the manual's examples take for granted."""
    table = demo_cohort(seed=2, records=2000).with_columns(crash_id=pl.format("new-{}", "crash_id"))
    table.write_csv(tmp_path / "crashes.csv")
    for start, name in enumerate(["2023.csv", "2024.csv", "march.csv"]):
        table.slice(300 * start, 300).write_csv(tmp_path / name)
    (tmp_path / "agency").mkdir()
    table.drop("driver_age", "vehicle_year").write_csv(tmp_path / "agency/crashes.csv")
    units = table.select("crash_id", "driver_age", "vehicle_year")
    pl.concat([units, units.reverse().with_columns(table["crash_id"]).head(900)]).write_csv(
        tmp_path / "agency/units.csv"
    )
    table.head(300).select(record_id="crash_id", grade="severity").write_csv(tmp_path / "reviewed-2023.csv")
    probabilities().write_csv(tmp_path / "probabilities.csv")
    demo_table(0).write_csv(tmp_path / "counts.csv")
    for name in ("RUN", "OTHER"):
        shutil.copytree(small_run.path, tmp_path / name)


def serve_and_answer(arguments, folder):
    command = [sys.executable, "-m", "triage", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("/?token=" in line for line in server.stdout)
        finally:
            server.terminate()
    if arguments[0] == "serve":
        return
    with closing(Queue(folder / f"{arguments[2]}.review")) as queue:
        if "yes" in queue.question.values:  # A cohort must be confirmed before the page can go on.
            queue.record("reviewer", dict.fromkeys(queue.settled()["record_id"], "yes"))


@pytest.mark.slow
@pages(lambda page: commands(page) or blocks(page, "python"))
def test_examples_run(page, named_files, small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands(page):
        if "serve" in arguments[:2] and not ONLY_PARSED.search(shlex.join(arguments)):
            serve_and_answer(arguments, tmp_path)
        elif not ONLY_PARSED.search(shlex.join(arguments)):
            # In this process, since starting one for each command would take longer than most of them do.
            words = [small_run.predictions["record_id"][0] if word == "RECORD_ID" else word for word in arguments]
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, done.output
    features = np.random.default_rng(0).normal(size=(300, 3))
    names = {
        "frame": probabilities() if page.stem == "your-own-model" else demo_table(0),
        "records": demo_cohort(seed=2, records=50).select(record_id="crash_id", narrative="narrative"),
        **dict.fromkeys(["X", "X_new"], features),
        "y": np.array(["O", "BC", "KA"])[features.argmax(axis=1)],
    }
    for block in blocks(page, "python"):
        exec(block, names)


@pytest.mark.slow
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples_run(module, named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = doctest.testmod(importlib.import_module(module), extraglobs={"triage": triage})
    assert found.attempted and not found.failed


def test_dir_lists_the_public_names():
    assert all(getattr(triage, name).__doc__ for name in dir(triage)) and {"run", "Scale"} <= set(dir(triage))


@pages(commands)
def test_every_documented_option_exists(page):
    for arguments in commands(page):
        assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0, arguments
        if arguments[0] == "run" and ONLY_PARSED.search(shlex.join(arguments)):
            stated = [arguments[index + 1] for index, word in enumerate(arguments) if word == "--set"]
            assert load_config(arguments[1], parse_assignments(stated)).predictors


@pytest.mark.parametrize("script", sorted((ROOT / "docs").glob("*_reference.py")), ids=lambda script: script.stem)
def test_each_reference_matches_the_code(script):
    reference = runpy.run_path(str(script))
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "run docs/references.py"


def test_the_site_builds_strictly_and_searches_every_page(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    index = json.loads((tmp_path / "search/search_index.json").read_text(encoding="utf-8"))
    searched = {entry["location"] for entry in index["docs"]}
    assert {page.relative_to(ROOT / "docs").with_suffix(".html").as_posix() for page in PAGES[1:]} <= searched


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text(encoding="utf-8")))
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= linked


@pages(Path.exists)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
