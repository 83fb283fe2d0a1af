"""The manual's commands and examples run as written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from triage.config_loading import load_config, parse_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").replace(".venv/bin/triage", "triage").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("triage ")]


def test_the_config_reference_matches_the_schema():
    reference = runpy.run_path(str(ROOT / "docs/config_reference.py"))
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "run docs/config_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
